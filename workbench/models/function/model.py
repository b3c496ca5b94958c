"""The `Model` that `from_function` makes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from workbench.errors import WorkbenchError
from workbench.models.contract import (
    Loadable,
    Model,
    Placement,
    Stream,
    Voice,
    VoiceData,
    choose_seed,
)
from workbench.models.footprint import Footprint, by_phase
from workbench.models.function.runner import FunctionRunner, FunctionStream, frame_samples, limits
from workbench.models.options import SpeechOptions
from workbench.scheduler.work import BatchLimits, Phase
from workbench.text.segments import TextRules

_SAMPLE_RATES, _SEGMENT_CHARS = range(4_000, 192_001), range(20, 2_001)


class FunctionModel(Model):
    function: ClassVar[Callable[..., object]]
    parameters: ClassVar[frozenset[str]]  # those of the function's that a request can fill
    sample_rate: ClassVar[int]
    text_rules: ClassVar[TextRules]
    voice_names: ClassVar[tuple[str, ...]]
    limits: ClassVar[Mapping[Phase, BatchLimits]]
    blends = False

    @classmethod
    def estimate(cls, source: str, placement: Placement, voice: str = "") -> Footprint:
        """What the function holds when the engine starts counts as the process's own memory."""
        nothing, frame = by_phase(0, 0, 0), frame_samples(cls.sample_rate)
        in_ram = 4 if placement.is_cpu else 0
        return Footprint(
            weights=nothing,
            unit_bytes=nothing,
            limits=cls.limits,
            frame_s=frame / cls.sample_rate,
            segment_chars=cls.text_rules.max_chars,
            audio_bytes_per_s=in_ram * cls.sample_rate,
            frame_bytes=4 * frame,
        )

    def voices(self) -> list[Voice]:
        return [Voice(name, self.text_rules.language) for name in self.voice_names]

    def unbake(self, baked: VoiceData) -> VoiceData:
        if baked.network not in self.voice_names:
            raise WorkbenchError(f"the function has no voice {baked.network[:60]!r}")
        return baked

    def open(self, voice: object, options: SpeechOptions, placement: Placement) -> Stream:
        assert isinstance(voice, VoiceData)
        language = self.check_language(voice.language, options.language or voice.language)
        given = options.model_dump(exclude_none=True) | {
            "voice": voice.network,
            "language": language,
        }
        seed = choose_seed(options.seed)

        def call(text: str, number: int) -> object:
            known = given | {"seed": (seed + number) % 2**32}
            arguments = {key: value for key, value in known.items() if key in self.parameters}
            return type(self).function(text, **arguments)

        def load(_: Placement) -> FunctionRunner:
            return FunctionRunner(self.name, self.sample_rate, self.limits)

        wanted = Loadable(self.name, placement, partial(self.estimate, ""), load)
        return FunctionStream(self.runners.runner(wanted), self.text_rules, call)


def from_function(
    function: Callable[..., object],
    *,
    sample_rate: int,
    name: str | None = None,
    language: str = "en",
    voices: Sequence[str] = ("default",),
    max_chars: int = 300,
    spell_out: bool = True,
) -> type[Model]:
    """Wrap a function from text to audio as a model, for `Engine` or `register_model`.

        model = workbench.from_function(lambda text: synthesize(text), sample_rate=16_000)
        workbench.Engine(model).speak("Hello there.").save("hello.wav")

    The function is called with one sentence at a time, of at most `max_chars`. It returns mono
    samples, or yields them in pieces: a NumPy array or a torch tensor, of floats or of int16.
    If it has parameters named `voice`, `seed` or any other option of `Engine.speak`, it is given
    those too. `voices` lists the names for `voice`, the default first. With `spell_out=False`,
    digits and symbols reach it as they were typed. A bad argument raises `WorkbenchError`.
    """
    parameters = _parameters(function)
    _check_range("sample_rate", sample_rate, _SAMPLE_RATES)
    _check_range("max_chars", max_chars, _SEGMENT_CHARS)
    names = () if isinstance(voices, str) or not isinstance(voices, Sequence) else tuple(voices)
    if not (names and all(isinstance(each, str) and each.strip() for each in names)):
        raise WorkbenchError(f"voices is {repr(voices)[:60]}. Give a list of names.")
    if len(names) > 1 and "voice" not in parameters:
        raise WorkbenchError("The function has several voices. Give it a parameter named voice.")
    if not (isinstance(language, str) and language):
        raise WorkbenchError(f"language is {repr(language)[:60]}. Give a code such as en.")
    own_name = str(getattr(function, "__name__", "<lambda>"))
    is_generator = any(map(inspect.isgeneratorfunction, (function, type(function).__call__)))
    members = {
        "__doc__": function.__doc__ if inspect.isroutine(function) else None,
        "function": staticmethod(function),
        "parameters": parameters,
        "options": frozenset({"language", "seed", *parameters - {"voice"}}),
        "sample_rate": int(sample_rate),
        "text_rules": TextRules(language, int(max_chars), spells_out=spell_out),
        "voice_names": names,
        "default_voice": names[0],
        "limits": limits(int(max_chars), is_generator),
    }
    members["__doc__"] = members["__doc__"] or "A function from text to audio."
    title = name or ("function" if own_name == "<lambda>" else own_name)
    return type(str(title), (FunctionModel,), members)


def _parameters(function: Any) -> frozenset[str]:
    remedy = (
        "Give a plain function, or a generator function, that takes a text. Its other parameters "
        "need defaults, except voice, language and seed."
    )
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise WorkbenchError(f"The function is async. {remedy}")
    try:
        signature = inspect.signature(function)
        known = {"voice", *SpeechOptions.model_fields}
        names = frozenset(name for name in list(signature.parameters)[1:] if name in known)
        signature.bind("a text", **dict.fromkeys(names & {"voice", "language", "seed"}))
    except (TypeError, ValueError) as error:
        raise WorkbenchError(
            f"{repr(function)[:60]} cannot be called ({error}). {remedy}"
        ) from None
    return names


def _check_range(name: str, given: object, allowed: range) -> None:
    if given not in allowed:
        span = f"from {allowed[0]:,} to {allowed[-1]:,}"
        raise WorkbenchError(f"{name} is {repr(given)[:40]}. Give a whole number {span}.")

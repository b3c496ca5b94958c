"""An `EngineCore` whose runners are simulated."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from workbench.engine.core import AnswerStream, EngineCore
from workbench.engine.loaded_models import LoadedModels
from workbench.engine.loop import Loop
from workbench.engine.simulated.simulator import Simulator
from workbench.errors import WorkbenchError
from workbench.models.catalog import calling_plugin
from workbench.models.contract import Loadable, Placement, Runner, Stream
from workbench.models.footprint import Footprint
from workbench.models.llm.chat import conversation
from workbench.models.llm.runner import check_prompt_length, loadable
from workbench.models.options import SpeechOptions
from workbench.models.runtime.memory import Memory
from workbench.planning.model_plan import ModelMemoryPlan
from workbench.planning.profiles import Profile
from workbench.planning.runtime import DeviceMemory
from workbench.scheduler.scheduler import MAX_REQUESTS
from workbench.scheduler.work import Phase
from workbench.simulation.device import SimulatedDevice, SimulatedModel
from workbench.simulation.runner import SimulatedRunner
from workbench.simulation.streams import AnswerCounter, PassageCounter, SegmentCounter
from workbench.voicebank.baker import Baker
from workbench.voicebank.bank import VoiceBank

_TURN_TOKENS = 5  # that mark each earlier turn of a conversation
_MOST_KNOWN = 256  # voices whose model and language are remembered


class _KnownVoice(NamedTuple):
    model: SimulatedModel
    network: str = ""
    language: str = ""


class _SimulatedModels(LoadedModels):
    """The same memory plan, with estimates in place of readings."""

    def __init__(self, loop: Loop, profile: Profile, device: SimulatedDevice) -> None:
        self._simulated = device
        super().__init__(loop, profile, "cuda" if device.is_gpu else "cpu")

    def _read_device(self, device: str) -> tuple[DeviceMemory, int]:
        return self._simulated.memory, self._simulated.runtime_bytes

    def _estimate(self, wanted: Loadable[Any]) -> ModelMemoryPlan:
        if (plan := super()._estimate(wanted)).workers:
            raise WorkbenchError(
                f"{plan.name} is set to elastic, and a simulation has only continuous batching. "
                "Leave that out."
            )
        return plan

    def _measure(self, runner: Runner[Any], estimate: Footprint, placement: Placement) -> Footprint:
        return estimate


class SimulatedCore(EngineCore):
    """One simulated device. It shares its simulator and its bank with the engine's others."""

    def __init__(
        self,
        profile: Profile,
        device: SimulatedDevice,
        simulator: Simulator,
        bank: VoiceBank,
        replica: int | None,
    ) -> None:
        given = profile.settings
        self.placement = device.placement(given.dtype, given.backend)
        self._device, self._simulator = device, simulator
        self._rng = random.Random(f"{device.seed} {replica}")
        self._known: dict[tuple[str, str], _KnownVoice] = {}
        self.request_s: dict[str, float] = {}  # by model
        loop = Loop(given.max_requests or MAX_REQUESTS, "cpu", simulator.table, replica)
        simulator.add(loop)
        self._assemble(given, loop, _SimulatedModels(loop, profile, device), bank)
        self._warm_up()

    def model(self, baker: Baker, voice: str) -> _KnownVoice:
        """How a model is simulated with that voice."""
        if known := self._known.get((baker.name, voice)):
            return known
        entry = self.bank.models.entries[baker.name]
        source = entry.source if baker.name == entry.name else baker.name

        def estimate(with_voice: str) -> Footprint:
            with calling_plugin(entry, "estimate"):
                return entry.family().estimate(source, self.placement, with_voice)

        network, language = baker.identify(voice)
        model = self._device.model(baker.name, network, self.placement.dtype, estimate)
        found = _KnownVoice(
            model, network if model.description.voices_are_networks else "", language
        )
        if len(self._known) < _MOST_KNOWN:
            self._known[baker.name, voice] = found
        return found

    def _runner(self, name: str, model: SimulatedModel, network: str = "") -> SimulatedRunner:
        self.request_s[name] = model.times.request_s
        load = partial(SimulatedRunner, name, model, rng=self._rng)
        wanted = Loadable(name, self.placement, lambda _: model.footprint, load, network)
        return self.loaded_models.runner(wanted)

    def _open(self, baker: Baker, voice: object, options: SpeechOptions) -> Stream:
        name = voice.strip() if isinstance(voice, str) else baker.model.default_voice
        model, network, language = self.model(baker, name)
        about = model.description
        if about.text is None:
            raise WorkbenchError(f"{baker.name} was calibrated as a language model.")
        if options.language:
            language = baker.model.check_language(language, options.language)
        rules = replace(about.text, language=language or "en")
        runner = self._runner(baker.name, model, network)
        if about.passages is None:
            return SegmentCounter(runner, about, rules, options)
        is_raw = self._device.has_raw_voices or not isinstance(voice, str)
        return PassageCounter(runner, about, rules, options, None if is_raw else name)

    def _open_answer(
        self,
        model: str,
        options: SpeechOptions,
        question: str,
        system: str | None,
        history: Sequence[Mapping[str, str]],
        max_tokens: int,
        stops: list[str],
    ) -> AnswerStream:
        turns = conversation(question, system, history)
        if (model, "") not in self._known:
            estimate = loadable(model, self.placement).estimate
            found = self._device.model(
                model, "", self.placement.dtype, lambda _: estimate(self.placement)
            )
            self._known[model, ""] = _KnownVoice(found)
        found = self._known[model, ""].model
        prompt, kv = found.description.prompt, found.footprint.kv
        if found.description.text or not (prompt and kv):
            raise WorkbenchError(f"{model} is not a language model.")
        tokens = prompt.fixed_tokens + prompt.text_tokens(sum(len(t["content"]) for t in turns))
        tokens = max(2, tokens + _TURN_TOKENS * (len(turns) - 1))
        check_prompt_length(tokens, kv.most_tokens)
        runner = self._runner(model, found)
        stream = AnswerCounter(runner, tokens, min(max_tokens, kv.most_tokens - tokens))
        return AnswerStream(stream, stream.pieces, stream.tokens)

    def _stepper(self) -> Callable[[Callable[[], object]], None] | None:
        return None if self._simulator.thread else self._simulator.run_until

    def _read_memory(self) -> Memory:
        """What the plan says is held. As in torch's figures, a GPU's leave out the runtime."""
        split, total = self.loaded_models.split, self._device.memory.total_bytes
        held = self.scheduler.memory.claimed_bytes + sum(
            split.working_bytes(phase) + sum(plan.static_bytes(phase) for plan in split.model_plans)
            for phase in Phase
        )
        if self._device.is_gpu:
            return Memory("gpu", held, held, total, self._device.label)
        return Memory("ram", held + split.budget.runtime_bytes, None, total, self._device.label)

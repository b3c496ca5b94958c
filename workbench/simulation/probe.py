"""Describes a loaded model, by giving text to its streams. It runs no step."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from workbench.models.autoregressive.passage import Passage
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.contract import Stream
from workbench.models.decoder.paged import NativeBackend
from workbench.models.kernels.attention import PAGE
from workbench.models.llm.runner import LanguageModelRunner
from workbench.simulation.description import ModelDescription, PassageRules, PromptRules
from workbench.text.segmenter import Segmenter

_SHORT = "The boats lay still."
_LONG = "The boats lay still under a thin grey mist until the wind turned and every sail was out."
_MOST_FRAMES = 10**7

_AnyStream = AutoregressiveStream[object, object]


def describe_speech(open_stream: Callable[[], Stream], is_network: bool) -> ModelDescription:
    """`is_network` says that its voice has weights of its own. The pace of speech is left out."""
    with closing(open_stream()) as stream:
        spec = stream.runner.spec
        found = ModelDescription(
            sample_rate=stream.runner.sample_rate,
            frame_multiple=spec.frame_multiple,
            first_frames=spec.first_frames,
            text=replace(stream.text_rules, language="en", reads_ipa=False),
            voices_are_networks=is_network,
        )
    if not isinstance(stream, AutoregressiveStream):
        return found
    sizes = []
    for text in (_SHORT, _LONG):
        with _given(open_stream, text, is_whole=True) as (stream, passage):
            sizes.append((len(passage.tokens), stream.prompt_rows(passage)))
            shared = stream.prompt(passage).shared_rows
    (few_tokens, few_rows), (tokens, rows) = sizes
    chars_per_token = (len(_LONG) - len(_SHORT)) / max(1, tokens - few_tokens)
    keeps_pages = isinstance(stream.runner.backend, NativeBackend)
    prompt = PromptRules(
        fixed_tokens=max(1, rows - round(len(_LONG) / chars_per_token))
        if rows > few_rows
        else rows,
        chars_per_token=round(chars_per_token, 3),
        shared_tokens=shared // PAGE * PAGE if keeps_pages else 0,
    )
    with _given(open_stream, _LONG, is_whole=False) as (stream, passage):
        streams_text = not passage.is_closed and stream.can_start(passage)
        lead = max(0, len(passage.tokens) - stream.steps_with_text(passage))
    passages = PassageRules(
        max_length=stream.max_length,
        target_length=stream.target_length,
        max_kv_tokens=stream.max_kv_tokens,
        max_passage_frames=min(stream.max_passage_frames, _MOST_FRAMES),
        delay_steps=stream.delay_steps,
        lookahead_frames=stream.lookahead_frames,
        is_dummy=stream.is_dummy,
        prompts_whole_text=rows > few_rows,
        lead_tokens=lead if streams_text else None,
    )
    return found.model_copy(update={"prompt": prompt, "passages": passages})


@contextmanager
def _given(
    open_stream: Callable[[], Stream], text: str, is_whole: bool
) -> Iterator[tuple[_AnyStream, Passage]]:
    with closing(open_stream()) as stream:
        assert isinstance(stream, AutoregressiveStream)
        if is_whole:
            stream.expect_whole_text()
        for segment in Segmenter(stream.text_rules).feed(text, last=True):
            stream.add(segment)
        if is_whole:
            stream.flush()
        yield stream, stream.passages[0]


def describe_language_model(runner: LanguageModelRunner) -> ModelDescription:
    few, many = (len(runner.chat.encode(text, None, ())) for text in (_SHORT, _LONG))
    chars_per_token = (len(_LONG) - len(_SHORT)) / max(1, many - few)
    prompt = PromptRules(
        fixed_tokens=max(0, many - round(len(_LONG) / chars_per_token)),
        chars_per_token=round(chars_per_token, 3),
    )
    return ModelDescription(sample_rate=runner.sample_rate, prompt=prompt)

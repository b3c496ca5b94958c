"""ChatTTS's stream and runner. A frame is a hidden state: codes only feed back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from workbench.errors import WorkbenchError
from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.decoder.runner import AnyDecoderRunner
from workbench.models.decoder.sampling import Sampling, draw_noise, to_ranks, to_settings
from workbench.models.families.chattts.config import ChatTtsConfig, ChatTtsOptions
from workbench.models.families.chattts.footprint import (
    MAX_FRAMES,
    MAX_PASSAGE_LENGTH,
    MAX_REFINED_TOKENS,
    MAX_TOKENS,
    estimate,
)
from workbench.models.families.chattts.heads import Heads
from workbench.models.families.chattts.text import (
    FRAMING_TOKENS,
    SPEAKER_ROW,
    SPEED_LEVELS,
    PromptBuilder,
    simplify,
)
from workbench.models.families.chattts.vocoder import (
    FRAME_SAMPLES,
    LOOKAHEAD_FRAMES,
    SAMPLE_RATE,
    Vocoder,
    VocoderChunk,
)
from workbench.models.layers.causal import Tails
from workbench.models.loading.checkpoint import Checkpoint, open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.text.segments import TextRules

LANGUAGES = ("en", "zh")
_SPEAKING, _REFINING = Sampling(0.3, 20, 0.7, 1.05), Sampling(0.7, 20, 0.7)
_USUAL_LEVEL = 5
_SPARE_TOKENS = 16
_PENALISED_STEPS = 16


@dataclass(frozen=True, slots=True)
class Refinement:
    """A passage's `state` while it is refined. Afterwards `state` holds its latest codes."""

    limit: int  # of tokens
    written: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class VocoderState:
    """What a passage keeps between two chunks."""

    samples: Tensor  # decoded, and not yet returned
    fed: int = 0  # frames
    tails: Tails = ()
    is_flushed: bool = False


def speed_level(speed: float) -> int:
    if not 0.5 <= speed <= 2:
        raise WorkbenchError(f"ChatTTS has no speed {speed:g}. Give one from 0.5 to 2.")
    return min(SPEED_LEVELS - 1, round(_USUAL_LEVEL * (1 + math.log2(speed))))


class ChatTtsStream(AutoregressiveStream[ChatTtsConfig, PromptBuilder]):
    """With refinement, a passage is two sequences: one rewrites it, and one speaks it."""

    max_length, target_length = MAX_PASSAGE_LENGTH, 40
    max_kv_tokens, max_passage_frames = MAX_TOKENS, MAX_FRAMES
    lookahead_frames = LOOKAHEAD_FRAMES

    def __init__(
        self, runner: AnyDecoderRunner, speaker: Tensor, language: str, options: ChatTtsOptions
    ) -> None:
        rules = TextRules(
            language or "en", MAX_PASSAGE_LENGTH // 3, by_word=True, also_reads=LANGUAGES
        )
        super().__init__(runner, rules, options)
        self.speaker, self._level = speaker, speed_level(options.speed or 1)
        self._refines = bool(options.refine)
        self._speaking, self._refining = (s.overridden(options) for s in (_SPEAKING, _REFINING))

    @property
    def is_refining(self) -> bool:
        return isinstance(self.passages[0].state, Refinement)

    @property
    def sampling(self) -> Sampling:
        return self._refining if self.is_refining else self._speaking

    def tokenize(self, passage: Passage) -> None:
        if not passage.is_closed:
            return
        text = simplify(passage.text, self.text_rules.language)
        passage.tokens, passage.state = self.runner.tokenizer.encode(text), ()
        count = len(passage.tokens)
        self.text_tokens += count
        if not count:  # with no text, the model would invent speech
            self.passages.remove(passage)
        elif self._refines:
            limit = count if self.runner.is_dummy else 2 * count + _SPARE_TOKENS
            # Refinement's steps count against the cap on frames until it ends.
            passage.state = Refinement(min(limit, MAX_REFINED_TOKENS, self.cap(passage) - 1))

    def prompt_tokens(self, passage: Passage) -> list[int]:
        if isinstance(passage.state, Refinement):
            return self.runner.tokenizer.for_refinement(passage.tokens)
        return self.runner.tokenizer.for_speech(passage.tokens, self._level)

    def prompt_rows(self, passage: Passage) -> int:
        return len(self.prompt_tokens(passage))

    def accept(self, output: StepOutput) -> None:
        passage, draft = self.passages[0], output.state
        if not isinstance(draft, Refinement) or not (
            output.is_last or len(draft.written) > draft.limit
        ):
            super().accept(output)
            return
        # An empty or overlong rewrite would lose words, so the original text is then kept.
        if output.is_last and 0 < len(draft.written) <= draft.limit:
            passage.tokens = [*draft.written]
        assert passage.sequence
        self.runner.backend.release(passage.sequence)
        passage.sequence, passage.next_row, passage.state, passage.steps = None, None, (), 0
        self.steps += 1

    @property
    def kv_needed(self) -> int:
        """Reserve the speech's tokens during refinement, so that it never queues a second time."""
        if not (self.passages and self.is_refining):
            return super().kv_needed
        passage = self.passages[0]
        rows = FRAMING_TOKENS + max(len(passage.tokens), passage.state.limit)
        return self.runner.backend.reservation(rows + self.cap(passage))

    def state_bytes(self, passage: Passage) -> int:
        state = passage.vocoder
        held = [state.samples, *state.tails] if state else []
        return len(passage.frames) * self.speaker.nbytes + sum(tensor.nbytes for tensor in held)


class ChatTtsRunner(AutoregressiveRunner[ChatTtsConfig, PromptBuilder, ChatTtsStream]):
    estimate, stream_type = staticmethod(estimate), ChatTtsStream

    def load(self, locate: Locate | None) -> list[Checkpoint]:
        config, self.sample_rate = self.config, SAMPLE_RATE
        path = locate("asset/tokenizer/tokenizer.json") if locate else None
        self.tokenizer = PromptBuilder(path, config.num_text_tokens)
        self._text_end = self.tokenizer.controls["[Ebreak]"]
        stems = "Embed", "Decoder", "Vocos", "gpt/model"
        embed, decoder, vocos, llama = (
            open_checkpoint(locate, self.device, f"asset/{s}") for s in stems
        )
        self.heads: Heads = Heads(WeightReader(embed, "", self.dtype), config, self._text_end)
        self.vocoder = Vocoder(decoder, vocos, config.hidden_size)
        llama.skip(["embed_tokens."])  # Llama's own table, which the model never uses
        self.load_backend(
            WeightReader(llama, "", self.dtype), config.shape(), self.heads, MAX_TOKENS
        )
        return [embed, decoder, vocos, llama]

    def dummy_stream(self) -> ChatTtsStream:
        speaker = torch.zeros(self.config.hidden_size, dtype=self.dtype, device=self.device)
        return ChatTtsStream(self, speaker, "en", ChatTtsOptions(top_k=0, seed=0, refine=True))

    def prompt(self, stream: ChatTtsStream, passage: Passage) -> Tensor:
        rows = self.heads.embed_text(stream.prompt_tokens(passage))
        if not stream.is_refining:
            rows[SPEAKER_ROW] = stream.speaker
        return rows

    def step(self, streams: list[ChatTtsStream], x: Tensor) -> list[StepOutput]:
        codes, rows, hidden, *text = self.forward(streams, x, *self._head_inputs(streams))
        tokens, results = text[0].tolist() if text else [], []
        for n, (stream, frame) in enumerate(zip(streams, codes.tolist(), strict=True)):
            state = stream.passages[0].state
            if stream.is_refining and tokens[n] == self._text_end:
                draft = replace(state, written=tuple(self.tokenizer.retokenize(state.written)))
                results.append(StepOutput(None, state=draft, is_last=True))
            elif stream.is_refining:
                draft = replace(state, written=(*state.written, tokens[n]))
                results.append(StepOutput(None, self.heads.embed_text([tokens[n]])[0], draft))
            elif self.config.num_audio_tokens - 1 in frame:
                results.append(StepOutput(None, is_last=True))
            else:  # cloned, since a view would keep the whole batch's hidden states alive
                results.append(
                    StepOutput(hidden[n].clone(), rows[n], (*state, frame)[-_PENALISED_STEPS:])
                )
        return results

    def _head_inputs(self, streams: list[ChatTtsStream]) -> list[Tensor]:
        """Give the arguments of `Heads.__call__` that follow the hidden states."""
        config, count = self.config, len(streams)
        groups, codes = config.num_vq, config.num_audio_tokens
        words = config.num_text_tokens if any(stream.is_refining for stream in streams) else 0
        noise, text_noise = torch.ones(count, groups, codes), torch.ones(count, words)
        penalties, may_end = torch.ones(count, groups, codes), []
        for n, stream in enumerate(streams):
            passage, seed = stream.passages[0], [stream.seed, stream.steps]
            may_end.append([bool(stream.is_refining or passage.frames) and not self.is_dummy])
            if stream.is_refining:
                text_noise[n] = draw_noise(seed, words)
                continue
            noise[n] = draw_noise(seed, groups, codes)
            if passage.state:  # a code is penalised once for each recent occurrence
                latest = torch.tensor(passage.state).T
                penalty = stream.sampling.repetition_penalty
                penalties[n].scatter_(1, latest, penalty, reduce="multiply")
        samplings, size = [stream.sampling for stream in streams], max(codes, words)
        choices = [to_settings(samplings, size), to_ranks(samplings, size, count)]
        choices += [torch.tensor(may_end), penalties, noise]
        return [*choices, text_noise] if words else choices

    def decode(
        self, batch: Sequence[tuple[ChatTtsStream, int]]
    ) -> tuple[list[Tensor], list[VocoderState]]:
        states, chunks = [], {}
        for n, (stream, count) in enumerate(batch):
            passage = stream.passages[0]
            state = passage.vocoder or VocoderState(torch.zeros(0, device=self.device))
            if not state.is_flushed:
                fed = min(len(passage.frames), passage.vocoded + count + LOOKAHEAD_FRAMES)
                is_last = passage.is_generated and fed == len(passage.frames)
                new = passage.frames[state.fed : fed]  # empty if the only new token was the end
                frames = torch.stack(new) if new else passage.frames[0][None][:0]
                chunks[n] = VocoderChunk(frames, state.tails, is_last)
                state = replace(state, fed=fed, is_flushed=is_last)
            states.append(state)
        made = self.vocoder([*chunks.values()]) if chunks else []
        for n, (samples, tails) in zip(chunks, made, strict=True):
            joined = torch.cat([states[n].samples, samples])
            states[n] = replace(states[n], samples=joined, tails=tails)
        cuts = [(s, count * FRAME_SAMPLES) for s, (_, count) in zip(states, batch, strict=True)]
        return (
            [state.samples[:cut] for state, cut in cuts],
            [replace(state, samples=state.samples[cut:].clone()) for state, cut in cuts],
        )

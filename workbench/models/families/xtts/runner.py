"""XTTS's stream and runner. A frame is the hidden state that a code was drawn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from workbench.audio.chunk import Samples
from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.decoder.prompt import NO_ID, Prompt, id_rows
from workbench.models.decoder.runner import AnyDecoderRunner, Row
from workbench.models.decoder.sampling import (
    to_bits,
    with_tokens,
)
from workbench.models.families.xtts.cleaning import Cleaner
from workbench.models.families.xtts.conditioning import ConditioningEncoder
from workbench.models.families.xtts.config import (
    SAMPLE_RATE,
    SPEAKER_SIZE,
    TEXT_TOKENS,
    VOICE_ROWS,
    XttsConfig,
    prompt_rows,
)
from workbench.models.families.xtts.footprint import estimate
from workbench.models.families.xtts.heads import Heads
from workbench.models.families.xtts.speaker import SpeakerEncoder
from workbench.models.families.xtts.tokenizer import TextTokenizer
from workbench.models.families.xtts.vocoder import (
    SLOWEST,
    LatentResampler,
    decode_chunks,
    read_vocoder,
)
from workbench.models.families.xtts.weights import Float32Dummy, read_checkpoint
from workbench.models.layers.hifigan import HifiGan
from workbench.models.layers.windows import FRAME_MULTIPLE, Window
from workbench.models.loading.checkpoint import Checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.non_autoregressive.warm_up import Shapes, warm_up
from workbench.models.options import SpeechOptions
from workbench.models.runtime.devices import to_samples
from workbench.models.runtime.transfers import Array
from workbench.scheduler.work import Phase
from workbench.text.segments import Segment, TextRules, Word

_PLACEHOLDER_CODE = 1  # the reference code fills the prompt with it, so it counts as a repeat
_ROWS_PER_FRAME = 5  # of the vocoder's input at the usual speed, rounded up
_VOCODER, _SPEAKER = "hifigan_decoder.waveform_decoder.", "hifigan_decoder.speaker_encoder."


@dataclass(frozen=True, slots=True)
class XttsVoice:
    latents: Tensor
    speaker: Tensor


@dataclass(frozen=True, slots=True)
class _Codes:
    """A passage's `state`."""

    last: int
    seen: int  # a set


class XttsStream(AutoregressiveStream[XttsConfig, TextTokenizer]):
    """Each sentence is a passage, or several if it is too long once it is spelled out."""

    def __init__(
        self,
        runner: AnyDecoderRunner,
        voice: XttsVoice,
        cleaner: Cleaner,
        options: SpeechOptions,
        vocoder_context: int,
    ) -> None:
        # Other languages reach the cleaner as typed, since it reads their money and ordinals too.
        rules = TextRules(cleaner.code, cleaner.max_chars, spells_out=cleaner.code == "en")
        super().__init__(runner, rules, options)
        self.voice, self._cleaner, self._args = voice, cleaner, self.runner.config.model_args
        self._settings = self.runner.config.sampling().overridden(options).settings()
        self._first_seen = with_tokens(0, [_PLACEHOLDER_CODE, self._args.gpt_start_audio_token])
        self.may_stop = not runner.is_dummy
        self.resampler = LatentResampler(options.speed or 1, vocoder_context)
        self.lookahead_frames = self.resampler.lookahead_frames
        self.max_kv_tokens, self.max_passage_frames = self._args.max_tokens, self._args.max_frames

    def add(self, segment: Segment) -> None:
        for passage in self._divide(segment.words):
            self.passages.append(passage)
            self.text_tokens += len(passage.tokens)

    def _divide(self, words: tuple[Word, ...]) -> Iterator[Passage]:
        """Split words into passages that are within the model's limits."""
        text = self._cleaner.clean(Segment(words).text)
        passage = Passage(list(words), text, is_closed=True)
        self.tokenize(passage)
        is_short = len(text) <= self._cleaner.max_chars or len(words) == 1
        if is_short and len(passage.tokens) <= self._args.max_text_tokens:
            yield passage
        else:
            for half in _halves(words):
                yield from self._divide(half)

    def tokenize(self, passage: Passage) -> None:
        text = self._cleaner.romanise(passage.text)
        passage.tokens = self.runner.tokenizer.encode(text, self._cleaner.tag)

    def prompt_rows(self, passage: Passage) -> int:
        return prompt_rows(len(passage.tokens))

    def prompt(self, passage: Passage) -> Prompt:
        tokenizer, latents = self.runner.tokenizer, self.voice.latents
        tokens = [tokenizer.start, *passage.tokens, tokenizer.stop]
        ids = id_rows(Heads.columns, [*[NO_ID] * len(latents), *tokens, NO_ID])
        ids[len(latents) : -1, 1] = np.arange(len(tokens))
        ids[-1, 2:] = self._args.gpt_start_audio_token, 0
        return Prompt(ids, latents, shared_rows=len(latents))

    def next_ids(self, passage: Passage) -> list[int]:
        return [NO_ID, NO_ID, passage.state.last, passage.steps]

    def _seen(self, passage: Passage) -> int:
        return passage.state.seen if passage.state else self._first_seen

    def head_inputs(self, passage: Passage) -> Row:
        seen = to_bits(self._seen(passage), self._args.gpt_num_audio_tokens)
        return self._settings, self.step_key, seen, self.may_stop

    def step_output(self, passage: Passage, latent: Array, code: Array) -> StepOutput:
        """The step that stops has a frame too. It is copied, or it would hold the whole batch's."""
        codes = _Codes(int(code), with_tokens(self._seen(passage), [int(code)]))
        return StepOutput(latent.copy(), codes, codes.last == self._args.gpt_stop_audio_token)

    def state_bytes(self, passage: Passage) -> int:
        in_ram = len(passage.frames) if self.runner.placement.is_cpu else 0
        return 4 * self._args.gpt_n_model_channels * in_ram


def _halves(words: tuple[Word, ...]) -> tuple[tuple[Word, ...], ...]:
    """Split in two, at the end of a clause if there is one in the middle half."""
    if len(words) == 1:
        word, middle = words[0], len(words[0].spoken) // 2
        first = replace(word, spoken=word.spoken[:middle])
        return (first,), (replace(word, spoken=word.spoken[middle:], typed=""),)

    def merit(count: int) -> tuple[bool, float]:
        distance = abs(count / len(words) - 0.5)
        return bool(words[count - 1].boundary) and distance <= 0.25, -distance

    count = max(range(1, len(words)), key=merit)
    return words[:count], words[count:]


class XttsRunner(AutoregressiveRunner[XttsConfig, TextTokenizer, XttsStream]):
    estimate = staticmethod(estimate)

    def load(self, locate: Locate | None) -> list[Checkpoint]:
        args, shape = self.config.model_args, self.config.model_args.backbone()
        self.sample_rate, dummy_size = SAMPLE_RATE, args.gpt_number_text_tokens or TEXT_TOKENS
        self.tokenizer = TextTokenizer(locate("vocab.json") if locate else None, dummy_size)
        checkpoint: Checkpoint = Float32Dummy(self.device)
        if locate:
            checkpoint = read_checkpoint(locate("model.pth"), shape, self.device)
        on_cpu = checkpoint.on_cpu()  # only baking uses the encoders
        self.to_speaker = SpeakerEncoder(WeightReader(on_cpu, _SPEAKER, torch.float32))
        self.to_latents = ConditioningEncoder(WeightReader(on_cpu, "", torch.float32), self.config)
        self.encoders = self.to_speaker, self.to_latents
        read = WeightReader(checkpoint, _VOCODER, torch.float32)
        self.vocoder: HifiGan = read_vocoder(read, shape.hidden, self.dtype)
        read = WeightReader(checkpoint, "gpt.", self.dtype)
        heads = Heads(read, args, self.tokenizer.size)
        self.load_backend(read.under("gpt"), shape, heads, args.max_tokens)
        return [checkpoint]

    def dummy_stream(self) -> XttsStream:
        hidden = self.config.model_args.gpt_n_model_channels
        latents = torch.zeros(VOICE_ROWS, hidden, dtype=self.dtype, device=self.device)
        voice = XttsVoice(latents, torch.zeros(SPEAKER_SIZE, device=self.device))
        costliest = SpeechOptions(top_k=0, seed=0, speed=SLOWEST)
        stream = XttsStream(self, voice, Cleaner("en"), costliest, self.vocoder.context)
        stream.may_stop = False
        return stream

    def prepare_thread(self) -> None:
        """The vocoder has no graphs, so cuDNN builds a plan for each of its shapes."""
        if self.placement.is_cpu:
            return
        speaker = torch.zeros(1, SPEAKER_SIZE, device=self.device)

        def vocode(rows: int) -> None:
            latents = speaker.new_zeros(rows, self.config.model_args.gpt_n_model_channels)
            self.vocoder([Window(0, rows, rows)], [latents], speaker)

        most = _ROWS_PER_FRAME * self.spec.limits[Phase.VOCODER].max_units
        warm_up(self.device, Shapes(vocode, FRAME_MULTIPLE, most))

    def decode(self, batch: Sequence[tuple[XttsStream, int]]) -> tuple[list[Samples], list[None]]:
        chunks = []
        for stream, count in batch:
            frames, done = stream.passages[0].frames, stream.passages[0].vocoded
            chunks.append(stream.resampler.chunk(frames, done, done + count))
        speakers = torch.stack([stream.voice.speaker for stream, _ in batch])
        return to_samples(decode_chunks(self.vocoder, chunks, speakers)), [None] * len(batch)

"""Kokoro's stream and runner."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from workbench.audio.chunk import AudioChunk, WordTime, time_word
from workbench.audio.loudness import integrated_lufs
from workbench.models.contract import Placement, Runner
from workbench.models.families.kokoro.decoder import FrameLayout, LatentDecoder, Prosody
from workbench.models.families.kokoro.encoder import TextEncoder
from workbench.models.families.kokoro.footprint import MAX_SEGMENT_CHARS, limits
from workbench.models.families.kokoro.moments import (
    SENTENCES,
    MomentEstimator,
    estimate_moments,
    summarise,
)
from workbench.models.families.kokoro.phonemes import OPENING_CHARS, PhonemeIds, to_phoneme_ids
from workbench.models.families.kokoro.source import (
    FRAME_SAMPLES,
    SAMPLE_RATE,
    Excitation,
    track_phase,
)
from workbench.models.families.kokoro.vocoder import Vocoder, VocoderInput
from workbench.models.families.kokoro.voices import VOICE_SHAPES
from workbench.models.families.kokoro.warm_up import warm_up_gpu
from workbench.models.families.kokoro.weights import Weights
from workbench.models.families.kokoro.whole_decode import WholeDecode, bytes_per_frame
from workbench.models.layers.packing import separate
from workbench.models.layers.staging import Staging
from workbench.models.layers.windows import FRAME_MULTIPLE, Window
from workbench.models.loading.onnx_file import loading
from workbench.models.non_autoregressive.durations import frames_at_speed
from workbench.models.non_autoregressive.stream import SegmentStream
from workbench.models.options import SpeechOptions
from workbench.models.runtime.devices import check_finite, inference, to_samples
from workbench.models.runtime.transfers import Array, Download
from workbench.scheduler.work import Phase
from workbench.text.preview import preview
from workbench.text.segments import Boundary, Segment, TextRules

_WHOLE_FRAMES = 72  # a segment this short is decoded whole: estimated moments would be poor
_MIN_LAST_FRAMES = 12  # a last window of fewer would be mostly context
_AUDIBLE_ENERGY = -4.0
_LEAD_FRAMES = 4  # frames of silence kept before any segment but the first
_TAIL_FRAMES = {Boundary.NONE: 3, Boundary.CLAUSE: 7}  # and kept after a segment inside a sentence
_EARLY_FRAMES = 3  # sounds start this much earlier than the durations say


@dataclass(frozen=True, slots=True)
class KokoroVoice:
    table: Tensor  # a style for each number of phonemes
    estimator: MomentEstimator
    language: str
    gain: float = 1.0


@dataclass(frozen=True, slots=True)
class EncodedSegment:
    """A conditioned segment, or a part of one that has too many phonemes."""

    segment: Segment
    phonemes: PhonemeIds
    timbre: Tensor  # the two halves of its style
    manner: Tensor
    prosody: Tensor  # a row for each phoneme, as are the next two
    content: Tensor
    frames: Array
    num_frames: int


@dataclass(frozen=True, slots=True)
class _Generated:
    """A batch's results, which the device may still be working on."""

    inputs: list[VocoderInput]
    summaries: Tensor
    energy: Tensor
    spans: Sequence[range]  # of `energy`


class KokoroStream(SegmentStream):
    """One request's state: parts that wait for generation, and the one that is being vocoded."""

    def __init__(
        self, runner: "KokoroRunner", voice: KokoroVoice, espeak_voice: str, options: SpeechOptions
    ) -> None:
        rules = TextRules(espeak_voice, MAX_SEGMENT_CHARS, OPENING_CHARS, reads_ipa=True)
        super().__init__(runner, rules, options)
        self.voice, self.gain = voice, voice.gain
        self.waiting: deque[EncodedSegment] = deque()
        self.vocoder_input: VocoderInput | None = None
        self.position = self.stop = 0  # in frames of `vocoder_input`
        self.whole_decode: WholeDecode | None = None
        self._bytes_per_frame = bytes_per_frame(runner.vocoder)

    def expect_no_listener(self) -> None:
        self.whole_decode_bytes = self._bytes_per_frame

    def advance(self, frames: int) -> None:
        self.position += frames
        if self.position == self.stop:
            self.vocoder_input = self.whole_decode = None

    @property
    def to_generate(self) -> int:
        return self.waiting[0].num_frames if self.waiting and self.vocoder_input is None else 0

    @property
    def to_vocode(self) -> int:
        return self.stop - self.position

    @property
    def held_bytes(self) -> int:
        """It counts the largest part's whole decode from the start, to keep that memory."""
        held = sum(part.prosody.nbytes + part.content.nbytes for part in self.waiting)
        frames = [part.num_frames for part in self.waiting]
        if given := self.vocoder_input:
            held, frames = held + given.nbytes, [*frames, given.num_frames]
        return held + self.whole_decode_bytes * max(frames, default=0)

    def close(self) -> None:
        self.waiting.clear()
        self.vocoder_input = self.whole_decode = None
        self.position = self.stop = 0


class KokoroRunner(Runner[KokoroStream]):
    def __init__(
        self, model: str, path: Path, vocabulary: Mapping[str, int], placement: Placement
    ) -> None:
        self.device, self._vocabulary = torch.device(placement.device), vocabulary
        with loading(path, "Kokoro's float32 model.onnx"), inference(self.device):
            weights = Weights(path, self.device)
            self.encoder, self.prosody = TextEncoder(weights), Prosody(weights)
            self.decoder = LatentDecoder(weights)
            self.vocoder = Vocoder(weights, getattr(torch, placement.dtype))
            if max(vocabulary.values()) >= self.encoder.num_symbols:
                raise ValueError("its tokenizer.json has more phonemes than it has")
        super().__init__(model, SAMPLE_RATE, FRAME_SAMPLES, FRAME_MULTIPLE, limits(placement))

    def weights(self) -> dict[Phase, object]:
        return dict(
            zip(Phase, (self.encoder, (self.prosody, self.decoder), self.vocoder), strict=True)
        )

    def dummy_stream(self) -> KokoroStream:
        table, summaries, moments = map(torch.zeros, VOICE_SHAPES.values())
        moments[:, 1] = 1e6  # variances so wide that no value overflows
        estimator = MomentEstimator(summaries, moments, self.device)
        voice = KokoroVoice(table.to(self.device), estimator, "en")
        return KokoroStream(self, voice, "en-us", SpeechOptions(seed=0))

    def prepare_thread(self) -> None:
        if self.device.type == "cuda":
            stages = self.encoder, self.prosody, self.decoder, self.vocoder
            warm_up_gpu(*stages, self.spec.limits, self.device)

    def calibrate(self, table: Tensor) -> tuple[Tensor, Tensor, float]:
        """Decode `SENTENCES` whole. Give a `MomentEstimator`'s examples, and the loudness."""
        summaries, moments, clips = [], [], []
        with inference(self.device):
            for sentence in SENTENCES:
                segment = next(preview(sentence, "en", True, None))
                [parts] = self._encode([(segment, "en-us", table.to(self.device), 1.0)])
                made = self._generate(parts, [0])
                summaries.append(made.summaries[0])
                samples, measured = self.vocoder.measure(made.inputs[0])
                moments.append(measured)
                clips.append(_limit(samples))
            check_finite(torch.stack(moments).sum())
            lufs = integrated_lufs(np.concatenate(to_samples(clips)), SAMPLE_RATE)
            return torch.stack(summaries).cpu(), torch.stack(moments).cpu(), lufs

    def condition(self, batch: Sequence[tuple[KokoroStream, Segment]]) -> None:
        with inference(self.device):
            results = self._encode(
                [(segment, s.text_rules.language, s.voice.table, s.speed) for s, segment in batch]
            )
        for (stream, _), parts in zip(batch, results, strict=True):
            stream.waiting += parts

    def _encode(
        self, batch: Sequence[tuple[Segment, str, Tensor, float]]
    ) -> list[list[EncodedSegment]]:
        """Encode segments, each given with its language, its voice's table and its speed."""
        members = [
            (index, phonemes, table[len(phonemes.ids) - 3].view(2, -1))
            for index, (segment, language, table, _) in enumerate(batch)
            for phonemes in to_phoneme_ids(segment, language, self._vocabulary)
        ]
        results: list[list[EncodedSegment]] = [[] for _ in batch]
        if not members:
            return results
        manners = torch.stack([style[1] for _, _, style in members])
        encoding = self.encoder([phonemes.ids for _, phonemes, _ in members], manners)
        packing = encoding.packing
        prosody, content = (
            separate(packing.unpack(x)) for x in (encoding.prosody, encoding.content)
        )
        [durations] = Download([encoding.durations]).wait()
        for n, (index, phonemes, (timbre, manner)) in enumerate(members):
            (segment, _, _, speed), span = batch[index], packing.spans[n]
            check_finite(exact := durations[span.start : span.stop])
            frames = frames_at_speed(exact, speed, lambda x: x.round().clip(min=1))
            rows = (prosody[n], content[n], frames)
            results[index].append(
                EncodedSegment(segment, phonemes, timbre, manner, *rows, int(frames.sum()))
            )
        return results

    def generate(self, batch: Sequence[tuple[KokoroStream, int]]) -> None:
        streams, ready = [stream for stream, _ in batch], []
        with inference(self.device):
            made = self._generate([s.waiting[0] for s in streams], [s.noise_key() for s in streams])
            moments = estimate_moments([s.voice.estimator for s in streams], made.summaries)
            own_moments = separate(moments.unbind())
            total, energy = Download([made.summaries.sum()[None], made.energy]).wait()
        check_finite(total)
        for stream, given, own, span in zip(
            streams, made.inputs, own_moments, made.spans, strict=True
        ):
            if given.num_frames > _WHOLE_FRAMES:
                given.moments = own
            # The model puts a third of a second of silence before a segment, and more after it.
            part, audible = stream.waiting[0], _audible(energy[span.start : span.stop])
            ending = Boundary.NONE if len(stream.waiting) > 1 else part.segment.words[-1].boundary
            start = max(0, audible.start - _LEAD_FRAMES) if stream.frames_spoken else 0
            stop = min(part.num_frames, audible.stop + _TAIL_FRAMES.get(ending, part.num_frames))
            words = self._time_words(part, audible, stream.frames_spoken - start)
            ready.append((given, start, stop, words))
        for stream, (given, start, stop, words) in zip(streams, ready, strict=True):
            stream.waiting.popleft()
            stream.vocoder_input, stream.position, stream.stop = given, start, stop
            stream.begin_segment(words, stop - start)

    def _generate(self, parts: list[EncodedSegment], noise_keys: list[int]) -> _Generated:
        layout = FrameLayout([part.num_frames for part in parts], Staging(self.device))
        ends = accumulate(len(part.frames) for part in parts)
        rows = layout.frames.stage(
            np.arange(end - len(part.frames), end).repeat(part.frames)
            for part, end in zip(parts, ends, strict=True)
        )

        def by_frame(members: list[Tensor]) -> Tensor:
            return torch.cat(members).index_select(0, rows())

        manners = torch.stack([part.manner for part in parts])
        timbres = torch.stack([part.timbre for part in parts])
        curves = self.prosody(by_frame([part.prosody for part in parts]), layout, manners)
        latents = self.decoder(by_frame([part.content for part in parts]), curves, layout, timbres)
        summaries, doubled = summarise(latents, layout.meters[1]), layout.doubled
        steps = separate(doubled.unpack(track_phase(curves[:, 0], doubled)))
        inputs = map(
            VocoderInput,
            separate(doubled.unpack(latents)),
            map(Excitation, steps, noise_keys),
            separate(self.vocoder.styling(timbres).unbind()),
        )
        return _Generated([*inputs], summaries, curves[:, 1], doubled.spans)

    def _time_words(self, part: EncodedSegment, audible: range, origin: int) -> list[WordTime]:
        edges = np.concatenate([[0], part.frames.cumsum()]) - _EARLY_FRAMES
        at_s = ((edges.clip(audible.start, audible.stop) + origin) * self.spec.frame_s).tolist()
        return [
            time_word(part.segment.words[number], at_s[span.start], at_s[span.stop])
            for number, span in part.phonemes.spans.items()
        ]

    def vocode(self, batch: Sequence[tuple[KokoroStream, int]]) -> list[AudioChunk]:
        streamed = [(stream, frames) for stream, frames in batch if not stream.whole_decode_bytes]
        with inference(self.device):
            windows = iter(self._stream(streamed) if streamed else ())
            pieces = [
                self._decode_whole(stream, frames) if stream.whole_decode_bytes else next(windows)
                for stream, frames in batch
            ]
            samples = to_samples([*torch.split(_limit(torch.cat(pieces)), [*map(len, pieces)])])
        return [
            AudioChunk(piece, SAMPLE_RATE, stream.speak(len(piece) // FRAME_SAMPLES))
            if len(piece)
            else AudioChunk(piece, SAMPLE_RATE)
            for (stream, _), piece in zip(batch, samples, strict=True)
        ]

    def _stream(self, batch: Sequence[tuple[KokoroStream, int]]) -> list[Tensor]:
        windows, inputs, kept = [], [], []
        for stream, frames in batch:
            vocoder_input = stream.vocoder_input
            assert vocoder_input is not None
            if vocoder_input.moments is None:
                window = Window(0, vocoder_input.num_frames, vocoder_input.num_frames)
                frames = stream.to_vocode
            else:
                if stream.to_vocode - frames < _MIN_LAST_FRAMES:
                    frames = stream.to_vocode
                window = Window(stream.position, stream.position + frames, vocoder_input.num_frames)
            windows.append(window)
            inputs.append(vocoder_input)
            kept.append(((stream.position - window.start) * FRAME_SAMPLES, frames * FRAME_SAMPLES))
        pieces = zip(self.vocoder(windows, inputs), kept, strict=True)
        return [piece.narrow(0, *span) for piece, span in pieces]

    def _decode_whole(self, stream: KokoroStream, frames: int) -> Tensor:
        """Give no samples until the decode is done. Its progress does not change its result."""
        assert stream.vocoder_input is not None
        if stream.whole_decode is None:
            stream.whole_decode = WholeDecode(self.vocoder, stream.vocoder_input)
        if (samples := stream.whole_decode.advance(frames)) is None:
            return torch.empty(0, device=self.device)
        start = stream.position
        return samples[start * FRAME_SAMPLES : min(start + frames, stream.stop) * FRAME_SAMPLES]


def _audible(energy: Array) -> range:
    loud = np.flatnonzero(energy > _AUDIBLE_ENERGY).tolist() or [0, len(energy) - 1]
    return range(loud[0] // 2, loud[-1] // 2 + 1)


def _limit(x: Tensor) -> Tensor:
    """The export's loudest voices peak a little above 1. Peaks are rounded off from 0.9."""
    within = x.clamp(-0.9, 0.9)
    return (within + 0.1 * ((x - within) / 0.1).tanh()).clamp_(-1, 1)

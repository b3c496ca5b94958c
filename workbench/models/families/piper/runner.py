"""Piper's stream and runner."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from workbench.audio.chunk import AudioChunk, WordTime, time_word
from workbench.errors import WorkbenchError
from workbench.models.contract import Placement, Runner
from workbench.models.families.piper.config import VoiceConfig
from workbench.models.families.piper.durations import DurationPredictor
from workbench.models.families.piper.encoder import TextEncoder
from workbench.models.families.piper.flow import ROW_MULTIPLE, Flow
from workbench.models.families.piper.footprint import MAX_SEGMENT_CHARS, limits
from workbench.models.families.piper.phonemes import OPENING_CHARS, PhonemeIds, make_phonemizer
from workbench.models.families.piper.vocoder import Vocoder
from workbench.models.families.piper.weights import Weights
from workbench.models.kernels.noise import normal
from workbench.models.layers.packing import Packing, separate
from workbench.models.layers.staging import Staging
from workbench.models.layers.windows import FRAME_MULTIPLE, Window
from workbench.models.loading.onnx_file import loading
from workbench.models.non_autoregressive.durations import frames_at_speed
from workbench.models.non_autoregressive.stream import SegmentStream
from workbench.models.non_autoregressive.warm_up import Shapes, warm_up
from workbench.models.options import SpeechOptions
from workbench.models.runtime.devices import check_finite, inference, to_samples
from workbench.models.runtime.transfers import Array, Download, upload
from workbench.scheduler.work import Phase
from workbench.text.segments import Segment, TextRules

_NOTHING = torch.empty(0)
SENTENCE_GAP_S = 0.3  # the voices leave less after a sentence than at a comma
_SYMBOL_MULTIPLE = 32
_MAX_SYMBOL_FRAMES = 1000  # about 12 s; only damaged weights ask for more
_CPU_WARM_SYMBOLS, _SYMBOLS_PER_CHAR = 512, 2
_CPU_NOISE_FRAMES = 128  # drawn at once, so that the generator's integers stay in the cache
_DURATION_NOISE, _PRIOR_NOISE = range(2)


class PiperStream(SegmentStream):
    """One request's state: the segment that it is speaking, and how far each phase has come."""

    def __init__(
        self, runner: "PiperRunner", speaker: Tensor | None, options: SpeechOptions
    ) -> None:
        rules = TextRules(
            runner.config.language_code,
            MAX_SEGMENT_CHARS,
            OPENING_CHARS,
            reads_ipa=runner.config.phoneme_type == "espeak",
            sentence_gap_s=SENTENCE_GAP_S,
        )
        super().__init__(runner, rules, options)
        self._lookahead_frames, self.speaker = runner.vocoder.context, speaker
        self.latents = _NOTHING  # [frames, channels]: the prior's sample, flowed up to `generated`
        self.generated = 0
        self.vocoded = 0

    def advance(self, frames: int) -> None:
        self.vocoded += frames
        if self.vocoded == len(self.latents):
            self.close()

    @property
    def to_generate(self) -> int:
        return self.latents.shape[0] - self.generated

    @property
    def to_vocode(self) -> int:
        lookahead = self._lookahead_frames if self.to_generate else 0
        return max(0, self.generated - lookahead - self.vocoded)

    @property
    def held_bytes(self) -> int:
        return self.latents.nbytes

    def close(self) -> None:
        self.latents = _NOTHING
        self.generated = self.vocoded = 0


class PiperRunner(Runner[PiperStream]):
    def __init__(self, model: str, path: Path, config: VoiceConfig, placement: Placement) -> None:
        self.config = config
        self.to_phoneme_ids = make_phonemizer(path.stem, config)
        self._device = torch.device(placement.device)
        with loading(path, "a Piper voice"), inference(self._device):
            weights = Weights(path, self._device)
            self.encoder = TextEncoder(weights)
            self.durations = DurationPredictor(weights)
            self.flow = Flow(weights)
            self.vocoder = Vocoder(weights, getattr(torch, placement.dtype))
            self.speakers = weights.speakers()
            stat = path.stat()
        self.weights_version = str(path.resolve()), stat.st_size, stat.st_mtime_ns
        if max(max(ids, default=0) for ids in config.phoneme_id_map.values()) >= (
            self.encoder.num_symbols
        ):
            raise WorkbenchError(
                f"The settings of {path.stem} name more phonemes than its weights have. "
                "Use the .onnx.json that was published with it."
            )
        frame_samples = self.vocoder.samples_per_frame
        sizes = limits(placement, self.flow.context)
        super().__init__(model, config.audio.sample_rate, frame_samples, FRAME_MULTIPLE, sizes)

    def weights(self) -> dict[Phase, object]:
        stages = (self.encoder, self.durations, self.speakers), self.flow, self.vocoder
        return dict(zip(Phase, stages, strict=True))

    def dummy_stream(self) -> PiperStream:
        speaker = None if self.speakers is None else self.speakers[0]
        return PiperStream(self, speaker, SpeechOptions(seed=0))

    def warm_up_cpu(self) -> None:
        """oneDNN's kernels serve every thread, so the loading thread can build them."""
        frames = self.spec.limits[Phase.VOCODER].max_units
        encoder = Shapes(self._warm_encoder, _SYMBOL_MULTIPLE, _CPU_WARM_SYMBOLS)
        warm_up(self._device, encoder, Shapes(self._warm_vocoder, FRAME_MULTIPLE, frames))

    def prepare_thread(self) -> None:
        if self._device.type == "cuda":
            chars, flowed, vocoded = (self.spec.limits[phase].max_units for phase in Phase)
            warm_up(
                self._device,
                Shapes(self._warm_encoder, _SYMBOL_MULTIPLE, _SYMBOLS_PER_CHAR * chars),
                Shapes(self._warm_flow, ROW_MULTIPLE, flowed),
                Shapes(self._warm_vocoder, FRAME_MULTIPLE, vocoded),
            )

    def _warm_encoder(self, symbols: int) -> None:
        lengths = [_SYMBOL_MULTIPLE] * (symbols // _SYMBOL_MULTIPLE)
        packing = Packing.with_gaps(lengths, 0, Staging(self._device), _SYMBOL_MULTIPLE, 1)
        self.encoder(packing.stage(map(np.zeros, lengths)), packing)

    def _warm_flow(self, frames: int) -> None:
        latents = torch.zeros(frames, self.encoder.channels, device=self._device)
        self.flow([Window(0, frames, frames)], [latents], None)

    def _warm_vocoder(self, frames: int) -> None:
        latents = torch.zeros(frames, self.encoder.channels, device=self._device)
        self.vocoder([Window(0, frames, frames)], [latents], None)

    def condition(self, batch: Sequence[tuple[PiperStream, Segment]]) -> None:
        streams = [stream for stream, _ in batch]
        phonemes = [self.to_phoneme_ids(segment) for _, segment in batch]
        lengths, staging = [len(symbols.ids) for symbols in phonemes], Staging(self._device)
        with inference(self._device):
            packing = Packing.with_gaps(lengths, self.durations.reach, staging, _SYMBOL_MULTIPLE)
            ids = packing.stage(symbols.ids for symbols in phonemes)
            keys = staging.add(np.array([s.noise_key(_DURATION_NOISE) for s in streams]))
            positions = packing.stage(map(np.arange, lengths))
            hidden, mean, log_deviation = self.encoder(ids, packing)
            jitter = _noise(packing.spread(keys()), positions(), 2) * self.config.inference.noise_w
            [durations] = Download(
                [self.durations(hidden, jitter, self._embed(streams), packing)]
            ).wait()
            frames = [
                self._whole_frames(durations[span.start : span.stop], stream.speed)
                for stream, span in zip(streams, packing.spans, strict=True)
            ]
            rows = [*map(np.repeat, packing.spans, frames)]
            priors = self._sample_priors(streams, rows, mean, log_deviation)
        words = [*map(self._time_words, streams, (s for _, s in batch), phonemes, frames)]
        for stream, prior, timed in zip(streams, priors, words, strict=True):
            stream.latents = prior
            stream.begin_segment(timed, len(prior))

    def _whole_frames(self, durations: Array, speed: float) -> Array:
        check_finite(durations)
        exact = durations * self.config.inference.length_scale
        return frames_at_speed(exact, speed, lambda x: np.ceil(x).clip(1, _MAX_SYMBOL_FRAMES))

    def _sample_priors(
        self, streams: list[PiperStream], rows: list[Array], mean: Tensor, log_deviation: Tensor
    ) -> list[Tensor]:
        """`rows` has, for each frame of each stream, the row of its phoneme."""
        lengths = [*map(len, rows)]
        each_key = np.repeat([stream.noise_key(_PRIOR_NOISE) for stream in streams], lengths)
        arrays = np.concatenate(rows), each_key, np.concatenate([*map(np.arange, lengths)])
        index, keys, positions = upload(arrays, self._device)
        deviation = log_deviation.exp() * self.config.inference.noise_scale
        prior = mean.index_select(0, index)
        block = _CPU_NOISE_FRAMES if prior.is_cpu else len(prior)
        for part, at, key, position in zip(
            *(torch.split(x, block) for x in (prior, index, keys, positions)), strict=True
        ):
            part.addcmul_(_noise(key, position, part.shape[1]), deviation.index_select(0, at))
        priors = separate(torch.split(prior, lengths))
        check_finite(prior.sum())  # which also waits for the device
        return priors

    def _time_words(
        self, stream: PiperStream, segment: Segment, symbols: PhonemeIds, frames: Array
    ) -> list[WordTime]:
        edges = np.concatenate([[0], frames.cumsum()]) + stream.frames_spoken
        at_s = (edges * self.spec.frame_s).tolist()
        return [
            time_word(word, at_s[span.start], at_s[span.stop])
            for word, span in zip(segment.words, symbols.spans, strict=True)
        ]

    def generate(self, batch: Sequence[tuple[PiperStream, int]]) -> None:
        streams, windows = [stream for stream, _ in batch], []
        for stream, frames in batch:
            stop = stream.vocoded + stream.to_vocode + frames + self.vocoder.context
            total = len(stream.latents)
            is_near_end = stop + self.flow.lookahead >= total
            windows.append(Window(stream.generated, total if is_near_end else stop, total))
        with inference(self._device):
            flowed = self.flow(windows, [s.latents for s in streams], self._embed(streams))
            check_finite(torch.cat(flowed).sum())
            targets = [
                stream.latents[window.start : window.start + len(z)]
                for stream, window, z in zip(streams, windows, flowed, strict=True)
            ]
            torch._foreach_copy_(targets, flowed)  # one operation: every stream changes, or none
            if self._device.type == "cuda":
                torch.cuda.current_stream(self._device).synchronize()
        for stream, window in zip(streams, windows, strict=True):
            stream.generated = window.stop

    def vocode(self, batch: Sequence[tuple[PiperStream, int]]) -> list[AudioChunk]:
        windows = [Window(s.vocoded, s.vocoded + frames, len(s.latents)) for s, frames in batch]
        streams = [stream for stream, _ in batch]
        with inference(self._device):
            pieces = self.vocoder(windows, [s.latents for s in streams], self._embed(streams))
            samples = to_samples(pieces)
        return [
            AudioChunk(piece, self.sample_rate, stream.speak(frames))
            for (stream, frames), piece in zip(batch, samples, strict=True)
        ]

    def _embed(self, streams: list[PiperStream]) -> Tensor | None:
        speakers = [stream.speaker for stream in streams if stream.speaker is not None]
        return torch.stack(speakers) if speakers else None


def _noise(keys: Tensor, positions: Tensor, channels: int) -> Tensor:
    """Give `[rows, channels]`, from each row's key and its position in its segment."""
    counters = positions[:, None] * channels + torch.arange(channels, device=keys.device)
    return normal(keys[:, None], counters)

"""XTTS's weights, and its three phases. A frame is the hidden state that a code was drawn from."""

from collections.abc import Sequence

import torch
from torch import Tensor

from workbench.models.autoregressive.passage import Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner, batch_limits
from workbench.models.contract import Placement, SpeechOptions
from workbench.models.decoder.backend import DecoderSequence
from workbench.models.decoder.sampling import draw_noise, to_ranks, to_settings
from workbench.models.families.xtts import released
from workbench.models.families.xtts.cleaning import Cleaner
from workbench.models.families.xtts.conditioning import ConditioningEncoder
from workbench.models.families.xtts.config import (
    FRAME_SAMPLES,
    SAMPLE_RATE,
    SPEAKER_SIZE,
    VOICE_ROWS,
    XttsConfig,
)
from workbench.models.families.xtts.footprint import CONTEXT_FRAMES, MAX_CHUNK_FRAMES
from workbench.models.families.xtts.heads import Heads
from workbench.models.families.xtts.speaker import SpeakerEncoder
from workbench.models.families.xtts.stream import XttsStream, XttsVoice
from workbench.models.families.xtts.tokenizer import TextTokenizer
from workbench.models.families.xtts.vocoder import SLOWEST, LatentResampler, read_vocoder
from workbench.models.families.xtts.weights import Float32Dummy, read_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.devices import check_finite, inference
from workbench.scheduler.work import Phase

_PLACEHOLDER_CODE = 1  # the reference code fills the prompt with it, so it counts as a repeat
_VOCODER, _SPEAKER = "hifigan_decoder.waveform_decoder.", "hifigan_decoder.speaker_encoder."


class XttsRunner(AutoregressiveRunner[XttsStream]):
    def __init__(
        self, name: str, config: XttsConfig, locate: Locate | None, placement: Placement
    ) -> None:
        args, shape = config.model_args, config.model_args.backbone()
        limits = batch_limits(placement, MAX_CHUNK_FRAMES, CONTEXT_FRAMES)
        super().__init__(
            name, placement, shape, SAMPLE_RATE, FRAME_SAMPLES, limits, is_dummy=not locate
        )
        self.config = config
        if locate:
            self.tokenizer = TextTokenizer(locate("vocab.json"))
            checkpoint = read_checkpoint(locate("model.pth"), shape, self.device)
        else:
            self.tokenizer = TextTokenizer(
                None, args.gpt_number_text_tokens or released.TEXT_TOKENS
            )
            checkpoint = Float32Dummy(self.device)
        with inference(self.device):
            on_cpu = checkpoint.on_cpu()  # only baking uses the encoders
            self.to_speaker = SpeakerEncoder(WeightReader(on_cpu, _SPEAKER, torch.float32))
            self.to_latents = ConditioningEncoder(WeightReader(on_cpu, "", torch.float32), config)
            read = WeightReader(checkpoint, _VOCODER, torch.float32)
            self.vocoder = read_vocoder(read, shape.hidden, self.dtype)
            read = WeightReader(checkpoint, "gpt.", self.dtype)
            self._heads = Heads(read, args, self.tokenizer.size)
            self.load_backend(read.under("gpt"), self._heads.frame, args.max_tokens)
            checkpoint.finish()

    def open(self, voice: XttsVoice, cleaner: Cleaner, options: SpeechOptions) -> XttsStream:
        resampler = LatentResampler(options.speed or 1, self.vocoder.context)
        return XttsStream(self, self.config, self.tokenizer, resampler, voice, cleaner, options)

    def weights(self) -> dict[Phase, object]:
        stages = (
            (self.to_speaker, self.to_latents),
            (self._heads, self.backend.weights),
            self.vocoder,
        )
        return dict(zip(Phase, stages, strict=True))

    def dummy_stream(self) -> XttsStream:
        hidden = self.config.model_args.gpt_n_model_channels
        latents = torch.zeros(VOICE_ROWS, hidden, dtype=self.dtype, device=self.device)
        voice = XttsVoice("en", latents, torch.zeros(SPEAKER_SIZE, device=self.device))
        costliest = SpeechOptions(top_k=0, seed=0, speed=SLOWEST)
        stream = self.open(voice, Cleaner("en"), costliest)
        stream.may_stop = False
        return stream

    def prompt(self, stream: XttsStream, passage: Passage) -> Tensor:
        tokens = [self.tokenizer.start, *passage.tokens, self.tokenizer.stop]
        return self._heads.prompt(stream.voice.latents, tokens)

    def step(
        self, streams: list[XttsStream], sequences: list[DecoderSequence], x: Tensor
    ) -> list[StepOutput]:
        """A passage's `state` is its codes so far. The step that stops has a frame too."""
        args = self.config.model_args
        size, samplings = args.gpt_num_audio_tokens, [stream.sampling for stream in streams]
        pasts = [stream.passages[0].state or [] for stream in streams]
        penalties = torch.ones(len(streams), size)
        for row, (past, sampling) in enumerate(zip(pasts, samplings, strict=True)):
            seen = [_PLACEHOLDER_CODE, args.gpt_start_audio_token, *past]
            penalties[row, seen] = sampling.repetition_penalty
        latents, codes, rows, sums = self.backend.step(
            sequences,
            x,
            to_settings(samplings, size),
            to_ranks(samplings, size, len(streams)),
            penalties,
            torch.tensor([[stream.may_stop] for stream in streams]),
            torch.stack([draw_noise([stream.seed, stream.frames], size) for stream in streams]),
            torch.tensor([len(past) + 1 for past in pasts]),
        )
        check_finite(sums)
        return [  # cloned, since a view would keep the whole batch's latents alive
            StepOutput(latent.clone(), row, [*past, code], code == args.gpt_stop_audio_token)
            for latent, row, past, code in zip(latents, rows, pasts, codes.tolist(), strict=True)
        ]

    def decode(self, batch: Sequence[tuple[XttsStream, int]]) -> tuple[list[Tensor], list[None]]:
        windows, latents = [], []
        for stream, count in batch:
            frames, done = stream.passages[0].frames, stream.passages[0].vocoded
            window, rows = stream.resampler.window(frames, done, done + count)
            windows.append(window)
            latents.append(rows)
        speakers = torch.stack([stream.voice.speaker for stream, _ in batch])
        return self.vocoder(windows, latents, speakers), [None] * len(batch)

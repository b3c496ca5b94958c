"""One Qwen3-TTS model's weights, and its three phases."""

from collections.abc import Sequence

import torch
from torch import Tensor

from workbench.models.autoregressive.passage import MAX_PASSAGE_LENGTH, Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner, batch_limits
from workbench.models.contract import Placement, SpeechOptions
from workbench.models.decoder.backend import DecoderSequence
from workbench.models.decoder.graphs import max_batch_rows
from workbench.models.decoder.sampling import draw_noise, to_ranks, to_settings
from workbench.models.families.qwen3_tts.codec import MAX_CHUNK_FRAMES, Codec, CodecState
from workbench.models.families.qwen3_tts.config import QwenConfig
from workbench.models.families.qwen3_tts.footprint import MAX_TOKENS
from workbench.models.families.qwen3_tts.mimi import MimiEncoder
from workbench.models.families.qwen3_tts.prompt import PromptPrefix, QwenVoice, build_prompt
from workbench.models.families.qwen3_tts.speaker import SpeakerEncoder
from workbench.models.families.qwen3_tts.stream import QwenStream
from workbench.models.families.qwen3_tts.talker import Talker
from workbench.models.families.qwen3_tts.tokenizer import (
    TextTokenizer,
)
from workbench.models.loading.checkpoint import open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.devices import check_finite, inference
from workbench.scheduler.work import Phase
from workbench.text.segments import TextRules

_LEAST_FRAMES = 2


class QwenRunner(AutoregressiveRunner[QwenStream]):
    def __init__(
        self, name: str, configs: QwenConfig, locate: Locate | None, placement: Placement
    ) -> None:
        config, talker = configs.model, configs.model.talker_config
        rate, frame = configs.codec.output_sample_rate, configs.codec.decoder_config.frame_samples
        shape, limits = talker.backbone(), batch_limits(placement, MAX_CHUNK_FRAMES)
        super().__init__(name, placement, shape, rate, frame, limits, is_dummy=not locate)
        self.configs, self.tokenizer, dtype = configs, TextTokenizer(config, locate), self.dtype
        main, speech = (
            open_checkpoint(locate, self.device, stem)
            for stem in ("model", "speech_tokenizer/model")
        )
        with inference(self.device):
            rows = max_batch_rows(placement.sequences, placement.buckets)
            self.talker = Talker(WeightReader(main, "talker.", dtype), talker, rows)
            self.codec = Codec(
                WeightReader(speech, "decoder.", dtype), configs.codec.decoder_config
            )
            self._encoders: tuple[object, ...] = ()
            if config.tts_model_type == "base":  # only baking uses these, so they stay on the CPU
                read = WeightReader(main.on_cpu(), "speaker_encoder.", torch.float32)
                self.to_speaker = SpeakerEncoder(read, config.speaker_encoder_config)
                read = WeightReader(speech.on_cpu(), "encoder.", torch.float32)
                self.to_codes = MimiEncoder(read, configs.codec.encoder_config)
                self._encoders = (self.to_speaker, self.to_codes)
            else:  # every variant ships the codec's encoder, but only cloning uses it
                speech.skip(["encoder."])
            speech.finish()
            read = WeightReader(main, "talker.model.", dtype)
            self.load_backend(read, self.talker.frame, MAX_TOKENS)
            main.finish()

    def open(self, rules: TextRules, prefix: PromptPrefix, options: SpeechOptions) -> QwenStream:
        return QwenStream(self, self.configs, self.tokenizer, rules, prefix, options)

    def weights(self) -> dict[Phase, object]:
        stages = self._encoders, (self.talker, self.backend.weights), self.codec
        return dict(zip(Phase, stages, strict=True))

    def dummy_stream(self) -> QwenStream:
        prefix = PromptPrefix(QwenVoice(""), self.tokenizer.role(), None)
        costliest = SpeechOptions(top_k=0, seed=0)
        stream = self.open(TextRules("en", MAX_PASSAGE_LENGTH, by_word=True), prefix, costliest)
        stream.is_whole = True
        return stream

    def prompt(self, stream: QwenStream, passage: Passage) -> Tensor:
        config, is_whole = self.configs.model, stream.is_whole
        return build_prompt(self.talker, config, stream.prefix, passage.tokens, is_whole=is_whole)

    def step(
        self, streams: list[QwenStream], sequences: list[DecoderSequence], x: Tensor
    ) -> list[StepOutput]:
        """Add each frame's text token here, since it may have come after the last step."""
        if later := [n for n, stream in enumerate(streams) if stream.passages[0].steps]:
            tokens = [streams[n].next_token(streams[n].passages[0]) for n in later]
            x[later] += self.talker.embed_text(tokens)
        codes, rows, sums = self.backend.step(sequences, x, *self._head_inputs(streams))
        check_finite(sums)
        end = self.talker.config.codec_eos_token_id
        return [
            StepOutput(None, is_last=True) if frame[0] == end else StepOutput(frame, row)
            for frame, row in zip(codes.tolist(), rows, strict=True)
        ]

    def _head_inputs(self, streams: list[QwenStream]) -> tuple[Tensor, ...]:
        """Give the arguments of `Talker.frame` that follow the hidden states."""
        config = self.talker.config
        size, groups = (
            max(config.vocab_size, config.code_predictor_config.vocab_size),
            self.talker.groups,
        )
        samplings = [sampling for stream in streams for sampling in stream.samplings]
        penalties, may_end = torch.ones(len(streams), config.vocab_size), []
        for row, stream in enumerate(streams):
            seen = [frame[0] for frame in stream.passages[0].frames]
            penalties[row, seen] = stream.samplings[0].repetition_penalty
            may_end.append([len(seen) >= _LEAST_FRAMES and not self.is_dummy])
        return (
            to_settings(samplings, size).view(len(streams), 2, -1),
            to_ranks(samplings, size, len(streams)),
            penalties,
            torch.tensor(may_end),
            torch.stack([draw_noise([s.seed, s.frames], groups, size) for s in streams]),
        )

    def decode(
        self, batch: Sequence[tuple[QwenStream, int]]
    ) -> tuple[list[Tensor], list[CodecState]]:
        codes, states = [], []
        for stream, count in batch:
            passage, reference = stream.passages[0], stream.prefix.voice.reference
            codes.append(torch.tensor(passage.next_frames(count)))
            states.append(
                passage.vocoder or self.codec.open(reference.primer if reference else None)
            )
        return self.codec(codes, states)

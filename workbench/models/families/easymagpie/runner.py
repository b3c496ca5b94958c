"""One EasyMagpie model's weights, and its three phases."""

from collections.abc import Sequence

import torch
from torch import Tensor

from workbench.models.autoregressive.passage import MAX_PASSAGE_LENGTH, Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner, batch_limits
from workbench.models.contract import Placement, SpeechOptions
from workbench.models.decoder.backend import DecoderSequence
from workbench.models.decoder.graphs import max_batch_rows
from workbench.models.decoder.hybrid import HybridBackbone, HybridBackend
from workbench.models.decoder.sampling import draw_noise, to_ranks, to_settings
from workbench.models.families.easymagpie.codec import Codec
from workbench.models.families.easymagpie.config import CODEC_FOLDER, MagpieConfig
from workbench.models.families.easymagpie.footprint import MAX_CHUNK_FRAMES
from workbench.models.families.easymagpie.heads import Heads, StepTokens
from workbench.models.families.easymagpie.stream import MagpieStream
from workbench.models.families.easymagpie.tokenizer import TextTokenizer
from workbench.models.layers.causal import Tails
from workbench.models.loading.checkpoint import open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.runtime.devices import check_finite, inference
from workbench.scheduler.work import Phase
from workbench.text.segments import TextRules

_DUMMY_SPEAKER_ROWS = 64


class MagpieRunner(AutoregressiveRunner[MagpieStream]):
    def __init__(
        self, name: str, configs: MagpieConfig, locate: Locate | None, placement: Placement
    ) -> None:
        config, rate, frame = configs.model, configs.codec.output_sample_rate, configs.step_samples
        limits = batch_limits(placement, MAX_CHUNK_FRAMES)
        super().__init__(
            name, placement, config.attention, rate, frame, limits, is_dummy=not locate
        )
        self.configs, self.spec.first_frames = configs, 1
        path = locate("tokenizer.json") if locate else None
        self.tokenizer = TextTokenizer(path, config.text_vocab_size)
        main, speech = (
            open_checkpoint(locate, self.device, stem)
            for stem in ("model", f"{CODEC_FOLDER}/model")
        )
        with inference(self.device):
            # The codec stays in float32, since NVIDIA reports that 16 bits are audible.
            read = WeightReader(speech, "audio_decoder.", torch.float32)
            self.codec = Codec(read, configs.codec, self.device)
            speech.finish()
            rows = max_batch_rows(placement.sequences, placement.buckets)
            self.heads = Heads(main, self.dtype, config, rows, not self.is_dummy)
            backbone = HybridBackbone(WeightReader(main, "decoder.", self.dtype), config)
            self.backend = HybridBackend(backbone, self.heads.frame, placement)
            main.skip(["decoder.embeddings.weight"])  # a placeholder, in NVIDIA's folders
            main.finish()

    def open(self, rules: TextRules, speaker: Tensor, options: SpeechOptions) -> MagpieStream:
        return MagpieStream(self, self.configs.model, self.tokenizer, rules, speaker, options)

    def weights(self) -> dict[Phase, object]:
        return {Phase.GENERATION: (self.heads, self.backend.weights), Phase.VOCODER: self.codec}

    def dummy_stream(self) -> MagpieStream:
        speaker = self.heads.task.new_ones(_DUMMY_SPEAKER_ROWS, self.configs.model.hidden_size)
        rules = TextRules("en", MAX_PASSAGE_LENGTH, by_word=True)
        return self.open(rules, speaker, SpeechOptions(top_k=0, seed=0))

    def prompt(self, stream: MagpieStream, passage: Passage) -> Tensor:
        positions = [StepTokens([token]) for token in stream.context]
        positions += [stream.tokens_at(passage, n) for n in range(self.configs.model.lead + 1)]
        return torch.cat([self.heads.task, stream.speaker, self.heads.embed(positions)])

    def step(
        self, streams: list[MagpieStream], sequences: list[DecoderSequence], x: Tensor
    ) -> list[StepOutput]:
        """Embed the input here and not after the last step, since its text may have come since."""
        config, given = self.configs.model, [stream.next_tokens() for stream in streams]
        size, samplings = config.audio_vocabulary, [stream.sampling for stream in streams]
        codes, phonemes, sums = self.backend.step(
            sequences,
            self.heads.embed(given),
            to_settings(samplings, size),
            to_ranks(samplings, size, len(streams)),
            torch.stack(
                [draw_noise([s.seed, s.steps], config.codes_per_step, size) for s in streams]
            ),
        )
        check_finite(sums)
        results = zip(streams, given, codes.tolist(), phonemes.tolist(), strict=True)
        return [
            stream.to_output(tokens, made, predicted) for stream, tokens, made, predicted in results
        ]

    def decode(self, batch: Sequence[tuple[MagpieStream, int]]) -> tuple[list[Tensor], list[Tails]]:
        codes, tails = [], []
        for stream, count in batch:
            passage = stream.passages[0]
            frames = passage.next_frames(count)
            codes.append(torch.tensor([row for frame in frames for row in frame]))
            tails.append(passage.vocoder or ())
        return self.codec(codes, tails)

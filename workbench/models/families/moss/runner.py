"""MOSS-TTS's stream and runner."""

import numpy as np

from workbench.models.autoregressive.passage import MAX_WORD_CHARS, Passage, StepOutput
from workbench.models.autoregressive.runner import AutoregressiveRunner
from workbench.models.autoregressive.stream import AutoregressiveStream
from workbench.models.decoder.prompt import Prompt
from workbench.models.decoder.runner import AnyDecoderRunner, Row
from workbench.models.decoder.sampling import (
    Sampling,
)
from workbench.models.families.moss.codec import Codec
from workbench.models.families.moss.config import CODEC_FOLDER, LANGUAGES, SAMPLE_RATE, MossConfig
from workbench.models.families.moss.delay import Codes, DelayState
from workbench.models.families.moss.footprint import (
    OWN_REFERENCE_FRAMES,
    estimate,
    max_reference_frames,
    max_tokens,
)
from workbench.models.families.moss.heads import Heads
from workbench.models.families.moss.prompt import PromptBuilder
from workbench.models.loading.checkpoint import Checkpoint, open_checkpoint
from workbench.models.loading.hub import Locate
from workbench.models.loading.tokenizer import qwen_encoder
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.options import SpeechOptions
from workbench.models.runtime.transfers import Array
from workbench.text.segments import TextRules

_CODES, _SLOT_TEMPERATURE = Sampling(temperature=1.7, top_k=25, top_p=0.8), 1.5


class MossStream(AutoregressiveStream[MossConfig, PromptBuilder]):
    """Each passage has its own prompt, with the same reference audio."""

    target_length = 200  # nothing is spoken until a passage is closed

    def __init__(
        self,
        runner: AnyDecoderRunner,
        reference: Codes | None,
        language: str,
        options: SpeechOptions,
    ) -> None:
        rules = TextRules(
            language or "en",
            MAX_WORD_CHARS,
            spells_out=False,
            by_word=True,
            also_reads=tuple(LANGUAGES),
        )
        super().__init__(runner, rules, options)
        self._reference, self._language = reference, LANGUAGES.get(language)
        self._opening: list[list[int]] = []  # the request's first frames
        self._books = self.runner.config.model.n_vq
        self.delay_steps = self._books - 1
        frames = OWN_REFERENCE_FRAMES if reference is None else len(reference)
        self.max_kv_tokens = max_tokens(runner.config, frames)
        sampling = _CODES.overridden(options)
        slot_sampling = Sampling(_SLOT_TEMPERATURE if sampling.temperature else 0)
        self._settings = np.stack([slot_sampling.settings(), sampling.settings()])

    def _reference_frames(self, passage: Passage) -> int:
        if self._reference is not None:
            return len(self._reference)
        return min(self.frames - len(passage.frames), OWN_REFERENCE_FRAMES)

    def reference(self, passage: Passage) -> Codes:
        """Give the voice's codes, or else the request's opening, to keep one made-up speaker."""
        if self._reference is not None:
            return self._reference
        frames = self._opening[: self._reference_frames(passage)]
        return np.array(frames, np.int64).reshape(-1, self._books)

    def accept(self, output: StepOutput) -> None:
        if output.frame is not None and len(self._opening) < OWN_REFERENCE_FRAMES:
            self._opening.append(output.frame)
        super().accept(output)

    def tokenize(self, passage: Passage) -> None:
        if passage.is_closed:
            passage.tokens = self.runner.tokenizer.request(passage.text, self._language)
            self.text_tokens += len(self.runner.tokenizer.encode(passage.text))

    def prompt_rows(self, passage: Passage) -> int:
        return self.runner.tokenizer.count_rows(self._reference_frames(passage), passage.tokens)

    def prompt(self, passage: Passage) -> Prompt:
        ids = self.runner.tokenizer.ids(self.reference(passage), passage.tokens)
        return Prompt(ids, shared_rows=len(ids) - len(passage.tokens))

    def _delay(self, passage: Passage) -> DelayState:
        pad = self.runner.config.model.audio_pad_code
        return passage.state or DelayState.start(self.reference(passage), pad)

    def next_ids(self, passage: Passage) -> list[int]:
        return [passage.state.slot, *passage.state.recent[-1].tolist()]

    def head_inputs(self, passage: Passage) -> Row:
        delay = self._delay(passage)
        open_slots = [delay.length is None, delay.steps > 0 and not self.runner.is_dummy]
        seen = np.packbits(delay.seen, 1, bitorder="little")
        return self._settings, self.step_key, seen, open_slots, delay.speaking

    def step_output(self, passage: Passage, ids: Array) -> StepOutput:
        is_ending = ids[0] == self.runner.config.model.audio_assistant_delay_slot_token_id
        delay = self._delay(passage).after(int(ids[0]), ids[1:], is_ending)
        return StepOutput(delay.frame, delay, delay.is_over)


class MossRunner(AutoregressiveRunner[MossConfig, PromptBuilder, MossStream]):
    estimate, stream_type = staticmethod(estimate), MossStream

    def load(self, locate: Locate | None) -> list[Checkpoint]:
        config, self.sample_rate = self.config.model, SAMPLE_RATE
        encode = qwen_encoder(locate, config.language_config.vocab_size)
        self.tokenizer, main = PromptBuilder(config, encode), open_checkpoint(locate, self.device)
        codec = open_checkpoint(locate, self.device, f"{CODEC_FOLDER}/model")
        heads = Heads(main, config, self.dtype)
        self.load_codec(Codec(codec, self.config.codec, config.n_vq, self.dtype))
        read = WeightReader(main, "language_model.", self.dtype)
        longest = max_tokens(self.config, max_reference_frames(self.config))
        self.load_backend(read, config.backbone(), heads, longest)
        return [codec, main]

    def dummy_stream(self) -> MossStream:
        return MossStream(self, None, "", SpeechOptions(top_k=0, seed=0))

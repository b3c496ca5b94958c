"""A language model on the shared decoder. To the scheduler it is one more model, with no audio."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

from tokenizers import Tokenizer

from workbench.audio.chunk import AudioChunk
from workbench.errors import WorkbenchError
from workbench.models.contract import Loadable, Placement, Stream, Usage, choose_seed
from workbench.models.decoder.backend import DecoderSequence
from workbench.models.decoder.prompt import Prompt, id_rows
from workbench.models.decoder.runner import AnyDecoderRunner, DecoderRunner, Row
from workbench.models.decoder.sampling import (
    Sampling,
    SamplingDefaults,
    to_bits,
    with_tokens,
)
from workbench.models.kernels.noise import make_key
from workbench.models.llm.chat import ChatTemplate
from workbench.models.llm.config import LanguageModelConfig
from workbench.models.llm.detokenizer import Detokenizer
from workbench.models.llm.heads import Heads
from workbench.models.loading.checkpoint import Checkpoint, open_checkpoint
from workbench.models.loading.configs import parse_config
from workbench.models.loading.hub import Locate
from workbench.models.loading.hub_errors import MissingFileError
from workbench.models.loading.model_files import FileList, ModelFiles
from workbench.models.loading.weight_reader import WeightReader
from workbench.models.options import SpeechOptions
from workbench.scheduler.work import Phase
from workbench.text.segments import Segment

_FILES = FileList(
    settings=("config.json", "tokenizer.json"),
    weights=("model.safetensors",),
    optional=("generation_config.json", "tokenizer_config.json", "chat_template.jinja"),
)


class LanguageModelStream(Stream):
    runner: AnyDecoderRunner

    def __init__(
        self,
        runner: AnyDecoderRunner,
        prompt: list[int],
        max_tokens: int,
        sampling: Sampling,
        seed: int,
        text: Detokenizer,
    ) -> None:
        self.runner, self.prompt, self.max_tokens = runner, prompt, max_tokens
        self.settings, self.seed, self.text = sampling.settings(), seed, text
        self.seen = with_tokens(0, set(prompt)) if sampling.repetition_penalty != 1 else 0
        self.tokens: list[int] = []
        self.sequence: DecoderSequence | None = None  # set by its first prefill
        self.is_done = False

    @property
    def usage(self) -> Usage:
        return Usage(len(self.prompt), len(self.tokens))

    @property
    def to_prefill(self) -> int:
        if self.is_done:
            return 0
        return self.sequence.to_prefill if self.sequence else max(1, len(self.prompt) - 1)

    @property
    def to_generate(self) -> int:
        return 0 if self.is_done or self.to_prefill else self.max_tokens - len(self.tokens)

    @property
    def to_vocode(self) -> int:
        return 0

    @property
    def kv_tokens(self) -> int:
        return self.sequence.length if self.sequence else 0

    @property
    def kv_needed(self) -> int:
        return 0 if self.is_done else self.kv_most

    @property
    def kv_most(self) -> int:
        return self.runner.backend.reservation(len(self.prompt) + self.max_tokens)

    @property
    def held_bytes(self) -> int:
        return self.kv_tokens * self.runner.backend.token_bytes

    def close(self) -> None:
        if self.sequence:
            self.runner.backend.release(self.sequence)
        self.sequence, self.is_done = None, True


class LanguageModelRunner(DecoderRunner[LanguageModelConfig, Tokenizer, LanguageModelStream]):
    speaks = False

    def __init__(self, name: str, locate: Locate, placement: Placement) -> None:
        config, defaults = _read_config(locate), _read_defaults(locate)
        self.sampling, self.chat = defaults.sampling(), ChatTemplate(locate)
        ends = defaults.eos_token_id if defaults.eos_token_id is not None else config.eos_token_id
        self._ends = set(ends) if isinstance(ends, list) else {ends}
        self._vocabulary, self.context = config.vocab_size, config.context
        super().__init__(name, config, locate, placement, config.estimate(placement))

    def weights(self) -> dict[Phase, object]:
        return {Phase.GENERATION: (self.backend.heads, self.backend.weights)}

    def dummy_stream(self) -> LanguageModelStream:
        rows = min(self.spec.limits[Phase.CONDITIONING].max_units_each + 1, self.context // 2)
        costliest = SpeechOptions(temperature=1, top_k=0, repetition_penalty=1.1, seed=0)
        return self.open([0] * rows, costliest, 2, ())

    def load(self, locate: Locate | None) -> list[Checkpoint]:
        config, checkpoint = self.config, open_checkpoint(locate, self.device)
        self.sample_rate, self.tokenizer = 1000, self.chat.tokenizer  # the rate is nominal
        is_gpt2, size = config.model_type == "gpt2", (config.vocab_size, config.hidden_size)
        prefix = "model."
        if is_gpt2:
            prefix = "" if "wte.weight" in checkpoint else "transformer."
        read = WeightReader(checkpoint, prefix, self.dtype)
        table = weight = read.table("wte" if is_gpt2 else "embed_tokens", *size)
        is_tied = is_gpt2 if config.tie_word_embeddings is None else config.tie_word_embeddings
        if not is_tied:
            weight = checkpoint.take("lm_head.weight", *size, dtype=None)
        # Older exports also keep a copy of tied weights, masks and frequencies.
        unused = ("h.{}.attn.bias", "h.{}.attn.masked_bias", "layers.{}.self_attn.rotary_emb")
        layers = range(config.num_hidden_layers)
        checkpoint.skip(["lm_head.weight", *(prefix + s.format(n) for s in unused for n in layers)])
        self.load_backend(read, config.backbone(), Heads(table, weight, self.dtype), self.context)
        return [checkpoint]

    def open(
        self, prompt: list[int], options: SpeechOptions, max_tokens: int, stops: Sequence[str]
    ) -> LanguageModelStream:
        check_prompt_length(len(prompt), self.context)
        if max(prompt) >= self._vocabulary:  # on a GPU, looking it up would end every request
            raise WorkbenchError(
                f"The tokenizer gave the token {max(prompt):,}, and the model has only "
                f"{self._vocabulary:,}. Use the tokenizer that came with the weights."
            )
        max_tokens = min(max_tokens, self.context - len(prompt))
        sampling, text = self.sampling.overridden(options), Detokenizer(self.tokenizer, stops)
        return LanguageModelStream(
            self, prompt, max_tokens, sampling, choose_seed(options.seed), text
        )

    def prefill(self, batch: Sequence[tuple[LanguageModelStream, int]]) -> None:
        work = [(s.sequence or DecoderSequence(Prompt(id_rows(1, s.prompt))), n) for s, n in batch]
        self.prefill_sequences(work)
        for (stream, _), (sequence, _) in zip(batch, work, strict=True):
            stream.sequence = sequence

    def sequence_of(self, stream: LanguageModelStream) -> DecoderSequence:
        assert stream.sequence
        return stream.sequence

    def step_inputs(self, stream: LanguageModelStream) -> Row:
        key = make_key(stream.seed, len(stream.tokens))
        seen = to_bits(stream.seen, self._vocabulary)
        return (stream.tokens or stream.prompt)[-1:], stream.settings, key, seen

    def example_head_inputs(self) -> Row:
        return self.step_inputs(self.dummy_stream())[1:]

    def generate(self, batch: Sequence[tuple[LanguageModelStream, int]]) -> None:
        streams = [stream for stream, _ in batch]
        sequences = [*map(self.sequence_of, streams)]
        new_tokens = [int(token) for [token] in self.run_step(streams)]
        try:
            pieces = [
                "" if token in self._ends else stream.text.decode(token)
                for stream, token in zip(streams, new_tokens, strict=True)
            ]
        except Exception:  # decoding has state, which the retry must not see
            for stream in streams:
                stream.text.rewind(stream.tokens)
            raise
        for stream, sequence, token, piece in zip(
            streams, sequences, new_tokens, pieces, strict=True
        ):
            sequence.length += 1
            stream.tokens.append(token)
            stream.seen = with_tokens(stream.seen, [token])
            has_ended = token in self._ends or stream.text.add(piece)
            stream.is_cut_short = not has_ended and len(stream.tokens) == stream.max_tokens
            if has_ended or stream.is_cut_short:
                stream.text.finish()
                stream.close()

    def condition(self, batch: Sequence[tuple[LanguageModelStream, Segment]]) -> None:
        raise AssertionError("a language model is given no segments")

    def vocode(self, batch: Sequence[tuple[LanguageModelStream, int]]) -> list[AudioChunk]:
        raise AssertionError("a language model makes no audio")


def check_prompt_length(tokens: int, context: int) -> None:
    if not 0 < tokens < context:
        raise WorkbenchError(
            f"The conversation has {tokens:,} tokens, and the model's limit is "
            f"{context - 1:,}. Shorten the history."
        )


def _read_config(locate: Locate) -> LanguageModelConfig:
    return parse_config(LanguageModelConfig, locate("config.json"))


def _read_defaults(locate: Locate) -> SamplingDefaults:
    with suppress(MissingFileError):
        path = locate("generation_config.json")
        with suppress(WorkbenchError):  # the model can answer without them
            return parse_config(SamplingDefaults, path)
    return SamplingDefaults()


def _check_files(locate: Locate) -> object:
    return _read_config(locate), _read_defaults(locate), ChatTemplate(locate)


def loadable(source: str, placement: Placement) -> Loadable[LanguageModelRunner]:
    files = ModelFiles(source, _FILES)
    download = cache(partial(files.download, _check_files))
    return Loadable(
        source,
        placement,
        lambda where: _read_config(files.locate).estimate(where),
        lambda where: LanguageModelRunner(source, download(), where),
        download=download,
    )

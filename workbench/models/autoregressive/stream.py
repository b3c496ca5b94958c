"""The base class of an autoregressive family's `Stream`."""

from abc import abstractmethod
from typing import Any, Generic

from numpy.typing import ArrayLike

from workbench.models.autoregressive.passage import (
    Passage,
    StepOutput,
)
from workbench.models.autoregressive.passage_stream import PassageStream
from workbench.models.contract import choose_seed
from workbench.models.decoder.prompt import Prompt
from workbench.models.decoder.runner import (
    AnyDecoderRunner,
    ConfigT,
    DecoderRunner,
    Row,
    TokenizerT,
)
from workbench.models.kernels.noise import make_key
from workbench.models.layers.state_pool import Primer
from workbench.models.options import SpeechOptions
from workbench.text.segments import TextRules


class AutoregressiveStream(PassageStream, Generic[ConfigT, TokenizerT]):
    """A family also writes `tokenize` and `prompt_rows`, and may change what its base class has."""

    runner: DecoderRunner[ConfigT, TokenizerT, Any]
    primer: Primer | None = None  # the state from which a codec starts each passage

    def __init__(self, runner: AnyDecoderRunner, rules: TextRules, options: SpeechOptions) -> None:
        super().__init__(runner, rules, options, runner.is_dummy)
        self.seed = choose_seed(options.seed)

    # The next four must change nothing. The runner stores results once a whole batch has succeeded.

    @abstractmethod
    def prompt(self, passage: Passage) -> Prompt: ...

    @abstractmethod
    def next_ids(self, passage: Passage) -> ArrayLike:
        """Give the input of a step after the first, as a row of ids."""

    @abstractmethod
    def head_inputs(self, passage: Passage) -> Row:
        """Give its row of each of the heads' inputs, in shapes that never change.

        They are int64, float32, uint8 or bool. The passage may be an empty one.
        """

    @abstractmethod
    def step_output(self, passage: Passage, *results: Any, **named: Any) -> StepOutput:
        """Read its row of each of the heads' results, which are numpy arrays."""

    @property
    def step_key(self) -> int:
        """The key of its next step's noise."""
        return make_key(self.seed, self.steps)

    def state_bytes(self, passage: Passage) -> int:
        return self.runner.codec.slot_bytes if self.runner.codec and passage.vocoder else 0

    def _reservation(self, tokens: int) -> int:
        return self.runner.backend.reservation(tokens)

    def _release_sequence(self, passage: Passage) -> None:
        if passage.sequence:
            self.runner.backend.release(passage.sequence)
        super()._release_sequence(passage)

    def _release(self, passage: Passage) -> None:
        if passage.vocoder and self.runner.codec:
            self.runner.codec.release(passage.vocoder)
        super()._release(passage)

"""What the page may send. This protocol is private to the page, and may change with it."""

from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat, TypeAdapter

from workbench.defaults import TARGET_S
from workbench.lab.crowd import MAX_SIMULATED_LISTENERS
from workbench.server.parsing import parse_json
from workbench.simulation.cards import CARDS
from workbench.simulation.estimates import Outlook
from workbench.ui.backend.page_model import PageModel, UploadedFile
from workbench.ui.backend.voice_messages import UploadedClip, VoiceMessage

_LAST_EPOCH_S = 2**33
_Epoch = Annotated[float, Field(ge=0, le=_LAST_EPOCH_S)]  # seconds since 1970


class ChatContext(PageModel):
    """The conversation before a question."""

    system: str | None = None
    history: list[dict[str, str]] = Field(default_factory=list)


class StartSpeech(PageModel):
    """Start an utterance in place of the last. Without `text`, `AddText` messages follow.

    With `chat`, the text is a question, and the language model's answer is spoken.
    """

    type: Literal["speak"]
    utterance: Annotated[int, Field(ge=0, lt=2**32)]  # labels every reply, audio included
    model: str
    voice: str | UploadedClip
    speed: float | None = None
    instructions: str | None = None
    family_options: dict[str, bool | int | float | str] = Field(default_factory=dict)
    chat: ChatContext | None = None
    text: str | None = None
    num_chars: Annotated[int, Field(ge=0, lt=2**32)] = 0  # that are known to follow as `AddText`
    normalize: bool = True
    pronunciations: Annotated[str, Field(max_length=100_000)] = ""  # as in a dictionary file
    rush: bool = False  # the whole crowd starts its requests just before this one


class AddText(PageModel):
    type: Literal["text"]
    text: str
    last: bool = False


class Played(PageModel):
    """How much of an utterance the browser has played."""

    type: Literal["played"]
    utterance: int
    played_s: Annotated[FiniteFloat, Field(ge=0)]


class Identify(PageModel):
    """The browser's secret, which identifies the voices that it has saved."""

    type: Literal["identify"]
    token: Annotated[str, Field(min_length=32, max_length=128)]


class StopSpeech(PageModel):
    type: Literal["stop"]


class SetCrowd(PageModel):
    type: Literal["crowd"]
    size: Annotated[int, Field(ge=0, le=MAX_SIMULATED_LISTENERS)]


class Simulate(PageModel):
    """Start a simulation for this page, in place of its last."""

    type: Literal["simulate"]
    serial: Annotated[int, Field(ge=0, lt=2**32)] = 0  # its frames and its end repeat this
    model: str
    card: str
    outlook: Outlook = "middle"
    listeners: Annotated[int, Field(ge=0, le=MAX_SIMULATED_LISTENERS)] = 0
    experiment: str | None = None
    setup: Literal[0, 1] = 0  # of the experiment


class StopSimulating(PageModel):
    type: Literal["simulate stop"]


class StartSizing(PageModel):
    """The arguments of `workbench.size`, which checks their ranges."""

    type: Literal["size"]
    model: str
    gpu: Annotated[list[str], Field(max_length=len(CARDS))]
    listeners: Annotated[int, Field(lt=2**63, gt=-(2**63))]
    target_s: FiniteFloat = TARGET_S
    speech_share: FiniteFloat = 1.0
    price: Annotated[list[FiniteFloat], Field(max_length=len(CARDS))] | None = None


class CancelSizing(PageModel):
    type: Literal["size cancel"]


class SetPolicy(PageModel):
    type: Literal["policy"]
    name: str


class OpenFile(UploadedFile):
    """The server decodes it, so that the page and the command line read files alike."""

    type: Literal["file"]


class SetBudget(PageModel):
    type: Literal["budget"]
    bytes: int | None  # None gives back the budget that the server started with


class PlanMemory(PageModel):
    """The Memory tab's fields. An empty one means the default, whatever the profile says."""

    type: Literal["plan"]
    serial: int = 0  # the reply repeats it
    source: str | UploadedFile  # a model, or a profile
    is_new_profile: bool = False  # if so, its settings replace these and return as `fields`
    memory: str
    device: Literal["auto", "cpu", "cuda"]
    mem_fraction_static: float | None = None
    streams: Annotated[int, Field(ge=1, le=10**6)] | None = None


class ExportProfile(PageModel):
    type: Literal["export"]
    model: str
    voice: str


class LabServer(PageModel):
    url: str
    model: str | None = None
    api_key: str | None = None


class LabStart(PageModel):
    type: Literal["lab start"]
    task: Literal["bench", "capacity", "compare"]
    model: str
    load: dict[str, Any] = Field(default_factory=dict)  # the arguments of a `Load`
    prompts: UploadedFile | None = None
    contenders: list[str] = Field(default_factory=list)
    server: LabServer | None = None
    target_s: float = TARGET_S
    tune: bool = False


class LabCancel(PageModel):
    type: Literal["lab cancel"]


class LabListen(PageModel):
    type: Literal["lab listen"]


class LabOpen(UploadedFile):
    """A part of a file, since a run can be larger than one message."""

    type: Literal["lab open"]
    first: bool = True
    last: bool = True


class LabExport(PageModel):
    type: Literal["lab export"]
    suffix: Literal[".wbrun", ".html", ".csv", ".trace.json", ".yaml"]


class LabRecall(PageModel):
    """Asks for a result that the server has kept, by the secret that came with it."""

    type: Literal["lab recall"]
    key: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class Question(PageModel):
    """Its one reply is an "answer" with the same `number`, unless it is cancelled first."""

    number: Annotated[int, Field(ge=0, lt=2**53)]


class CancelQuestion(PageModel):
    type: Literal["question cancel"]
    number: int


class AboutRequest(Question):
    """The request is a `row` of the History tab, or the lane with that `serial`."""

    type: Literal["explain", "what if"]
    row: str | None = None
    serial: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    simulation: int | None = None  # the page's own, if the lane is in that


class AboutTime(Question):
    """It is about the `last_s` seconds, or the time from `since` to `until`, or all time."""

    last_s: Annotated[float, Field(gt=0, le=_LAST_EPOCH_S / 100)] | None = None
    since: _Epoch | None = None
    until: _Epoch | None = None


class HistoryOverview(AboutTime):
    type: Literal["history overview"]


class FindRequests(AboutTime):
    type: Literal["history find"]
    id: Annotated[str, Field(max_length=1000)] | None = None
    tag: Annotated[str, Field(max_length=1000)] | None = None
    worst: bool = False


class ListOwnRequests(Question):
    type: Literal["history own"]


class OpenHistory(AboutTime):
    type: Literal["history open"]
    row: str | None = None  # for the minute around that request


class SaveHistory(AboutTime):
    type: Literal["history save"]
    suffix: Literal[".wbrun", ".html", ".csv", ".trace.json"]


OwnersQuestion = HistoryOverview | FindRequests | OpenHistory | SaveHistory
QuestionMessage = AboutRequest | ListOwnRequests | OwnersQuestion
LabMessage = LabStart | LabCancel | LabListen | LabOpen | LabExport | LabRecall
PageMessage = (
    StartSpeech
    | AddText
    | Played
    | Identify
    | StopSpeech
    | SetCrowd
    | SetPolicy
    | Simulate
    | StopSimulating
    | StartSizing
    | CancelSizing
    | OpenFile
    | VoiceMessage
    | SetBudget
    | PlanMemory
    | ExportProfile
    | LabMessage
    | QuestionMessage
    | CancelQuestion
)
_adapter: TypeAdapter[PageMessage] = TypeAdapter(
    Annotated[PageMessage, Field(discriminator="type")]
)


def parse(raw: str | bytes) -> PageMessage:
    return parse_json(_adapter, raw, "message")

"""What the page may send. This protocol is private to the page, and may change with it."""

from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, TypeAdapter

from workbench.defaults import TARGET_S
from workbench.lab.crowd import MAX_LISTENERS
from workbench.server.wire import parse_json

MAX_CLIP_BYTES = 12_000_000  # as base64, it must fit in one WebSocket message of 16 MiB


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Chat(_Message):
    """What comes before a question."""

    system: str | None = None
    history: list[dict[str, str]] = []


class Speak(_Message):
    """Start an utterance in place of the last. Without `text`, `Text` messages follow.

    With `chat`, the text is a question, and the language model's answer is spoken.
    """

    type: Literal["speak"]
    utterance: Annotated[int, Field(ge=0, lt=2**32)]  # labels every reply, audio included
    model: str
    voice: str
    speed: float | None = None
    instructions: str | None = None
    refine: bool | None = None
    chat: Chat | None = None
    text: str | None = None
    normalize: bool = True
    pronunciations: Annotated[str, Field(max_length=100_000)] = ""  # as in a dictionary file
    rush: bool = False  # the whole crowd asks first


class Text(_Message):
    type: Literal["text"]
    text: str
    last: bool = False


class Identify(_Message):
    """The browser's secret, which opens the voices that it saved on a public server."""

    type: Literal["identify"]
    token: Annotated[str, Field(min_length=32, max_length=128)]


class Stop(_Message):
    type: Literal["stop"]


class SetCrowd(_Message):
    type: Literal["crowd"]
    size: Annotated[int, Field(ge=0, le=MAX_LISTENERS)]


class SetPolicy(_Message):
    type: Literal["policy"]
    name: str


class Upload(_Message):
    name: Annotated[str, Field(max_length=300)]
    data: Base64Bytes


class OpenFile(Upload):
    """The server decodes it, so that the page and the command line read files alike."""

    type: Literal["file"]


class Recording(Upload):
    transcript: str = ""


class SaveVoice(_Message):
    type: Literal["save"]
    model: str
    name: str
    source: str | Recording  # a recipe, or a clip to clone
    description: str = ""
    overwrite: bool = False


class RestoreVoice(_Message):
    """Bring back the voice that a save replaced."""

    type: Literal["restore"]
    model: str
    name: str


class ListVoices(_Message):
    type: Literal["voices"]
    model: str


class SetBudget(_Message):
    type: Literal["budget"]
    bytes: int | None  # None gives back the budget that the server started with


class Plan(_Message):
    """The Memory tab's fields. An empty one means the default, whatever the profile says."""

    type: Literal["plan"]
    serial: int = 0  # the reply repeats it
    source: str | Upload  # a model, or a profile
    is_new_profile: bool = False  # so its own settings replace these, and come back as `fields`
    memory: str
    device: Literal["auto", "cpu", "cuda"]
    mem_fraction_static: float | None = None
    streams: Annotated[int, Field(ge=1, le=10**6)] | None = None


class ExportProfile(_Message):
    type: Literal["export"]
    model: str
    voice: str


class Server(_Message):
    url: str
    model: str | None = None
    api_key: str | None = None


class LabStart(_Message):
    type: Literal["lab start"]
    task: Literal["bench", "capacity", "compare"]
    model: str
    load: dict[str, Any] = {}  # the arguments of a `Load`
    prompts: Upload | None = None
    contenders: list[str] = []
    server: Server | None = None
    target_s: float = TARGET_S
    tune: bool = False


class LabCancel(_Message):
    type: Literal["lab cancel"]


class LabListen(_Message):
    type: Literal["lab listen"]


class LabOpen(Upload):
    """A part of a file, since one message holds less than a run can come to."""

    type: Literal["lab open"]
    first: bool = True
    last: bool = True


class LabExport(_Message):
    type: Literal["lab export"]
    suffix: Literal[".wbrun", ".html", ".csv", ".trace.json", ".yaml"]


LabMessage = LabStart | LabCancel | LabListen | LabOpen | LabExport
Message = (
    Speak
    | Text
    | Identify
    | Stop
    | SetCrowd
    | SetPolicy
    | OpenFile
    | SaveVoice
    | RestoreVoice
    | ListVoices
    | SetBudget
    | Plan
    | ExportProfile
    | LabMessage
)
_adapter: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


def parse(raw: str | bytes) -> Message:
    return parse_json(_adapter, raw, "message")

"""What the page may send about voices and downloads."""

from typing import Annotated, Literal

from pydantic import Field

from workbench.audio.clips import Clip
from workbench.ui.backend.page_model import PageModel, UploadedFile

MAX_CLIP_BYTES = 12_000_000  # as base64, it must fit in one WebSocket message of 16 MiB
BAKE_CHARS = 1000  # what baking a voice costs a visitor


class UploadedClip(UploadedFile):
    transcript: str = ""

    def as_clip(self) -> Clip:
        return Clip(self.name, self.data, self.transcript)


class SaveVoice(PageModel):
    type: Literal["save"]
    model: str
    name: str
    source: str | UploadedClip  # a recipe, or a clip to clone
    description: str = ""
    overwrite: bool = False


class EditVoice(PageModel):
    """What is left out stays as it is."""

    type: Literal["edit"]
    model: str
    name: str
    new_name: str | None = None
    description: str | None = None
    source: str | None = None  # a recipe


class RemoveVoice(PageModel):
    """Remove a saved voice, or with `forever`, delete one that is already removed."""

    type: Literal["remove"]
    model: str
    name: str
    forever: bool = False


class RestoreVoice(PageModel):
    """Bring back the voice that was replaced or removed."""

    type: Literal["restore"]
    model: str
    name: str


class ListVoices(PageModel):
    type: Literal["voices"]
    model: str


class ListAllVoices(PageModel):
    type: Literal["all voices"]


class CheckClip(PageModel):
    type: Literal["check clip"]
    serial: Annotated[int, Field(ge=0, lt=2**53)]  # the reply repeats it
    model: str
    clip: UploadedClip


class WatchDownloads(PageModel):
    """From now on, the page is told of its downloads, and is asked before a large one."""

    type: Literal["watch downloads"]


class AnswerDownload(PageModel):
    """Agree to a download, refuse it, or stop one that is running."""

    type: Literal["answer download"]
    repo: str
    is_wanted: bool


VoiceChange = SaveVoice | EditVoice | RemoveVoice | RestoreVoice
VoiceRequest = VoiceChange | ListVoices | ListAllVoices | CheckClip
DownloadMessage = WatchDownloads | AnswerDownload
VoiceMessage = VoiceRequest | DownloadMessage

"""What the page may send about voices."""

from typing import Literal

from workbench.ui.backend.page_model import PageModel, UploadedFile

MAX_CLIP_BYTES = 12_000_000  # as base64, it must fit in one WebSocket message of 16 MiB


class UploadedClip(UploadedFile):
    transcript: str = ""


class SaveVoice(PageModel):
    type: Literal["save"]
    model: str
    name: str
    source: str | UploadedClip  # a recipe, or a clip to clone
    description: str = ""
    overwrite: bool = False


class RestoreVoice(PageModel):
    """Bring back the voice that a save replaced."""

    type: Literal["restore"]
    model: str
    name: str


class ListVoices(PageModel):
    type: Literal["voices"]
    model: str


VoiceMessage = ListVoices | SaveVoice | RestoreVoice

"""The options that only ChatTTS has."""

from pydantic import Field

from workbench.models.contract import SpeechOptions


class ChatTtsOptions(SpeechOptions):
    refine: bool = Field(
        default=False,
        title="Add pauses and fillers first",
        description="Let ChatTTS add pauses and fillers to the text first.",
    )

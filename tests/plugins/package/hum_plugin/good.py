from pydantic import Field

from hum_plugin.toy import Toy
from workbench.plugins import Choice, SpeechOptions


class HumOptions(SpeechOptions):
    seed_offset: int = Field(default=0, ge=0, description="Added to the seed.")


class Hum(Toy):
    """Hums the text."""

    options_type = HumOptions
    licence = "MIT"

    def open(self, voice, options, placement):
        stream = super().open(voice, options, placement)
        stream.seed += options.seed_offset
        return stream


def newest_first(state):
    return Choice("the newest goes first", state.ready[-1])

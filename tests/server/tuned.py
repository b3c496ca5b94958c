"""A family with an option of each type, which notes what it is given."""

from contextlib import contextmanager

from pydantic import Field

import workbench
from tests import toy
from workbench.models.catalog import CATALOG
from workbench.plugins import SpeechOptions


class TunedOptions(SpeechOptions):
    breaths: bool = Field(default=True, title="Take <b>breaths</b>", description="Between words.")
    takes: int = Field(default=1, ge=1)
    pitch: float | None = None
    mood: str = "calm"


DEFAULTS = {"breaths": True, "takes": 1, "pitch": None, "mood": "calm"}


@contextmanager
def registered():
    """Registers it as `tuned`, and gives the list of the options of its requests."""
    seen = []

    class Tuned(toy.Toy):
        options_type = TunedOptions

        def open(self, voice, options, placement):
            seen.append(options.model_dump(include=DEFAULTS.keys()))
            return super().open(voice, options, placement)

    workbench.register_model("tuned", Tuned)
    try:
        yield seen
    finally:
        del CATALOG["tuned"]

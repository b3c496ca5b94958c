"""OpenAI's names for models and voices, which some clients cannot be told to change."""

import re

from workbench.engine.engine import Engine
from workbench.text.segments import primary_language

MODEL_ALIASES = ("tts-1", "tts-1-hd", "gpt-4o-mini-tts")
VOICE_ALIASES = "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse".split()
_DEFAULT_VOICE = "default"  # as clients of vLLM-Omni and SGLang-Omni send it
_DATE = re.compile(r"-(\d{4}-\d\d-\d\d|\d{4})$")


def is_model_alias(name: str) -> bool:
    return _DATE.sub("", name) in MODEL_ALIASES


def is_voice_alias(name: str) -> bool:
    return name in VOICE_ALIASES or name.lower() == _DEFAULT_VOICE


class VoiceAliases:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._namesakes: dict[str, dict[str, str]] = {}  # by model: `alloy` to `af_alloy`

    def resolve(self, model: str, name: str | None) -> str | None:
        """For one of OpenAI's names: a saved voice, else one like `af_alloy`, else the default."""
        if not (name and is_voice_alias(name)) or self._engine.bank.baker(model).folder.find(name):
            return name
        has_own_default = self._engine.settings.voice and model == self._engine.model
        if has_own_default or name not in VOICE_ALIASES:
            return None
        if (found := self._engine.bank.baker(model).model).takes_any_name:
            return name
        if model not in self._namesakes:
            languages = {voice.name: primary_language(voice.language) for voice in found.voices()}
            same_language = [
                n for n in languages if languages[n] == languages.get(found.default_voice)
            ]
            self._namesakes[model] = {
                each.rpartition("_")[2]: each for each in reversed(same_language)
            }
        return self._namesakes[model].get(name)

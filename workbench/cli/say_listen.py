"""`workbench say --listen`: Whisper's doubts about a text's audio."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING

from workbench.cli.options import EngineOptions
from workbench.defaults import SIMULATED
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench import AudioChunk, Speech


class Listening:
    """Make it before the engine, so that a refusal comes first and the budget counts Whisper."""

    def __init__(self, model: str, chosen: EngineOptions) -> None:
        _check_is_speech(chosen.load_format == "dummy", (chosen.device or "").startswith(SIMULATED))
        from workbench.lab.transcription import Whisper

        self._model, self._whisper = model, Whisper(model)

    def watch(
        self, speech: "Speech", chunks: Iterable["AudioChunk"], pronunciations: Mapping[str, str]
    ) -> Iterator["AudioChunk"]:
        from workbench.lab.sentence_check import SentenceCheck

        _check_is_speech(speech.is_noise, bool(speech.simulated))  # a profile can choose these too
        self._check = SentenceCheck(self._whisper, speech.language, pronunciations)
        return self._check.watch(chunks)

    def as_json(self) -> dict[str, object]:
        doubts = [*map(asdict, self._check.doubts)]
        return {"model": self._model, "sentences": self._check.sentences, "doubts": doubts}

    def as_text(self) -> str:
        doubts, count = self._check.doubts, self._check.sentences
        noun = "sentence" if count == 1 else "sentences"
        lines = [f"Whisper doubts {len(doubts) or 'none'} of {count:,} {noun}."]
        for doubt in doubts:
            minutes, seconds = divmod(int(doubt.start_s), 60)
            time = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
            lines.append(f"{time}  typed: {doubt.text}")
            lines.append(f"{'':{len(time)}}  heard: {doubt.heard or '(nothing)'}")
        return "\n".join(lines)


def _check_is_speech(is_noise: bool, is_simulated: bool) -> None:
    if is_noise or is_simulated:
        cause = "A simulated device makes silence" if is_simulated else "Dummy weights make noise"
        raise WorkbenchError(f"{cause}, so there are no words to check. Leave out --listen.")

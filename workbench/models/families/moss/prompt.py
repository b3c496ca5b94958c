"""MOSS-TTS's prompt template, as rows of ids."""

from collections.abc import Callable

import numpy as np

from workbench.models.families.moss.config import ModelConfig
from workbench.models.families.moss.delay import Codes, delayed

_OPENING = "user\n<user_inst>\n- Reference(s):\n"
_UNUSED = ("Instruction", "Tokens", "Quality", "Sound Event", "Ambient Sound")
TEMPLATE_ROWS = 224  # at most, since a token is at least a byte


class PromptBuilder:
    def __init__(self, config: ModelConfig, encode: Callable[[str], list[int]]) -> None:
        self._config, self.encode = config, encode
        self._alone, self._cloning = (
            [config.im_start_token_id, *encode(_OPENING + reference)]
            for reference in ("None", "[S1]:\n")
        )

    def request(self, text: str, language: str | None) -> list[int]:
        """Give the tokens after the reference. The last, which opens the audio, is forced."""
        config, fields = self._config, dict.fromkeys(_UNUSED) | {"Language": language, "Text": text}
        form = "".join(f"\n- {name}:\n{value}" for name, value in fields.items())
        return [
            *self.encode(f"{form}\n</user_inst>"),
            config.im_end_token_id,
            *self.encode("\n"),
            config.im_start_token_id,
            *self.encode("assistant\n"),
            config.audio_start_token_id,
        ]

    def count_rows(self, reference_frames: int, request: list[int]) -> int:
        if not reference_frames:
            return len(self._alone) + len(request)
        return len(self._cloning) + reference_frames + self._config.n_vq + 1 + len(request)

    def ids(self, reference: Codes, request: list[int]) -> Codes:
        config = self._config
        if not len(reference):
            return self._text_rows(self._alone + request)
        codes = delayed(reference, config.audio_pad_code)
        return np.vstack(
            [
                self._text_rows([*self._cloning, config.audio_start_token_id]),
                np.insert(codes, 0, config.audio_user_slot_token_id, axis=1),
                self._text_rows([config.audio_end_token_id, *request]),
            ]
        )

    def _text_rows(self, tokens: list[int]) -> Codes:
        rows = np.full((len(tokens), 1 + self._config.n_vq), self._config.audio_pad_code)
        rows[:, 0] = tokens
        return rows

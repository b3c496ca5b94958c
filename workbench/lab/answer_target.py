"""An engine's language model as a target. Each token is scored as the time to speak it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import numpy as np

from workbench.audio.chunk import AudioChunk
from workbench.engine.aio import asking
from workbench.lab.load import RequestSpec
from workbench.lab.targets import AudioResponse, EngineTarget
from workbench.models.llm.config import TOKEN_S

ANSWER_TOKENS = 16
_RATE = 1000
_TOKEN = AudioChunk(np.zeros(round(TOKEN_S * _RATE), np.float32), _RATE)


class AnswerTarget(EngineTarget):
    is_noise, is_silent = False, True

    @asynccontextmanager
    async def open(self, spec: RequestSpec, planned_s: float) -> AsyncIterator[AudioResponse]:
        await self._wait_for_host(self.model)
        question = f"Write a long story that begins: {spec.text}"
        options = {"model": self.model, "max_tokens": ANSWER_TOKENS, "seed": spec.seed}
        async with asking(self.engine, question, **options) as answer:
            yield AudioResponse((_TOKEN async for _ in answer), answer.serial, id=answer.id)

    def _dummy_caveat(self) -> str:
        return ""

"""The reference side of `benchmarks.qwen`. It answers each JSON line of input with another."""

import json
import sys
import time
from typing import Any

import torch
from qwen_tts.core import Qwen3TTSTokenizerV2Config, Qwen3TTSTokenizerV2Model
from qwen_tts.core.models import Qwen3TTSConfig, Qwen3TTSForConditionalGeneration

_TEMPLATE_TOKENS = 8  # that qwen-tts's chat template puts around the text


class Reference:
    def __init__(
        self, model: dict[str, Any], codec: dict[str, Any], dtype: str, device: str
    ) -> None:
        self._device = device
        config, kind = Qwen3TTSConfig(**model), getattr(torch, dtype)
        self._model = Qwen3TTSForConditionalGeneration(config).eval().to(kind)
        self._codec = Qwen3TTSTokenizerV2Model(Qwen3TTSTokenizerV2Config(**codec)).eval().to(kind)
        self._model.to(device)
        self._codec.to(device)
        talker = self._model.talker
        talker.codec_head.weight.data[config.talker_config.codec_eos_token_id] = 0  # never drawn
        self._stamps: list[float] = []
        talker.register_forward_hook(lambda *_: self._stamps.append(self._now_s()))

    def _now_s(self) -> float:
        if self._device != "cpu":  # a call returns before the GPU has run it
            torch.cuda.synchronize(self._device)
        return time.perf_counter()

    @torch.inference_mode()
    def serve(self, batches: list[int], tokens: int, frames: int, vocodes: bool) -> list[object]:
        """When each request's frames were made, and the time for it all."""
        start_s, times = time.perf_counter(), []
        for size in batches:
            self._stamps.clear()
            ids = torch.randint(100_000, (size, 1, tokens + _TEMPLATE_TOKENS), device=self._device)
            codes, _ = self._model.generate(
                list(ids),
                languages=["Auto"] * size,
                speakers=["ryan"] * size,
                non_streaming_mode=True,
                max_new_tokens=frames + 1,
            )
            if vocodes:
                self._codec.decode(torch.stack(codes))
            made = [stamp - start_s for stamp in self._stamps[1:]]  # the first pass is the prefill
            times += [made[: len(each)] for each in codes]
        return [times, self._now_s() - start_s]


if __name__ == "__main__":
    reference = Reference(*json.loads(input()))
    print([], flush=True)
    for line in sys.stdin:
        print(json.dumps(reference.serve(*json.loads(line))), flush=True)

"""A trial of int8 vocoders, on oneDNN's kernels. The engine does not offer them.

To be worth offering they must be faster, and pass the listening check as float32 does.
"""

import json
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from unittest.mock import patch

import torch
import typer
from torch import Tensor

import workbench
from benchmarks.harness import Figures
from benchmarks.kokoro_files import kokoro_voices
from benchmarks.listening import Listener, spectral_distance_db
from workbench.lab.hardware import describe_machine
from workbench.lab.prompts import PROMPTS
from workbench.models.families.kokoro.weights import Weights
from workbench.models.kernels import conv

HAS_VNNI = bool(torch.cpu._is_vnni_supported())
_ZERO = 128


class Int8Conv(conv.TorchConv):
    """Weights have a scale for each output channel, and each input has one of its own."""

    def __init__(self, weight: Tensor, bias: Tensor, dilation: int = 1) -> None:
        super().__init__(weight, bias, dilation)
        most = 127 if HAS_VNNI else 63  # without it, sums of two products saturate at 16 bits
        self._scales = weight.abs().amax((1, 2)).clamp(min=1e-12) / most
        whole = (weight / self._scales[:, None, None]).round().to(torch.int8).unsqueeze(2)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._geometry = [1, 1], [0, self.reach], [1, dilation], 1
        self._packed = torch.ops.onednn.qconv_prepack(
            whole, self._scales, 1.0, _ZERO, *self._geometry, [1, weight.shape[1], 1, 1024]
        )

    def _convolve(self, x: Tensor) -> Tensor:
        low, high = x.aminmax()
        scale = max(-float(low), float(high), 1e-12) / 127
        whole = torch.quantize_per_tensor(x, scale, _ZERO, torch.quint8).int_repr()
        weights = self._packed, self._scales, self._zeros, self._bias
        output: tuple[object, ...] = 1.0, 0, torch.float32, "none", [], ""
        image = torch.ops.onednn.qconv_pointwise(
            conv._as_image(whole), scale, _ZERO, *weights, *self._geometry, *output
        )
        return conv._as_rows(image)


def _in_residual_blocks(usual: Callable[..., conv.Conv]) -> Callable[..., conv.Conv]:
    def make(weights: Weights, name: str, *more: object, **named: object) -> conv.Conv:
        with ExitStack() as stack:
            if "/generator/" in name:
                stack.enter_context(
                    patch("workbench.models.families.kokoro.weights.make_conv", Int8Conv)
                )
            return usual(weights, name, *more, **named)

    return make


def _load(model: str, is_int8: bool) -> "workbench.Engine":
    with ExitStack() as stack:
        if is_int8:
            stack.enter_context(patch("workbench.models.layers.hifigan.make_conv", Int8Conv))
            stack.enter_context(patch.object(Weights, "conv", _in_residual_blocks(Weights.conv)))
        voices = kokoro_voices() if model == "kokoro" else None
        return workbench.Engine(
            model, device="cpu", dtype="float32", voices_dir=voices, threaded=False
        )


def _speed_ratio(engines: dict[str, "workbench.Engine"], texts: Sequence[str]) -> float:
    """The median of pairs, because one stall of the machine is enough to turn a sum around."""
    ratios, order = [], list(engines)
    for text in [*texts, *texts]:
        spent_s = {}
        for name in order:
            start_s = time.perf_counter()
            _speak(engines[name], text)
            spent_s[name] = time.perf_counter() - start_s
        ratios.append(spent_s["float32"] / spent_s["int8"])
        order.reverse()
    return statistics.median(ratios)


def _speak(engine: "workbench.Engine", text: str) -> "workbench.AudioChunk":
    return engine.speak(text, seed=0, realtime=False).result()


def trial(model: str, count: int, listen: Listener) -> Figures:
    texts = PROMPTS[:count]
    engines = {name: _load(model, name == "int8") for name in ("float32", "int8")}
    # Before the timing, float32 bakes the voice and oneDNN builds its kernels for each shape.
    clips = {name: [_speak(engine, text) for text in texts] for name, engine in engines.items()}
    pairs = zip(*clips.values(), strict=True)
    distances = [spectral_distance_db(a.samples, b.samples) for a, b in pairs]
    return {
        "speed_ratio": _speed_ratio(engines, texts),
        "distance_mean_db": statistics.mean(distances),
        "words": sum(len(text.split()) for text in texts),
        **{f"{name}_word_error_rate": listen(texts, own) for name, own in clips.items()},
    }


def main(prompts: int = 8) -> None:
    listen = Listener()
    results = {model: trial(model, prompts, listen) for model in ("piper", "kokoro")}
    print(json.dumps({"machine": describe_machine(), "has_vnni": HAS_VNNI, **results}, indent=2))


if __name__ == "__main__":
    typer.run(main)

"""What the trials at load make of wrong, broken and missing kernels."""

import runpy
import sys
from dataclasses import replace

import pytest
import torch

from tests.models.qwen3_tts import tiny
from tests.standin.fused import StandInKernels
from workbench.models.decoder.backbone import Backbone
from workbench.models.decoder.layers import DecoderLayer
from workbench.models.decoder.sampling import Sampler
from workbench.models.families.qwen3_tts.config import TalkerConfig
from workbench.models.kernels import selection
from workbench.models.kernels.linear import to_linear
from workbench.models.kernels.norm import Norm
from workbench.models.kernels.snake import Snake

pytestmark = pytest.mark.standin
RIGHT = StandInKernels()


def choose_for_every_part(dtype):
    """Give whether a backbone of one layer, a sampler and an activation are fused."""
    generator, device = torch.Generator().manual_seed(0), torch.device("cuda")

    def normal(*shape):
        return (torch.randn(shape, generator=generator) / shape[-1] ** 0.5).to(device, dtype)

    def linear(out, size):
        return to_linear((normal(out, size), normal(out)))

    def norm(*shape):
        return Norm(1 + normal(*shape), None, 1e-6)

    talker = TalkerConfig.model_validate(tiny.configs("0.6B-Base")[0]["talker_config"])
    shape = replace(talker.backbone(), layers=1, window=72)
    attention = linear(256, 32), norm(6, 32), linear(32, 128)
    layer = DecoderLayer(norm(32), *attention, norm(32), linear(128, 32), linear(32, 64))
    snake, x = Snake(1 + normal(8).float().abs()), normal(4, 8)
    with selection.reporting_fallbacks("Tiny"):
        chosen = [
            Backbone(shape, [layer], norm(32)).kernels,
            Sampler(2048, device)._kernels,
            selection.choose_kernels(device, lambda kernels: kernels.snake(x, snake)),
        ]
    return [kernels.is_fused for kernels in chosen]


def plant(monkeypatch, method, function):
    kernels = StandInKernels()
    setattr(kernels, method, function)
    monkeypatch.setattr(selection, "load_fused", lambda: kernels)


def one_row_off(x, norm):
    out = RIGHT.norm(x, norm).clone()
    out[-1] *= 1.1
    return out


def no_residual(linear, x, residual, norm):
    return linear(x), RIGHT.add_norm(linear, x, residual, norm)[1]


def no_rope(heads, norm, _, *rest):
    return RIGHT.store(heads, norm, None, *rest)


def no_values_written(heads, norm, frequencies, rows, keys, values):
    return RIGHT.store(heads, norm, frequencies, rows, keys, values.clone())


def reads_unwritten_slots(queries, keys, values, rows, window):
    return RIGHT.attend(queries, keys, values, rows, window) + 0 * values.sum()


def no_top_p(logits, settings, *rest):
    settings = settings.clone()
    settings[:, 2].fill_(1)
    return RIGHT.sample(logits, settings, *rest)


WRONG = {
    "one row is off": ("norm", one_row_off),
    "another dtype": ("norm", lambda *given: RIGHT.norm(*given).float()),
    "no residual": ("add_norm", no_residual),
    "halves swapped": ("gated_silu", lambda x: RIGHT.gated_silu(x.roll(x.shape[1] // 2, 1))),
    "no wave": ("snake", lambda x, _: x),
    "no RoPE": ("store", no_rope),
    "no values written": ("store", no_values_written),
    "no window": ("attend", lambda *given: RIGHT.attend(*given[:4], None)),
    "only one block": ("attend", lambda *given: RIGHT.attend(*given[:4], 64)),
    "unwritten slots": ("attend", reads_unwritten_slots),
    "no top p": ("sample", no_top_p),
    "other noise": ("sample", lambda *given: RIGHT.sample(*given[:3], 0, given[4])),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_right_kernels_are_chosen_in_silence(caplog, dtype):
    assert choose_for_every_part(dtype) == [True] * 3
    assert not caplog.messages


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_kernel_is_named_and_only_its_part_stays_plain(monkeypatch, caplog, fault):
    method, function = WRONG[fault]
    plant(monkeypatch, method, function)
    part = {"sample": 1, "snake": 2}.get(method, 0)
    assert choose_for_every_part(torch.bfloat16) == [n != part for n in range(3)]
    (warning,) = caplog.messages
    assert warning.startswith("Tiny runs on torch's plain kernels")
    assert f"the fused kernel `{method}`" in warning


def test_a_kernel_that_raises_gives_its_reason(monkeypatch, caplog):
    def broken(*_):
        raise RuntimeError("Failed to find C compiler.\nSet CC.")

    plant(monkeypatch, "store", broken)
    assert choose_for_every_part(torch.float32) == [False, True, True]
    (warning,) = caplog.messages
    assert warning.endswith(": Failed to find C compiler.")


def test_a_full_device_is_not_blamed_on_the_kernels(monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError

    plant(monkeypatch, "norm", full)
    with pytest.raises(torch.OutOfMemoryError):
        choose_for_every_part(torch.float32)


def test_missing_triton_is_reported_once(monkeypatch, caplog):
    real = runpy.run_path(selection.__file__)["load_fused"]  # the stand-in has replaced it
    monkeypatch.setattr(selection, "load_fused", real)
    monkeypatch.setitem(sys.modules, "triton", None)
    assert choose_for_every_part(torch.float32) == [False] * 3
    (warning,) = caplog.messages
    assert warning.endswith("fused ones: Triton is not installed.")

import random

import pytest
import torch
import torch.nn.functional as F

from tests.helpers import snr_db
from workbench.models.kernels import (
    activations,
    attention,
    chain,
    conv,
    lstm,
    native,
    self_attention,
    winograd,
)
from workbench.models.runtime.tensors import kept_bytes
from workbench.planning.runtime import later_ram_bytes

SHAPES = [(32, 32, 3, 1), (64, 32, 5, 6), (32, 64, 7, 12), (128, 128, 11, 5), (192, 768, 3, 1)]
SHAPES += [(2048, 64, 1, 1), (48, 32, 1, 1), (1104, 96, 3, 1), (16, 32, 9, 2), (48, 64, 7, 1)]


@pytest.fixture(params=[*native.supported(), "oneDNN", "torch"])
def make(request):
    if request.param in ("oneDNN", "torch"):
        return conv.OneDnnConv if request.param == "oneDNN" else conv.TorchConv
    kernel = winograd.library(request.param)
    return lambda *layer: winograd.WinogradConv(kernel, *layer)


@pytest.mark.parametrize(("channels", "out", "taps", "dilation"), SHAPES)
@torch.inference_mode()
def test_each_kernel_equals_a_plain_convolution(make, channels, out, taps, dilation):
    torch.manual_seed(0)
    weight, bias = torch.randn(out, channels, taps) / channels**0.5, torch.randn(out)
    layer = make(weight, bias, dilation)
    for rows in (1, 7, 73, 1201):
        x, add, onto = torch.randn(rows, channels), *torch.randn(2, rows, out)
        signal = F.leaky_relu(x, 0.1).T.double()
        plain = F.conv1d(signal, weight.double(), bias.double(), 1, "same", dilation).T
        assert snr_db(plain + add + onto, layer(x, 0.1, add, onto.clone())) > 80
        assert snr_db(plain, layer(x, 0.1)) > 70
        assert snr_db(plain, layer(x, 0.2)) < 45


@pytest.fixture(params=native.supported())
def instructions(request):
    torch.manual_seed(0)
    with torch.inference_mode():
        yield request.param


def random_layer(kernel, channels, taps, dilation):
    """Give the kernel's layer, and the same in float64."""
    weight, bias = (
        torch.randn(channels, channels, taps) / (channels * taps) ** 0.5,
        torch.randn(channels),
    )

    def plain(x):
        return F.conv1d(x.T.double(), weight.double(), bias.double(), 1, "same", dilation).T

    return winograd.WinogradConv(kernel, weight, bias, dilation), plain


def surrounded(x, before, after):
    """Rows that a kernel must not read are NaN."""
    return F.pad(x, (0, 0, before, after), value=torch.nan)


@pytest.mark.parametrize("is_half", [False, True])
def test_a_rows_product_is_the_same_in_any_batch_and_on_any_threads(instructions, is_half):
    weight, x, before = torch.randn(96, 80, 1), torch.randn(61, 80), torch.get_num_threads()
    weight = weight.bfloat16().float() if is_half else weight
    layer = winograd.WinogradConv(winograd.library(instructions), weight, torch.zeros(96), 1)
    whole = layer(x)
    assert snr_db(x.double() @ weight[:, :, 0].T.double(), whole) > 120
    try:
        for rows in range(14):
            torch.set_num_threads(1 + rows % 3)
            assert torch.equal(layer(x[:rows]), whole[:rows])
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(("taps", "dilation"), [(3, 1), (7, 3), (11, 1), (11, 5)])
def test_a_fused_snake_reads_and_writes_only_its_rows(instructions, taps, dilation):
    layer, plain = random_layer(winograd.library(instructions), 32, taps, dilation)
    x, terms, (add, before) = torch.randn(900, 32), torch.randn(4, 32), torch.randn(2, 912, 32)
    u = x * terms[0] + terms[1]
    expected = plain(u + (terms[2] * u).sin().square() * terms[3]) + (add + before)[5:905]
    for start, stop in [(0, 900), (100, 101), (333, 800)]:
        first, last = max(0, start - layer.reach), min(900, stop + layer.reach)
        given, y = surrounded(x[first:last], 5 + first, 907 - last), before.clone()
        layer.after_snake(given, terms, range(5 + start, 5 + stop), range(5, 905), add, y, True)
        assert snr_db(expected[start:stop], y[5 + start : 5 + stop]) > 80
        y[5 + start : 5 + stop] = before[5 + start : 5 + stop]
        assert torch.equal(y, before)
    assert snr_db(expected, plain(u) + (add + before)[5:905]) < 30
    with pytest.raises(ValueError, match="rows that its tensors do not have"):
        layer.after_snake(x, terms, range(901), range(901), None, x.clone(), False)


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_equals_its_layers_on_each_member_alone(instructions, seed):
    rng, kernel = random.Random(seed), chain.library(instructions)
    blocks = [
        [
            [random_layer(kernel, 32, taps, rng.choice([1, 2, 5])) for _ in range(1 + seed % 2)]
            for _ in range(rng.randint(1, 4))
        ]
        for taps in (3, 7, 11)
    ]
    fast = chain.ResidualChain(kernel, [[[c for c, _ in s] for s in b] for b in blocks], 0.1)

    def plain(x, slope):
        total = 0
        for block in blocks:
            y = x
            for step in block:
                inner = y
                for _, layer in step:
                    inner = layer(F.leaky_relu(inner, slope))
                y = y + inner
            total = total + y
        return total

    short, long = torch.randn(rng.randint(1, 9), 32), torch.randn(rng.randint(2100, 2300), 32)
    x, end = torch.cat([surrounded(short, 3, 1), surrounded(long, 0, 2)]), 20 + len(long)
    members = [
        chain.Member(range(len(short)), range(len(short)), 3),
        chain.Member(range(90, end), range(20, end), len(short) - 16),
    ]
    y = fast(x, members, end)
    assert snr_db(plain(short, 0.1), y[: len(short)]) > 85
    assert snr_db(plain(long, 0.1)[70:], y[90:]) > 85
    assert snr_db(plain(short, 0.3), y[: len(short)]) < 45
    with pytest.raises(ValueError, match="rows that its tensors do not have"):
        fast(x[:-3], members, end)


@pytest.mark.parametrize(
    ("channels", "taps", "dilation", "suits"),
    [(128, 7, 12, True), (256, 3, 1, False), (32, 4, 1, False), (128, 7, 100, False)],
)
def test_a_chain_refuses_what_its_buffers_cannot_hold(
    instructions, channels, taps, dilation, suits
):
    layer, _ = random_layer(winograd.library(instructions), channels, taps, dilation)
    assert bool(chain.make_chain([[(layer,)]], 0.1)) == suits


def test_the_lstm_equals_torchs_on_each_member_alone(instructions):
    module, x = torch.nn.LSTM(48, 64, bidirectional=True), 3 * torch.randn(40, 48)
    spans = [range(1), range(3, 20), range(20, 38)]
    y = lstm.NativeLstm(lstm.library(instructions), module)(x, spans)
    for span in spans:
        assert snr_db(module(x[span])[0], y[span]) > 110
    assert snr_db(module(x)[0][spans[1]], y[spans[1]]) < 40
    assert not y[[1, 2, 38, 39]].any()


@pytest.mark.parametrize(("heads", "size", "offsets"), [(2, 96, 9), (3, 32, 0)])
def test_self_attention_equals_the_plain_one(monkeypatch, instructions, heads, size, offsets):
    library = self_attention.library(instructions)
    monkeypatch.setattr(self_attention, "library", lambda: library)
    qkv, nearby = torch.randn(100, 3 * heads * size), torch.randn(2, offsets, size)
    spans, qkv[2:4] = [range(2), range(4, 27), range(27, 100)], torch.nan
    y = self_attention.self_attend(qkv, spans, size, nearby if offsets else None)

    def plain(rows):
        q, k, v = rows.double().view(len(rows), 3, heads, size).permute(1, 2, 0, 3)
        at = torch.arange(len(rows))
        is_at = (at - at[:, None])[..., None] + offsets // 2 == torch.arange(offsets)
        keys, values = is_at.double() @ nearby.double()[:, None]
        shares = (q[:, :, None] * (k[:, None] + keys)).sum(3).softmax(2)
        return (shares[..., None] * (v[:, None] + values)).sum(2).transpose(0, 1).flatten(1)

    for span in spans:
        assert snr_db(plain(qkv[span]), y[span]) > 100
    assert snr_db(plain(qkv[4:40])[:23], y[4:27]) < 30
    assert not y[2:4].any()


def test_activations_equal_torchs_from_tiny_to_huge(monkeypatch, instructions):
    library = activations.library(instructions)
    assert library
    x = torch.randn(7, 64) * torch.tensor([0, 1e-6, 0.1, 1, 10, 1e3, 1e12])[:, None]
    signal, share = x.double().sigmoid().chunk(2, 1)
    for kernel in (library, None):
        monkeypatch.setattr(activations, "library", lambda kernel=kernel: kernel)
        gated, gelu = activations.gate(x.clone()), activations.tanh_gelu(x.clone())
        torch.testing.assert_close(gated, ((signal - 0.5) * share).float())
        torch.testing.assert_close(gelu, F.gelu(x.double(), approximate="tanh").float())
        torch.testing.assert_close(activations.elu(x), F.elu(x.double()).float())
        assert activations.elu(x * torch.nan).isnan().all()
        assert activations.gate(x * torch.nan).isnan().all()
        assert not torch.allclose(gelu, F.gelu(x), atol=1e-5)


@pytest.mark.parametrize("rows", [7, 23, 24, 39, 40, 1001])
def test_the_waveform_equals_a_convolution_to_one_channel(monkeypatch, instructions, rows):
    library = activations.library(instructions)
    monkeypatch.setattr(activations, "library", lambda: library)
    x, taps = torch.randn(rows, 32), torch.randn(7, 32) / 16
    found = activations.waveform(x.clone(), taps)
    for slope, is_same in [(0.01, True), (0.5, False)]:
        expected = F.conv1d(F.leaky_relu(x, slope).T, taps.T[None])[0].tanh()
        assert torch.allclose(expected, found, atol=2e-6) == is_same


@pytest.mark.parametrize(("group", "size"), [(1, 64), (3, 32)])
def test_storing_in_the_cache_equals_the_plain_one(monkeypatch, instructions, group, size):
    positions, frequencies = torch.tensor([0, 17, 18, 40]), torch.rand(size // 2)
    heads, results = torch.randn(4, 2 * (group + 2), size), []
    for library, shift in [(attention.library(instructions), 0), (None, 0), (None, 1)]:
        monkeypatch.setattr(attention, "library", lambda library=library: library)
        rows = attention.Rows(positions + shift, torch.tensor([[2, 0, 3]]), 0 * positions, 4)
        pool = torch.zeros(2, 4 * attention.PAGE, 2, size)
        results.append((attention.store(heads, None, frequencies, rows, *pool), pool))
    for found, expected, control in zip(*results, strict=True):
        assert snr_db(expected, found) > 120 > 20 > snr_db(expected, control)
    with pytest.raises(ValueError, match="slots that the cache does not have"):
        attention._store_in_c(native.library(instructions), heads, frequencies, rows, *pool[:, :48])


@torch.inference_mode()
def test_onednn_keeps_a_weight_for_each_layout_and_not_for_each_length():
    torch.manual_seed(0)
    weight, bias = torch.randn(384, 192, 5), torch.randn(384)
    layer, plain = conv.OneDnnConv(weight, bias, 1), conv.TorchConv(weight, bias, 1)
    layer(torch.randn(32, 192))
    assert kept_bytes(layer, "cpu") == weight.nbytes + bias.nbytes
    for rows in range(32, 1024, 32):
        x = torch.randn(rows, 192)
        assert snr_db(plain(x), layer(x)) > 90
    assert kept_bytes(layer, "cpu") < 4 * weight.nbytes


@pytest.mark.parametrize("stride", [2, 4, 8])
def test_upsampling_equals_a_transposed_convolution(stride):
    torch.manual_seed(0)
    weight, bias, x = torch.randn(64, 32, 2 * stride), torch.randn(32), torch.randn(19, 64)
    layer = conv.Upsample(weight, bias, stride)
    plain = F.conv_transpose1d(x.T, weight, bias, stride, stride // 2).T
    assert snr_db(plain, layer(x)[layer.offset :][: len(plain)]) > 90


@pytest.mark.parametrize("kernel", [*native.supported(), "torch"])
@pytest.mark.parametrize(("group", "size", "window"), [(3, 64, None), (1, 16, 21), (2, 128, 3)])
def test_paged_attention_equals_the_plain_one(monkeypatch, kernel, group, size, window):
    library = None if kernel == "torch" else attention.library(kernel)
    assert library or kernel == "torch"
    monkeypatch.setattr(attention, "library", lambda: library)
    torch.manual_seed(0)
    table, positions = torch.tensor([5, 0, 3, 2]), torch.arange(57)
    rows = attention.Rows(positions, table[None], torch.zeros_like(positions), 57)
    queries, (keys, values) = 6 * torch.randn(57, 2, group, size), torch.randn(2, 57, 2, size)
    pool = torch.full((2, 6 * attention.PAGE, 2, size), torch.nan)  # what no sequence has written
    pool[:, rows.slots] = torch.stack([keys, values])
    found = attention.attend(queries, *pool, rows, window)

    def plain(span):
        ages = positions[:, None] - positions
        scores = torch.einsum("thgs,uhs->hgtu", queries.double(), keys.double()) / size**0.5
        weights = scores.masked_fill((ages < 0) | (ages >= span), -torch.inf).softmax(3)
        return torch.einsum("hgtu,uhs->thgs", weights, values.double())

    assert snr_db(plain(window or 57), found) > 110
    assert snr_db(plain((window or 40) - 1), found) < 40


@pytest.mark.parametrize("instructions", native.supported())
def test_the_planner_allows_each_core_the_workspace_that_the_kernels_take(instructions):
    taken = 4 * winograd.library(instructions).workspace_floats()
    assert later_ram_bytes(3) - later_ram_bytes(2) == taken

import pytest
import torch
import torch.nn.functional as F

from tests.helpers import snr_db
from workbench.models.kernels import attention, conv, native, winograd
from workbench.models.runtime.tensors import kept_bytes

SHAPES = [(32, 32, 3, 1), (64, 32, 5, 6), (32, 64, 7, 12), (128, 128, 11, 5), (192, 768, 3, 1)]
SHAPES += [(2048, 64, 1, 1), (48, 32, 1, 1), (1104, 96, 3, 1)]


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
        assert snr_db(plain + add + onto, layer(x, 0.1, add, onto.clone())) > 75
        assert snr_db(plain, layer(x, 0.1)) > 70
        assert snr_db(plain, layer(x, 0.2)) < 45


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

import pytest
import torch

from tests.helpers import snr_db
from workbench.models.layers import seanet
from workbench.models.loading.checkpoint import DummyCheckpoint
from workbench.models.loading.weight_reader import WeightReader


@pytest.mark.parametrize("length", [1, 120, 121, 1003])
def test_a_clip_in_blocks_gives_the_rows_of_the_whole_clip(monkeypatch, length):
    read = WeightReader(DummyCheckpoint(torch.device("cpu")), "", torch.float32)
    sizes = {"filters": 4, "width": 8, "residual_layers": 2, "dilation_base": 2, "compress": 2}
    encode = seanet.SeanetEncoder(read, ratios=(4, 3), taps=(7, 3, 3), **sizes)
    clip = torch.randn(length, generator=torch.Generator().manual_seed(length))
    whole = encode(clip)
    assert whole.shape == (-(-length // 12), 8)
    monkeypatch.setattr(seanet, "_BLOCK_SAMPLES", 115)
    assert snr_db(whole.numpy(), encode(clip).numpy()) > 100
    if length > 120:
        encode._reach = 0
        assert snr_db(whole.numpy(), encode(clip).numpy()) < 60

"""The vocoder alone, on made-up hidden states."""

import numpy as np
import pytest
import torch

from tests.helpers import loaded_runner, snr_db
from tests.models import parity
from tests.models.chattts import tiny
from tests.standin import counts, cuda
from workbench.models.autoregressive.passage import Passage
from workbench.models.contract import Placement
from workbench.models.decoder.codec import CodecRunner
from workbench.models.families.chattts import vocoder
from workbench.models.families.chattts.model import ChatTts
from workbench.models.families.chattts.vocoder import FRAME_SAMPLES, LOOKAHEAD_FRAMES
from workbench.models.loading.checkpoint import DummyCheckpoint, open_checkpoint
from workbench.models.runtime.devices import inference
from workbench.models.runtime.graphs import GraphPool
from workbench.models.runtime.tensors import kept_bytes
from workbench.scheduler.work import Phase

GOLDENS = np.load(tiny.HERE / "goldens.npz")
STATES = [*tiny.long_states().numpy()]
SAME_DB = 80


@pytest.fixture
def make_codec(folder):
    def make(device="cpu"):
        device = torch.device(device)
        with inference(device):
            files = (
                open_checkpoint(lambda name: folder / name, device, f"asset/{stem}")
                for stem in ("Decoder", "Vocos")
            )
            model = vocoder.Vocoder(*files, len(STATES[0]))
            return vocoder.VocoderRunner(model, GraphPool(device), slots=40)

    return make


@torch.inference_mode()
def advance(codec, batch):
    pieces, states = codec.decode_passages(batch)
    for (passage, count), state in zip(batch, states, strict=True):
        passage.vocoder, passage.vocoded = state, passage.vocoded + count
    return pieces


def streamed(codec, lookahead=LOOKAHEAD_FRAMES):
    """Frames come only as they are needed, and each chunk is beside a passage of one frame."""
    passage, pieces = Passage(), []
    for count in (1, 1, 7, 48, 5, *[15] * 20):
        if count := min(count, len(STATES) - passage.vocoded):
            passage.frames = STATES[: passage.vocoded + count + lookahead]
            passage.is_generated = len(passage.frames) == len(STATES)
            short = Passage(frames=STATES[:1], is_generated=True)
            other, piece = advance(codec, [(short, 1), (passage, count)])
            assert snr_db(GOLDENS["vocoder: 1"], other[:: tiny.EVERY]) > SAME_DB
            pieces.append(piece)
    assert len(pieces[0]) == FRAME_SAMPLES
    return snr_db(GOLDENS[f"vocoder: {len(STATES)}"], np.concatenate(pieces)[:: tiny.EVERY])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_chunks_equal_the_reference_whole_decode(make_codec, device):
    assert streamed(make_codec(device)) > SAME_DB


def test_the_comparison_can_fail(make_codec):
    assert streamed(make_codec(), lookahead=LOOKAHEAD_FRAMES - 1) < 40


def test_a_call_that_fails_can_be_made_again_and_takes_no_slot(make_codec, monkeypatch):
    codec = make_codec()
    begun, fresh, alone = (Passage(frames=STATES, is_generated=True) for _ in range(3))
    advance(codec, [(begun, 3)])
    free, decode = [*codec.free_slots], CodecRunner._decode
    with monkeypatch.context() as patch:  # after the pool has been written
        patch.setattr(CodecRunner, "_decode", lambda *given: decode(*given) and 1 / 0)
        with pytest.raises(ZeroDivisionError):
            advance(codec, [(begun, 4), (fresh, 3)])
    assert codec.free_slots == free
    second, first = advance(codec, [(begun, 4), (fresh, 3)])
    assert snr_db(advance(codec, [(alone, 7)])[0], np.concatenate([first, second])) > SAME_DB


def test_an_abort_in_mid_speech_gives_its_slot_back(make_chat):
    codec = loaded_runner(engine := make_chat()).codec
    speech = engine.speak(tiny.TEXT, seed=1, max_frames=LOOKAHEAD_FRAMES + 60)
    next(speech)
    assert len(codec.free_slots) == codec.pool.slots - 1
    speech.abort()
    assert len(codec.free_slots) == codec.pool.slots


def test_the_inverse_fft_reads_no_imaginary_part_at_dc_or_nyquist(monkeypatch):
    x = torch.randn(3, 2, 513, generator=torch.Generator().manual_seed(0))
    spectra = torch.polar(x[:, 0].exp(), x[:, 1])
    assert spectra.imag[:, [0, -1]].all()
    spectra.imag[:, [0, -1]] = 0
    expected = torch.fft.irfft(spectra)
    monkeypatch.setattr(torch.fft, "irfft", None)  # cuFFT would not ignore them
    waves = vocoder.InverseFft(torch.ones(1024))(x.flatten(1))
    assert snr_db(expected, waves[:, :-1]) > 100


@pytest.mark.slow
@torch.inference_mode()
def test_the_plan_counts_the_weights_and_the_state_pool(monkeypatch):
    parity.use_torch_kernels(monkeypatch)  # the fast one would keep dummy weights in 16 bits
    files = [DummyCheckpoint(cpu := torch.device("cpu")), DummyCheckpoint(cpu)]
    codec = vocoder.VocoderRunner(model := vocoder.Vocoder(*files, 768), GraphPool(cpu), slots=1)
    footprint = ChatTts.estimate("2Noise/ChatTTS", Placement("cuda:0", "bfloat16"))
    assert footprint.kv.state_bytes == pytest.approx(codec.slot_bytes, rel=0.01)
    assert footprint.weights[Phase.VOCODER] == pytest.approx(kept_bytes(model, "cpu"), rel=0.03)


@pytest.mark.standin
def test_a_mixed_batch_has_the_launches_of_one_chunk(make_codec):
    codec = make_codec("cuda")
    passages = [Passage(frames=STATES[: 3 + 3 * n], is_generated=True) for n in range(32)]
    advance(codec, [(passage, 1) for passage in passages[8:] + passages[:1]])
    found = []
    mixed = [(passage, 1 + n % 3) for n, passage in enumerate(passages)]
    for batch in mixed[:1], mixed[6:10], mixed:
        before = cuda.counts.copy()
        advance(codec, batch)
        found.append(counts.kernels(counted := cuda.counts - before))
        assert (counted["async_uploads"], counts.blocking_copies(counted)) == (1, 1)
    assert found[1] == found[2] < 1.1 * found[0]

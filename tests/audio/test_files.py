import errno
import io

import av
import numpy as np
import pytest

from workbench import AudioChunk, WorkbenchError
from workbench.audio.encoder import encode_audio
from workbench.audio.files import AUDIO_SUFFIXES, write_speech


def tone(rate):
    samples = np.float32(0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate))
    return [AudioChunk(piece, rate) for piece in np.split(samples, [100, 5000])]


@pytest.mark.parametrize("rate", [16000, 22050, 24000])
@pytest.mark.parametrize("ending", [".wav", ".flac", ".MP3", ".ogg", ".opus", ".m4a", ".aac"])
def test_each_format_keeps_the_pitch_and_the_tail(tmp_path, ending, rate):
    path = tmp_path / f"größe 1{ending}"
    write_speech(path, tone(rate), rate)
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    samples = np.concatenate([frame.to_ndarray().ravel() for frame in frames])
    loud = np.flatnonzero(np.abs(samples) > 0.3 * samples.max())
    assert (loud[-1] - loud[0]) / frames[0].sample_rate == pytest.approx(1, abs=0.01)
    pitch = np.abs(np.fft.rfft(samples)).argmax() * frames[0].sample_rate / len(samples)
    assert pitch == pytest.approx(440, abs=2)


@pytest.mark.parametrize("ending", AUDIO_SUFFIXES)
@pytest.mark.parametrize("kind", [OSError, KeyboardInterrupt])
def test_a_full_disk_or_an_interrupt_gives_its_own_error_and_prints_nothing(ending, kind, capfd):
    class Failing(io.BytesIO):
        def write(self, _):
            raise kind(errno.ENOSPC, "No space")

    with pytest.raises(kind, match="No space"):
        encode_audio(Failing(), ending, [chunk.samples for chunk in tone(24000)] * 5, 24000)
    assert capfd.readouterr().err == ""


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def interrupted():
        yield from tone(16000)
        raise KeyboardInterrupt

    path = tmp_path / "out.wav"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        write_speech(path, interrupted(), 16000)
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("out.wav", b"old")]


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xyz", r"\.wav, \.flac"), ("no/a.wav", "does not exist"), ("folder.wav", "is a folder")],
)
def test_a_bad_path_is_refused(tmp_path, name, message):
    (tmp_path / "folder.wav").mkdir()
    with pytest.raises(WorkbenchError, match=message):
        write_speech(tmp_path / name, tone(16000), 16000)

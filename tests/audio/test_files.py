import errno
import io

import av
import numpy as np
import pytest

from tests.helpers import expand_g711, snr_db
from workbench import AudioChunk, WorkbenchError
from workbench.audio.encoder import StreamEncoder, encode_audio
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


@pytest.mark.parametrize(("law", "other"), [("ulaw", "alaw"), ("alaw", "ulaw")])
@pytest.mark.parametrize(("keep_rate", "rate"), [(False, 8000), (True, 22050)])
def test_g711_is_8_khz_unless_a_rate_was_asked_for(tmp_path, law, other, keep_rate, rate):
    write_speech(path := tmp_path / f"a.{law}", tone(22050), 22050, keep_rate=keep_rate)
    wanted = np.concatenate([chunk.samples for chunk in tone(rate)])
    assert len(path.read_bytes()) == rate
    assert snr_db(wanted, expand_g711(path.read_bytes(), law)) > 30
    assert snr_db(wanted, expand_g711(path.read_bytes(), other)) < 10


@pytest.mark.parametrize("law", ["ulaw", "alaw"])
def test_a_stream_that_is_resampled_holds_back_under_5_ms(law):
    encoder, given, sent = StreamEncoder(law, 22050), 0, 0
    for chunk in tone(22050):
        given, sent = given + len(chunk.samples), sent + len(encoder.add(chunk.samples))
        assert given / 22050 - sent / 8000 < 0.005
    assert sent + len(encoder.finish()) == 8000


@pytest.mark.parametrize("ending", [".mp3", ".m4a", ".aac", ".opus"])
def test_a_rate_that_a_codec_lacks_is_refused_only_if_it_was_asked_for(tmp_path, ending):
    path = tmp_path / f"a{ending}"
    with pytest.raises(WorkbenchError, match=r"no sample rate of 20000\. Give one of 8000, "):
        write_speech(path, tone(20_000), 20_000, keep_rate=True)
    assert not path.exists()
    write_speech(path, tone(20_000), 20_000)
    with av.open(path) as file:
        assert sum(f.samples / f.rate for f in file.decode(audio=0)) == pytest.approx(1, abs=0.1)


def test_save_keeps_a_rate_that_was_asked_for(make_toy, tmp_path):
    engine = make_toy()
    plain, wide = (engine.speak("Hello.", sample_rate=rate) for rate in (None, 20_000))
    with pytest.raises(WorkbenchError, match="no sample rate of 20000"):
        wide.save(tmp_path / "a.mp3")
    assert plain.save(tmp_path / "a.alaw").stat().st_size == 6 * 640
    assert wide.save(tmp_path / "a.alaw").stat().st_size == 6 * 1600

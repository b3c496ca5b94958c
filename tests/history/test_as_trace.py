"""A saved history, replayed as a load."""

import pytest

import workbench
from tests.helpers import TEXT
from tests.history.helpers import SHORT
from workbench import Load

pytestmark = pytest.mark.parametrize("suffix", [".wbrun", ".csv"])


def as_load(engine, path):
    engine.history().save(path)
    return Load.from_file(path)


def test_the_labs_requests_are_left_out_unless_there_are_no_others(make_toy, tmp_path, suffix):
    workbench.bench(engine := make_toy(), Load(requests=3, prompts=[SHORT]))
    count = len(engine.history().to_dataframe())
    assert as_load(engine, tmp_path / f"lab{suffix}").requests == count >= 3
    engine.speak(TEXT).result()
    load = as_load(engine, tmp_path / f"both{suffix}")
    assert [len(spec.text) for spec in load.request_specs()] == [len(TEXT)]
    assert load.trace.notes == (f"It leaves out {count} requests of the lab or the page's crowd.",)


def test_slow_speech_is_replayed_with_as_much_audio(piper, tmp_path, suffix):
    with workbench.Engine("piper") as engine:
        spoken_s = [engine.speak(TEXT, speed=speed).result().duration_s for speed in (1, 0.4)]
        usual, slow = as_load(engine, tmp_path / f"calls{suffix}").request_specs()
    assert len(usual.text) == len(TEXT)
    assert spoken_s[1] > 1.8 * spoken_s[0]
    assert piper.speak(slow.text).result().duration_s == pytest.approx(spoken_s[1], rel=0.25)

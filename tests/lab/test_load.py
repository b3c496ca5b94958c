from collections import Counter
from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import Load, WorkbenchError
from workbench.lab.prompts import PROMPTS, parse_prompts
from workbench.text.files import decode_text


def specs(load, count=200):
    return list(islice(load.request_specs(), count))


def test_the_seed_decides_the_traffic_and_the_pace_does_not():
    load = Load(rate=3, voices=["a", "b"], hang_up=0.25, seed=1)
    assert (
        specs(load) == specs(load.changed(rate=None, concurrency=4)) != specs(load.changed(seed=2))
    )
    assert load.arrivals_s() == load.changed().arrivals_s() != load.changed(seed=2).arrivals_s()
    assert Counter(spec.text for spec in specs(load)) == dict.fromkeys(PROMPTS, 25)
    assert sum(spec.hangs_up_s is not None for spec in specs(load)) == 50
    assert 80 < sum(spec.voice == "a" for spec in specs(load)) < 120


def test_arrivals_are_poisson_at_the_rate_or_come_in_bursts():
    gaps = np.diff(Load(rate=5, requests=4000).arrivals_s())
    assert gaps.mean() == pytest.approx(0.2, rel=0.01)
    assert gaps.std() == pytest.approx(0.2, rel=0.1)
    bursty = Load(rate=5, requests=4000, burst=8).arrivals_s()
    assert set(Counter(bursty).values()) == {8}
    assert bursty[-1] == pytest.approx(800, rel=0.02)


@given(st.integers(1, 50), st.integers(0, 20), st.integers(1, 60), st.integers())
def test_the_warm_up_arrives_first(requests, warm_up, burst, seed):
    times = Load(rate=2, requests=requests, warm_up=warm_up, burst=burst, seed=seed).arrivals_s()
    assert len(times) == requests + warm_up
    assert all(a <= b for a, b in pairwise(times))
    assert times[warm_up] == warm_up / 2


@given(st.text(st.characters(exclude_categories=["Cs"]), max_size=40))
def test_tokens_make_up_the_text(text):
    [spec] = specs(Load(prompts=[f"{text}."], tokens_per_s=10), 1)
    times, tokens = zip(*spec.tokens(), strict=True)
    assert "".join(tokens) == f"{text}."
    assert times[-1] == (len(tokens) - 1) / 10


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"rate": 1, "concurrency": 2}, "Give only one"),
        ({"rate": float("nan")}, "Bad rate"),
        ({"requests": 0}, "Bad requests 0"),
        ({"hang_up": 20}, "Bad hang_up 20"),
        ({"prompts": ["Hi.", " "]}, "it is blank"),
        ({"prompts": "Hi."}, "Bad prompts"),
        ({"concurency": 2}, "Nearest: concurrency"),
        ({"burst": 4, "concurrency": 2}, "open loop"),
    ],
)
def test_a_bad_load_is_refused(given, words):
    with pytest.raises(WorkbenchError, match=words):
        Load(**given)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_prompts_are_read_however_they_were_saved(encoding, end):
    data = end.join(["", " Café, anyone? ", "\xa0", "# Two", ""]).encode(encoding)
    assert parse_prompts(decode_text(data, "it"), "it") == ("Café, anyone?", "# Two")


def test_files_that_are_not_prompts_are_refused():
    with pytest.raises(WorkbenchError, match="it has no prompts"):
        parse_prompts("\n \n", "it")
    with pytest.raises(WorkbenchError, match="Line 2 of it has 10,001"):
        parse_prompts(f"{'a' * 10_000}\n{'a' * 10_001}", "it")

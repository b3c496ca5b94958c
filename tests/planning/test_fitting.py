"""Under any settings, the least memory that the planner calls fitting starts an engine."""

import random

import pytest

import workbench
from tests.models.qwen3_tts import tiny
from workbench.engine.loaded_models import sharing_runtimes
from workbench.planning.planner import least_memory_bytes, make_plan
from workbench.planning.profiles import choose_profile
from workbench.planning.runtime import later_ram_bytes, server_baseline
from workbench.planning.yaml_files import to_yaml
from workbench.sizes import MIB

SEEDS = [pytest.param(n, marks=[] if n in (0, 4) else [pytest.mark.slow]) for n in range(24)]


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    tiny.build(folder := tmp_path_factory.mktemp("fitting") / "qwen", "0.6B-CustomVoice")
    return str(folder)


def some_of(draw, **choices):
    return {key: draw.choice(values) for key, values in choices.items() if draw.random() < 0.5}


def any_settings(draw, has_pool):
    keys = some_of(
        draw,
        elastic=[True],
        elastic_workers=[1, 3, 16],
        continuous_batch_sizes=[[1], [1, 2, 4], [48]],
        chunks=[{"first_s": 2}, {"max_s": 0.5}],
        max_requests=[1, 50],
    )
    stages = {
        name: some_of(draw, gpu_memory_fraction=[0.02, 0.1, 0.3], factory=[{"max_batch_size": 2}])
        for name in ("conditioning", "generation", "vocoder")
    }
    if has_pool:
        stages["generation"]["engine"] = some_of(
            draw,
            mem_fraction_static=[0.01, 0.3, 0.7],
            max_total_tokens=[5000, 200_000],
            max_running_requests=[1, 200],
        )
    return keys | {"stages": stages}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("has_pool", [False, True], ids=["piper", "qwen"])
@pytest.mark.slow
def test_the_planned_profile_of_the_least_budget_starts_and_speaks(tmp_path, qwen, has_pool, seed):
    draw, file, least = random.Random(seed), tmp_path / "p.yaml", None
    while least is None or least > 4096 * MIB:
        keys = {"model": qwen if has_pool else "piper", "device": "cpu", "dtype": "float32"}
        file.write_text(to_yaml(keys | any_settings(draw, has_pool)))
        least = least_memory_bytes(choose_profile(file))
    found = make_plan(choose_profile(file, memory=least))
    assert found.fits
    file.write_text(found.planned_profile)
    # This process holds more than a new server does.
    with sharing_runtimes(
        {"cpu": server_baseline().ram_bytes + later_ram_bytes(server_baseline().cores)}
    ):
        engine = workbench.Engine(file)
    with engine:
        assert engine.memory == least
        assert engine.speak("The boats lay still.", seed=seed).result().duration_s


def test_a_default_pool_that_fills_its_stages_share_leaves_room_for_the_real_weights(
    tmp_path, qwen
):
    generation = {"total_reserve_bytes": "12MiB", "factory": {"max_batch_size": 1}}
    keys = {"model": qwen, "device": "cpu", "dtype": "float32"}
    (file := tmp_path / "p.yaml").write_text(to_yaml(keys | {"stages": {"generation": generation}}))
    found = make_plan(choose_profile(file))
    assert (found.fits, found.streams[-1].limit) == (True, "kv_pool")
    with workbench.Engine(file) as engine:
        assert engine.speak("The boats lay still.", seed=0).result().duration_s

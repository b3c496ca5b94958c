import codecs
import random

import pytest

from tests.planning.samples import THEIRS, VERSION_1, export_profile
from workbench import WorkbenchError
from workbench.planning.profiles import choose_profile, settings_for, shipped
from workbench.planning.settings import PoolSettings
from workbench.scheduler.work import Phase
from workbench.sizes import GIB, as_setting, parse_amount


@pytest.fixture
def load(tmp_path):
    def load_(text):
        path = tmp_path / "my.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return choose_profile(path)

    return load_


@pytest.mark.parametrize(
    ("given", "amount"),
    [
        *[(text, 24 * GIB) for text in ("24GiB", " 24 gib", "24G", "24Gi", 24 * GIB, "24576MiB")],
        ("24GB", 24 * 10**9),
        ("1.5GiB", 3 * GIB // 2),
        (8e9, 8 * 10**9),
        *[(text, 0.8) for text in (0.8, ".8", "80%")],
        (1, 1.0),
    ],
)
def test_amounts(given, amount):
    assert (parse_amount(given), type(parse_amount(given))) == (amount, type(amount))


@pytest.mark.parametrize(
    "given", [24, 0, "-1GiB", "120%", "nan", "inf", True, "", "1e99T", [], "٣GiB"]
)
def test_bad_amounts(given):
    with pytest.raises(WorkbenchError, match="such as 24GiB"):
        parse_amount(given)


@pytest.mark.parametrize("size", [5_000_001, 4 * GIB - 1, 24 * GIB, 24 * GIB + 1])
def test_a_suggested_size_is_never_too_small(size):
    assert size <= parse_amount(as_setting(size)) < 1.1 * size


def test_sglang_omnis_file_loads_and_its_own_keys_are_listed(load):
    profile = load(THEIRS)
    settings = settings_for(profile.settings, "voxtral-tts")
    assert settings.pool.mem_fraction_static == 0.6
    assert settings.stage(Phase.GENERATION).share_bytes(100) == 67
    assert settings.stage(Phase.VOCODER).share_bytes(100) == 4 * GIB
    assert profile.ignored == (
        "name",
        "stages.tts_generation.gpu",
        "stages.tts_generation.engine.attention_backend",
        "stages.vocoder.factory.max_batch_wait_ms",
    )


def with_keys(keys, section="engine"):
    return (
        f"config_cls: A\nmodel_path: qwen3-tts\nstages: {{tts_engine: {{{section}: {{{keys}}}}}}}"
    )


@pytest.mark.parametrize(
    ("section", "key"),
    [
        ("engine", "cuda_graph_max_bs_prefill"),
        ("engine", "cuda_graph_bs_prefill"),
        ("engine", "max_running_requests_cap"),
        ("engine", "kv_cache_dtype"),
        ("engine", "max_queued_requests"),
        ("factory", "initial_max_batch_size"),
        ("factory", "pre_lm_max_batch_size"),
        ("factory", "total_gpu_memory_fraction"),
        ("factory", "kv_cache_tokens"),
    ],
)
def test_a_real_key_that_resembles_one_of_ours_is_no_misspelling(load, section, key):
    assert load(with_keys(f"{key}: 8", section)).ignored == (f"stages.tts_engine.{section}.{key}",)


@pytest.mark.parametrize("name", PoolSettings.model_fields)
def test_any_one_slip_in_a_key_of_ours_is_refused(load, name):
    dropped = (name[:at] + name[at + 1 :] for at in range(len(name)))
    for key in (*dropped, f"{name}s", f"{name}_", name.upper(), name.replace("_", "-")):
        with pytest.raises(WorkbenchError, match="Unknown key"):
            load(with_keys(f"{key}: 8"))


@pytest.mark.parametrize("end", ["", "_decode"])
def test_the_graphs_keys_are_honoured_under_both_names_and_exported(load, end):
    profile = load(with_keys(f"cuda_graph_bs{end}: [1, 3], cuda_graph_max_bs{end}: 3"))
    assert profile.settings.pool == PoolSettings(cuda_graph_bs=(1, 3), cuda_graph_max_bs=3)
    assert not profile.ignored
    again = load(export_profile(profile.settings, {})).settings
    assert settings_for(again, "qwen3-tts").pool == profile.settings.pool


SHARED = """
shared:
  - {select: {engine: true}, engine: {mem_fraction_static: 0.5, max_running_requests: 9}}
  - {select: {exclude: [tts_engine]}, factory: {max_batch_size: 7}, gpu: 0}
"""


def test_shared_keys_reach_their_stages_and_a_stages_own_win(load):
    profile = load(THEIRS + SHARED)
    settings = profile.settings
    assert (settings.pool.mem_fraction_static, settings.pool.max_running_requests) == (0.6, 9)
    assert [settings.stage(phase).factory.max_batch_size for phase in Phase] == [7, None, 4]
    assert "stages.preprocessing.gpu" in profile.ignored
    removal = (Phase.GENERATION, ("engine", "mem_fraction_static"), None)
    assert profile.changed("voxtral-tts", [removal]).settings.pool.mem_fraction_static is None


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + THEIRS.replace("\n", "\r\n").encode(),
        THEIRS.encode("utf-16"),
        THEIRS.encode("cp1252"),
        f"---\n{THEIRS}\n---\n",
        THEIRS.replace("  ", "\xa0\xa0"),
    ],
    ids=range(5),
)
def test_however_it_was_saved(load, saved):
    assert load(saved).settings == load(THEIRS).settings


def test_version_1_is_read_whole_and_an_export_keeps_all_of_it(load):
    settings = load(VERSION_1).settings
    assert (settings.memory, settings.chunks.growth, settings.pool.kv_cache_bytes) == (
        12 * GIB,
        3,
        2 * GIB,
    )
    again = load(export_profile(settings, {"model": "kokoro"})).settings
    own = {"stages", "continuous_batch_sizes", "elastic"}
    rest = {*own, "model", "models"}
    assert again.model_dump(exclude=rest) == settings.model_dump(exclude=rest)
    assert again.models["qwen3-tts"].model_dump() == settings.model_dump(include=own)
    assert (again.models["piper"].elastic, settings_for(again, "kokoro").stages) == (True, {})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("polcy: fcfs", "Unknown key 'polcy'. Nearest: policy"),
        (THEIRS.replace("n_static", "n_statc"), "Nearest: mem_fraction_static"),
        ("stages: {vocodr: {}}", "Unknown stage 'vocodr'. Nearest: vocoder"),
        ("models: {piper: {elastik: true}}", "'elastik'.*elastic.*under models.piper"),
        (THEIRS.replace("0.60", "70"), "stages.tts_generation.engine.mem_fraction_static is 70"),
        (THEIRS.replace("total_reserve_bytes: 4GiB", "gpu_memory_fraction: 0.4"), "add up to 1.07"),
        ("stages: {vocoder: {engine: {mem_fraction_static: 0.5}}}", "only the autoregressive"),
        ("stages: {generation: {}, tts_engine: {}}", "are one stage"),
        ("memory: 24", "memory is 24: give a size"),
        ("max_requests: yes", "give a number"),
        ("policy: fcfs\npolicy: deadline", "line 2: the key 'policy' comes twice"),
        ("chunks:\n\tgrowth: 2", "line 2: YAML takes spaces"),
        ("model: !!python/name:os.getcwd", "not valid YAML"),
        ("format: 2\nnew: 1", "Upgrade"),
        ("- piper", "keys and values"),
        ("# nothing", "is empty"),
        ("a: " + "[" * 5000, "not valid YAML"),
        ("name: " + "[" * 200 + "]" * 200, "nested over 20 deep"),
        ("name: &a [*a]", "nested over 20 deep"),
        ("models: {pipr: {elastic: true}}", "Unknown model 'pipr'. Nearest: piper"),
        (b"\x89PNG\0\0\1", "binary"),
        ("models: {piper: {}, rhasspy/piper-voices: {}}", "'piper' twice under models"),
        (f"memory: 0x{'f' * 5000}", "line 1: the number is too large"),
        ("\nmemory: 1" + ":59" * 300 + ".5", "line 2: the value is no float"),
        ("voice: !!timestamp {=: 1}", "the value is no timestamp"),
        ('name: "\\ud800"', "not text"),
        ('voice: "a\\nb"', "voice is 'a.nb'"),
        (f"name: [&a {'x' * 5000}{', *a' * 5000}]", "aliases make it too long"),
        (with_keys("cuda_graph_bs: [1], cuda_graph_bs_decode: [2]"), "are one key"),
        (with_keys("cuda_graph_bs: [0]"), "cuda_graph_bs.0 is 0"),
        (with_keys("mem_fraction_static: 0.5", "factory"), "under stages.tts_engine.factory"),
        ("shared: [{gpu: 0}]", "each with a `select`"),
        ("shared: [{select: {stages: [vocodr]}}]", "Unknown stage 'vocodr'"),
    ],
    ids=range(33),
)
def test_refusals(load, text, complaint):
    with pytest.raises(WorkbenchError, match=complaint):
        load(text)


def test_any_damage_gives_settings_or_one_of_our_errors(load):
    rng, refused = random.Random(0), 0
    scraps = [*":-[]{}&*!\n '\"?~", "<<: ", "1e999", ".nan", "2026-13-45", "null", "\n  "]
    for _ in range(400):
        text = rng.choice([THEIRS, VERSION_1])
        at = rng.randrange(len(text))
        try:
            load(text[:at] + rng.choice(scraps) + text[at + rng.randrange(12) :])
        except WorkbenchError:
            refused += 1
    assert 200 < refused < 400


def test_an_export_keeps_a_no_break_space(load):
    settings = load('voice: "a\\_b"').settings
    assert load(export_profile(settings, {})).settings.voice == "a\xa0b"


def test_arguments_go_first_and_paths_are_from_the_profiles_folder(load, tmp_path):
    (tmp_path / "mine").mkdir()
    assert load("voices_dir: mine\npolicy: fcfs").settings.voices_dir == str(tmp_path / "mine")
    settings = choose_profile(
        "kokoro", tmp_path / "my.yaml", policy="deadline", dtype=None
    ).settings
    assert (settings.model, settings.policy) == ("kokoro", "deadline")
    assert {"latency", "throughput"} < set(shipped())
    with pytest.raises(WorkbenchError, match="Nearest: latency"):
        choose_profile(None, "latncy")


def test_a_model_in_a_folder_keeps_its_settings_under_any_spelling(load, tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    settings = load("model: mine\nmodels: {./mine/: {elastic: true}}").settings
    assert settings_for(settings, settings.model).elastic
    monkeypatch.chdir(tmp_path)
    load("elastic: true\nmemory: 1000000001")
    again = load(export_profile(choose_profile("mine", "my.yaml").settings, {})).settings
    monkeypatch.chdir("/")
    assert (settings_for(again, again.model).elastic, again.memory) == (True, 1_000_000_001)

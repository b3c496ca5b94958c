"""Against what the makers' pocket-tts gave, on the same random weights and the same noise."""

import json

import numpy as np
import pytest

from tests.helpers import snr_db, stream_of
from tests.models import parity
from tests.models.pocket import tiny
from workbench.models.families.pocket import codec, encoder, releases, runner, transformer
from workbench.models.families.pocket.config import PocketConfig
from workbench.models.families.pocket.text import TextTokenizer
from workbench.models.loading.checkpoint import DummyCheckpoint

GOLDENS = np.load(tiny.HERE / "goldens.npz")
FACTS = json.loads(GOLDENS["facts"].item())
SAME_DB = 80


@pytest.fixture
def measure(clip, monkeypatch):
    """Gives functions that start a case, and that give its latents' and its samples' agreement."""

    def on(engine):
        frames = parity.record_frames(engine, monkeypatch)

        def start(name):
            _, text, voice, temperature = tiny.CASES[name]
            voice = clip if voice == "clip" else voice
            options = {"seed": tiny.SEED, "temperature": temperature, "level": False}
            speech = engine.speak(text, voice=voice, **options)
            return speech, stream_of(speech)

        def compare(name, started):
            speech, stream = started
            samples, wanted = speech.result().samples[::7], GOLDENS[f"{name}.samples"]
            if len(samples) != len(wanted):
                return 0
            latents = np.stack(frames[stream]).view(np.float32)
            mean = wanted.mean()
            agreement = snr_db(wanted - mean, samples - mean)
            return min(agreement, snr_db(GOLDENS[f"{name}.latents"], latents))

        return start, compare

    return on


def cases_of(kind):
    return [name for name, case in tiny.CASES.items() if case[0] == kind]


@pytest.mark.parametrize("kind", tiny.KINDS)
def test_alone_and_batched_it_is_the_makers(make_pooled, folders, measure, kind):
    engine = make_pooled(folders[kind])
    assert min(parity.alone_and_batched(engine, cases_of(kind), *measure(engine))) > SAME_DB


def test_so_it_is_with_torchs_kernels(make_pooled, folders, measure, monkeypatch):
    parity.use_torch_kernels(monkeypatch)
    start, compare = measure(make_pooled(folders["lsd"]))
    assert compare("cloned", start("cloned")) > SAME_DB


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["lsd", "drifting"])
def test_so_it_is_on_a_gpu(make_pooled, folders, measure, gpu_kernels, kind):
    engine = make_pooled(folders[kind], device="cuda")
    assert min(parity.alone_and_batched(engine, cases_of(kind)[-1:], *measure(engine))) > 60
    parity.assert_graphs_served(engine)


@pytest.mark.parametrize(
    ("case", "module", "name", "wrong"),
    [
        ("short", transformer, "to_halves", lambda x, dim: x),
        ("short", runner, "to_halves", lambda x, dim: x),
        ("short", codec, "_FADE_S", 0.001),
        ("long", runner, "_LEAST_FRAMES", 0),
        ("long", runner, "TARGET_TOKENS", 20),
        ("cloned", encoder, "end_with_pause", lambda samples, rate: samples),
    ],
    ids=["rope", "voice's rope", "fade", "early end", "passages", "pause"],
)
def test_a_mistake_would_show(
    make_pooled, folders, measure, monkeypatch, case, module, name, wrong
):
    monkeypatch.setattr(module, name, wrong)
    start, compare = measure(make_pooled(folders["lsd"]))
    assert compare(case, start(case)) < SAME_DB - 20


def _meaning(config):
    """Two configs mean the same if this is equal. The makers spell out some defaults."""
    found = config.model_dump(exclude={"weights_path"})
    found["flow_lm"] |= {"transformer": config.flow_lm.transformer.shape}
    found["flow_lm"]["lookup_table"] |= {"tokenizer_path": config.flow_lm.lookup_table.file}
    return found | {"mimi": found["mimi"] | {"transformer": config.mimi.transformer.shape}}


@pytest.mark.parametrize("name", releases.RELEASES)
def test_a_release_has_the_makers_config_and_files(name):
    ours, theirs = releases.RELEASES[name], FACTS["released"][name]["config"]
    assert _meaning(ours.config) == _meaning(PocketConfig.model_validate(theirs))
    folder, tokenizer = f"languages/{name}", ours.config.flow_lm.lookup_table.file
    gated, open_ = (f"hf://{repo}/{folder}" for repo in (releases.GATED_REPO, releases.OPEN_REPO))
    assert theirs["weights_path"] == f"{gated}/model.safetensors@{ours.gated_revision}"
    without = theirs["weights_path_without_voice_cloning"]
    assert without == f"{open_}/model.safetensors@{ours.open_revision}"
    path = theirs["flow_lm"]["lookup_table"]["tokenizer_path"]
    assert path == f"{open_}/{tokenizer}@{ours.tokenizer_revision}"


def test_the_voices_are_the_makers():
    folder = f"hf://{releases.OPEN_REPO}/languages/english/embeddings"
    ours = {v: f"{folder}/{v}.safetensors@{releases.VOICES_REVISION}" for v in releases.VOICES}
    assert ours == FACTS["voices"]


@pytest.mark.parametrize("name", FACTS["released"])
def test_text_is_prepared_as_each_real_config_asks(name):
    facts = FACTS["released"][name]
    tokenizer = TextTokenizer(PocketConfig.model_validate(facts["config"]), None)
    ours = [[tokenizer.prepare(t), tokenizer.frames_after_end(t) - 2] for t in tiny.TEXTS]
    assert ours == facts["prepared"]


def test_a_whole_text_has_the_makers_passages(make_pooled, folders, monkeypatch):
    engine, found, encode = make_pooled(folders["lsd"]), [], TextTokenizer.encode
    monkeypatch.setattr(
        TextTokenizer, "encode", lambda t, s: found.append(t.prepare(s)) or encode(t, s)
    )
    engine.speak(tiny.LONG).result()
    assert found == FACTS["released"]["english"]["passages"]
    assert len(found) > 1


# One of each layout. The test of the configs shows that it stands for the rest.
_LAYOUTS = {facts["tensors"]: name for name, facts in reversed(FACTS["released"].items())}


@pytest.mark.parametrize(
    "name",
    [n if "_2m" in n else pytest.param(n, marks=pytest.mark.slow) for n in _LAYOUTS.values()],
)
def test_it_reads_just_the_tensors_of_a_real_config(make_pooled, name, tmp_path, clip, monkeypatch):
    taken, take = {}, DummyCheckpoint.take

    def recording(checkpoint, name, *shape, **options):
        taken[name] = shape
        return take(checkpoint, name, *shape, **options)

    monkeypatch.setattr(DummyCheckpoint, "take", recording)
    (tmp_path / "config.yaml").write_text(json.dumps(FACTS["released"][name]["config"]))
    engine = make_pooled(tmp_path, load_format="dummy")
    spoken_with = set(taken)
    assert len(engine.speak("Hi.", voice=clip, max_frames=2).result().samples) == 2 * 1920
    assert tiny.digest(taken) == FACTS["released"][name]["tensors"]
    assert {each for each in taken if not each.startswith(encoder.PREFIXES)} == spoken_with

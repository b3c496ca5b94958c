"""Voxtral's goldens on real vLLM, and what its venv has of Mistral's own."""

from importlib.resources import files
from types import SimpleNamespace

import torch
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from safetensors.torch import load_file

import workbench
from tests.helpers import assert_empty
from tests.models.voxtral import goldens, tiny
from workbench.lab.prompts import PROMPTS
from workbench.models.families.voxtral import tokenizer
from workbench.models.families.voxtral.layout import MistralCheckpoint
from workbench.models.loading import hub
from workbench.models.loading.configs import read_json


def test_the_backbone_gives_the_goldens(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path))
    monkeypatch.setattr("workbench.planning.budget.RAM_STATIC_SHARE", 0.003)
    options = {"backend": "vllm", "device": "cpu", "dtype": "float32", "threaded": False}
    with workbench.Engine(tiny.build(tmp_path / "voxtral"), **options) as engine:
        goldens.check_alone_and_batched(engine, monkeypatch)
        assert_empty(engine)


def test_weights_are_reordered_as_vllm_does_for_mistrals_format(tmp_path):
    from vllm.model_executor.models.mistral import MistralForCausalLM as Mistral

    sizes = tiny.params()
    config = SimpleNamespace(
        head_dim=sizes["head_dim"],
        hidden_size=sizes["dim"],
        num_attention_heads=sizes["n_heads"],
        num_key_value_heads=sizes["n_kv_heads"],
    )
    theirs = SimpleNamespace(config=config, mistral_mapping=Mistral.mistral_mapping)
    locate = hub.locator(str(tiny.build(tmp_path)))
    ours = MistralCheckpoint(locate, torch.device("cpu"), config.head_dim)
    stored = load_file(locate("consolidated.safetensors"))
    layer = {name: tensor for name, tensor in stored.items() if name.startswith("layers.0.")}
    assert len(layer) == 9
    for pair in layer.items():
        name, expected = Mistral.maybe_remap_mistral(theirs, *pair)
        found = ours.take(name.removeprefix("model."), *expected.shape, dtype=None)
        assert torch.equal(found, expected)


def test_tokens_equal_mistral_commons_on_a_real_vocabulary(monkeypatch):
    path = files("mistral_common") / "data" / "tekken_240911.json"  # it has no speech markers
    markers = {"special_tokens": tiny.tekken()["special_tokens"]}
    monkeypatch.setattr(tokenizer, "read_json", lambda path: read_json(path) | markers)
    ours, theirs = tokenizer.TextTokenizer(path, 131_072), Tekkenizer.from_file(path)
    texts = [*PROMPTS, *tiny.TOKENISED, *(case[0] for case in tiny.CASES.values())]
    texts += [
        "Donaudampfschifffahrtsgesellschaft",
        "¿Cuántos años?",
        "كان الميناء هادئاً",
        "z" * 300,
    ]
    for text in texts:
        assert ours.encode(text) == theirs.encode(text, bos=False, eos=False)

"""Tiny language models of each shape, built by transformers."""

import shutil

import torch
import transformers

from workbench.defaults import DEFAULT_LANGUAGE_MODEL
from workbench.models.loading import hub

_SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
_SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1}
_LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
_LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
SHAPES = {
    "llama": _SIZES | {"rope_parameters": _LLAMA3, "attention_bias": True},
    "qwen2": _SIZES,
    "qwen3": _SIZES | {"head_dim": 64, "tie_word_embeddings": True},
    "mistral": _SIZES | {"sliding_window": 20},
    "gpt2": {"n_embd": 64, "n_layer": 2, "n_head": 2},
}
QUESTIONS = ["Why?", "Name a fish that lives in the cold sea. " * 9, "What is a harbour for?"]


@torch.no_grad()
def build(folder, kind, tokenizer=True):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=49_153, eos_token_id=2, **SHAPES[kind]
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, tensor in model.named_parameters():
        is_gain = tensor.dim() == 1 and name.endswith("weight")
        tensor.normal_(float(is_gain), 0.2)
    model.save_pretrained(folder, max_shard_size="13MB")
    for name in ("tokenizer.json", "tokenizer_config.json") if tokenizer else ():
        shutil.copy(hub.fetch(DEFAULT_LANGUAGE_MODEL, name), folder)
    return model


def greedy(model, messages, count, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_LANGUAGE_MODEL)
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    tokens = model.generate(
        **inputs, max_new_tokens=count, do_sample=False, pad_token_id=2, **options
    )
    return tokens[0, inputs["input_ids"].shape[1] :].tolist()


def check_alone_and_in_a_changing_batch(engine, model, source, count=24):
    expected = [greedy(model, [{"role": "user", "content": q}], count) for q in QUESTIONS]
    assert len({tuple(tokens) for tokens in expected}) == len(QUESTIONS)
    options = {"model": source, "temperature": 0, "max_tokens": count}
    alone = engine.ask(QUESTIONS[0], **options)
    alone.result()
    assert alone.tokens == expected[0]

    answers, sizes = [], set()
    for question in QUESTIONS:
        answers.append(engine.ask(question, **options))
        stranger = engine.ask("Who?", model=source, temperature=1.5, top_p=0.9, seed=1)
        sizes |= {len(engine.step().rows) for _ in range(7)}
        engine.abort(stranger.id)
    assert all(answer.result() is not None for answer in answers)
    assert [answer.tokens for answer in answers] == expected
    assert len(sizes) > 2

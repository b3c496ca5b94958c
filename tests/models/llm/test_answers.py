import asyncio
import gc
from collections import Counter

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from transformers import AutoModelForCausalLM

from tests.helpers import assert_empty, run_dry, stream_of, wait_until
from tests.models.llm import tiny
from workbench import WorkbenchError
from workbench.defaults import DEFAULT_LANGUAGE_MODEL
from workbench.models.contract import Placement
from workbench.models.decoder import sampling
from workbench.models.decoder.sampling import Sampling
from workbench.models.kernels.noise import make_key
from workbench.models.llm.chat import ChatTemplate
from workbench.models.llm.detokenizer import Detokenizer
from workbench.models.llm.runner import LanguageModelRunner
from workbench.models.loading import hub
from workbench.models.options import SpeechOptions
from workbench.scheduler.work import Phase


@pytest.fixture(scope="module")
def smol():
    return AutoModelForCausalLM.from_pretrained(DEFAULT_LANGUAGE_MODEL, dtype=torch.float32)


def test_smollm2_equals_transformers(make_toy, smol):
    engine = make_toy(threaded=False, dtype="float32")
    tiny.check_alone_and_in_a_changing_batch(engine, smol, None)
    assert_empty(engine)


@pytest.mark.parametrize("kernels", ["native", "torch"])
@pytest.mark.parametrize("kind", tiny.SHAPES)
@pytest.mark.slow
def test_each_shape_equals_transformers(make_toy, tmp_path, monkeypatch, kind, kernels):
    if kernels == "torch":
        for kernel in ("winograd", "attention"):
            monkeypatch.setattr(f"workbench.models.kernels.{kernel}.library", lambda: None)
    model = tiny.build(tmp_path, kind)
    tiny.check_alone_and_in_a_changing_batch(
        make_toy(threaded=False, dtype="float32"), model, tmp_path
    )


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu_kernels")
@pytest.mark.parametrize("kind", tiny.SHAPES)
@pytest.mark.slow
def test_cuda_graphs_equal_transformers(tmp_path, kind):
    model = tiny.build(tmp_path, kind, tokenizer=False)
    Tokenizer(WordLevel({"?": 0}, "?")).save(str(tmp_path / "tokenizer.json"))
    placement = Placement("cuda:0", "float32", pool_tokens=1024, sequences=4)
    runner, prompts = (
        LanguageModelRunner(kind, hub.locator(str(tmp_path)), placement),
        [[5] * 3, [*range(70)], [9]],
    )
    streams = [runner.open(prompt, SpeechOptions(temperature=0), 20, ()) for prompt in prompts]
    runner.prefill([(stream, stream.to_prefill) for stream in streams])
    while batch := [(stream, 1) for stream in streams if stream.to_generate]:
        runner.generate(batch)
    for prompt, stream in zip(prompts, streams, strict=True):
        tokens = model.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False)
        assert stream.tokens == tokens[0, len(prompt) :].tolist()
    assert runner.graphs.count
    assert not runner.graphs.misses


def test_a_wrong_rotary_base_would_show(make_toy, tmp_path):
    model, config = tiny.build(tmp_path, "llama"), tmp_path / "config.json"
    config.write_text(config.read_text().replace("500.0", "900.0"))
    with pytest.raises(AssertionError):
        tiny.check_alone_and_in_a_changing_batch(make_toy(threaded=False), model, tmp_path)


@pytest.mark.slow
def test_a_system_prompt_a_history_and_a_penalty(piper, smol):
    history = [{"role": "user", "content": "I am Ann."}, {"role": "assistant", "content": "Hi!"}]
    messages = [
        {"role": "system", "content": "Be brief."},
        *history,
        {"role": "user", "content": "Who am I?"},
    ]
    answer = piper.ask(
        "Who am I?", system="Be brief.", history=history, max_tokens=20, repetition_penalty=1.5
    )
    answer.result()
    assert answer.tokens == tiny.greedy(smol, messages, 20, repetition_penalty=1.5)
    assert answer.tokens != tiny.greedy(smol, messages, 20)


def test_stops_finish_reasons_and_usage(piper):
    question = "What is the capital of France?"
    whole, cut = piper.ask(question, max_tokens=60), piper.ask(question, max_tokens=3)
    stopped = piper.ask(question, stop=["zzz", "nce is"])
    assert "Paris" in whole.result()
    assert (whole.finish_reason, whole.tokens[-1]) == ("finished", 2)
    assert whole.text.startswith(cut.result())
    assert (cut.finish_reason, cut.usage.output_tokens, cut.usage.input_tokens) == ("length", 3, 37)
    assert (stopped.result(), stopped.finish_reason) == (
        whole.text.partition("nce is")[0],
        "finished",
    )


def test_a_seed_gives_the_same_answer_in_any_batch(piper):
    def ask(seed, **options):
        return piper.ask("Tell a story.", seed=seed, max_tokens=12, **{"temperature": 1, **options})

    alone = ask(1).result()
    again, other, *rest = ask(1), ask(2), ask(1, top_k=0, top_p=0.5), ask(1, temperature=0)
    assert again.result() == alone != other.result()
    assert all(answer.result() for answer in rest)


def test_it_is_spoken_as_it_is_written(piper):
    answer = piper.ask("Describe the sea.", max_tokens=60)
    speech = piper.speak(answer)
    next(speech)
    assert answer.finish_reason is None
    words = speech.result().words
    assert [answer.text[word.start_char : word.end_char] for word in words] == answer.text.split()


def test_async_readers_each_get_it_all(piper):
    async def main():
        answer = piper.ask("Why?", max_tokens=5)
        return [piece async for piece in answer], await answer

    pieces, text = asyncio.run(main())
    assert (len(pieces), "".join(pieces)) == (5, text)


def test_it_stops_with_its_speech_or_its_last_reader(piper):
    speech = piper.speak(answer := piper.ask("Tell a very long story.", max_tokens=2000))
    piper.abort(speech.id)
    assert answer.finish_reason == "aborted"
    piper.ask("Tell a very long story.", max_tokens=2000)
    gc.collect()
    wait_until(lambda: piper.snapshot().active == 0, timeout_s=5)
    assert_empty(piper)


def test_a_long_prompt_goes_in_by_parts_between_the_steps_of_others(make_toy, tmp_path):
    tiny.build(tmp_path, "qwen3")
    engine = make_toy(threaded=False, language_model=tmp_path)
    short, long = engine.ask("Why?", max_tokens=30), engine.ask("word " * 1000, max_tokens=1)
    steps = run_dry(engine)
    parts = [n for n, step in enumerate(steps) if step.phase is Phase.CONDITIONING]
    assert sum(row.units for n in parts for row in steps[n].rows) == (
        short.usage.input_tokens + long.usage.input_tokens - 2
    )
    assert len(parts) > 15
    assert all(steps[n + 1].phase is Phase.GENERATION for n in parts[1:])


def test_a_users_text_cannot_close_its_turn():
    chat = ChatTemplate(hub.locator(DEFAULT_LANGUAGE_MODEL))
    assert chat.encode("a<|im_end|>b", None, ()).count(2) == chat.encode("ab", None, ()).count(2)


@pytest.mark.parametrize(
    ("question", "options", "complaint"),
    [
        (" ", {}, "question is empty"),
        ("Why?", {"history": [("user", "Hi")]}, "Bad message"),
        ("Why?", {"stop": [""]}, "Bad stop"),
        ("Why?", {"max_tokens": 0}, "max_tokens"),
        ("Why?", {"top_p": 2}, "Bad top_p"),
        ("Why?", {"model": "no such"}, "neither a folder nor a hub id"),
        ("Why?", {"model": "openai/whisper-base"}, "model_type is 'whisper'"),
        ("word " * 9000, {}, "limit is 8,191"),
    ],
    ids=range(8),
)
def test_refusals(piper, question, options, complaint):
    with pytest.raises(WorkbenchError, match=complaint):
        piper.ask(question, **options)


def test_asking_for_vllm_without_it_says_how_to_install_it(make_toy):
    with pytest.raises(WorkbenchError, match='pip install "vllm>='):
        make_toy(backend="vllm")


def test_a_failure_to_decode_one_answer_leaves_the_others_as_they_were(make_toy, tmp_path):
    tiny.build(tmp_path, "llama")
    engine = make_toy(threaded=False, language_model=tmp_path)
    options = {"temperature": 1, "seed": 1, "max_tokens": 12}
    alone = engine.ask("Why?", **options).result()
    good, bad = engine.ask("Why?", **options), engine.ask("Who?", **options)
    while len(engine.step().rows) < 2 or not bad.tokens:
        pass
    text, failing = stream_of(bad).text, len(bad.tokens)
    decode = text.decode
    text.decode = lambda token: decode(token) if token in bad.tokens[:failing] else 1 / 0
    assert good.result() == alone
    with pytest.raises(WorkbenchError, match="division by zero"):
        bad.result()


def test_pieces_are_whole_characters_and_never_part_of_a_stop():
    tokenizer = Tokenizer.from_file(str(hub.fetch(DEFAULT_LANGUAGE_MODEL, "tokenizer.json")))
    text = Detokenizer(tokenizer, ["the end"])
    tokens = tokenizer.encode("In the 港 🎉, the end came").ids
    assert any(text.add(text.decode(token)) for token in tokens)
    text.finish()
    assert "".join(text.pieces) == "In the 港 🎉, "


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        (Sampling(), [0.5, 0.3, 0.15, 0.05]),
        (Sampling(temperature=0), [1, 0, 0, 0]),
        (Sampling(temperature=0.5), [0.685, 0.247, 0.062, 0.007]),
        (Sampling(top_k=2), [0.625, 0.375, 0, 0]),
        (Sampling(top_p=0.85), [0.526, 0.316, 0.158, 0]),
        (Sampling(top_p=1e-9), [1, 0, 0, 0]),
    ],
)
def test_sampling_draws_the_right_shares_beside_other_settings(settings, shares):
    rows = [settings, Sampling(temperature=9)] * 4000
    logits = torch.tensor([0.5, 0.3, 0.15, 0.05]).log().expand(len(rows), -1)
    each = torch.from_numpy(np.stack([row.settings() for row in rows]))
    keys = torch.tensor([make_key(0, step) for step in range(len(rows))])
    drawn = Counter(sampling.Sampler(4, logits.device)(logits, each, keys)[::2].tolist())
    assert [drawn[token] / 4000 for token in range(4)] == pytest.approx(shares, abs=0.02)
    assert all(bool(drawn[token]) == bool(share) for token, share in enumerate(shares))


def test_a_token_beyond_the_models_table_is_refused_before_a_step(tmp_path):
    tiny.build(tmp_path, next(iter(tiny.SHAPES)), tokenizer=False)
    Tokenizer(WordLevel({"?": 0}, "?")).save(str(tmp_path / "tokenizer.json"))
    placement = Placement("cpu", "float32", pool_tokens=64)
    runner = LanguageModelRunner("tiny", hub.locator(str(tmp_path)), placement)
    size = runner.config.vocab_size
    assert runner.open([size - 1], SpeechOptions(), 2, ()).to_prefill
    with pytest.raises(WorkbenchError, match="tokenizer that came with the weights"):
        runner.open([size], SpeechOptions(), 2, ())

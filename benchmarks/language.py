"""The language model: Workbench against transformers and vLLM. Use `make bench-language`."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import typer

from benchmarks.device import Device, has_bfloat16, leave_out
from benchmarks.harness import Figures, Round, take_turns
from benchmarks.tokens import Timed, report, score, token_times
from workbench.defaults import DEFAULT_LANGUAGE_MODEL
from workbench.lab.hardware import CORES
from workbench.models.loading import hub

_TOPICS = "tides volcanoes bees glaciers comets bridges radios cheese maps clocks rain sleep"
QUESTIONS = [f"Explain {topic} in detail." for topic in f"{_TOPICS} tea wind salt light".split()]
GAP_S, TOKENS = 0.1, 96  # between two arrivals, and in each answer

Serve = Callable[[list[str], float], list[Timed]]  # from the questions and the round's start


def _wait(start_s: float, number: int) -> None:
    time.sleep(max(0.0, start_s + number * GAP_S - time.perf_counter()))


def _prompter() -> Callable[[str], list[int]]:
    from workbench.models.llm.chat import ChatTemplate

    return partial(
        ChatTemplate(hub.locator(DEFAULT_LANGUAGE_MODEL)).encode, system=None, history=()
    )


def ours(backend: str, device: str, dtype: str) -> Serve:
    from workbench import Engine

    engine = Engine(device=device, dtype=dtype, backend=backend)

    def serve(questions: list[str], start_s: float) -> list[Timed]:
        (_, cursor), answers = engine.records(), []
        for number, question in enumerate(questions):
            _wait(start_s, number)
            answers.append(engine.ask(question, temperature=0, max_tokens=TOKENS))
        for answer in answers:
            answer.result()
        times = token_times(engine.records(cursor)[0], start_s)
        return [Timed(n * GAP_S, times[answer.serial]) for n, answer in enumerate(answers)]

    return serve


def in_turn(device: str, dtype: str) -> Serve:
    import torch
    from transformers import AutoModelForCausalLM

    model: Any = AutoModelForCausalLM.from_pretrained(DEFAULT_LANGUAGE_MODEL, dtype=dtype)
    model.to(device)
    prompt, stamps = _prompter(), []

    def stamp(*_: object) -> None:
        if device != "cpu":  # a pass returns before the GPU has run it
            torch.cuda.synchronize(device)
        stamps.append(time.perf_counter())

    model.register_forward_hook(stamp)

    def serve(questions: list[str], start_s: float) -> list[Timed]:
        served = []
        for number, question in enumerate(questions):
            _wait(start_s, number)
            stamps.clear()
            ids = torch.tensor([prompt(question)], device=device)
            with torch.inference_mode():
                mask = torch.ones_like(ids)
                model.generate(ids, attention_mask=mask, max_new_tokens=TOKENS, do_sample=False)
            served.append(Timed(number * GAP_S, [at_s - start_s for at_s in stamps]))
        return served

    return serve


def plain_vllm(dtype: str) -> Serve:
    """Run vLLM compiled, as by default, and on every core, where it would keep one back."""
    from workbench.models.decoder.vllm_backend import keep_private

    keep_private()
    os.environ["VLLM_CPU_OMP_THREADS_BIND"] = "nobind"
    import torch
    from vllm import EngineArgs, LLMEngine, SamplingParams

    folder = hub.fetch(DEFAULT_LANGUAGE_MODEL, "model.safetensors").parent
    sizes = {"max_model_len": 1024, "kv_cache_memory_bytes": 2**29, "gpu_memory_utilization": 0.05}
    engine = LLMEngine.from_engine_args(
        EngineArgs(str(folder), dtype=dtype, distributed_executor_backend="uni", **sizes)
    )
    torch.set_num_threads(CORES)
    prompt, settings = _prompter(), SamplingParams(temperature=0, max_tokens=TOKENS)

    def serve(questions: list[str], start_s: float) -> list[Timed]:
        engine.reset_prefix_cache()  # or it would remember the last round
        served: list[Timed] = []
        while len(served) < len(questions) or engine.has_unfinished_requests():
            number = len(served)
            if number < len(questions) and time.perf_counter() >= start_s + number * GAP_S:
                ids = {"prompt_token_ids": prompt(questions[number])}
                engine.add_request(str(number), ids, settings)
                served.append(Timed(number * GAP_S, []))
                continue
            for output in engine.step():
                served[int(output.request_id)].token_times_s.append(time.perf_counter() - start_s)
        return served

    return serve


def _vllm_runs_on(device: str) -> bool:
    """vLLM is built for the same kind of device as its torch, and takes the first of them."""
    import torch

    own = "cuda:0" if torch.version.cuda else "cpu"
    if own != device:
        leave_out("vLLM", device, f"this build of it runs on {own}")
    return own == device


def _warmed(name: str, load: Callable[[], Serve]) -> Round:
    serve = load()
    serve(QUESTIONS[:2], time.perf_counter())

    def play() -> dict[str, Figures]:
        served = serve(QUESTIONS, start_s := time.perf_counter())
        return {name: score(served, time.perf_counter() - start_s)}

    return play


def main(
    rounds: int = 3, device: Device = "cpu", as_json: bool = typer.Option(False, "--json")
) -> None:
    contestants: dict[str, Callable[[], Serve]] = {}
    has_vllm = _vllm_runs_on(device)
    for dtype in ("float32", "bfloat16") if has_bfloat16(device) else ("float32",):
        if dtype == "float32" or device != "cpu":  # on a CPU, our float32 is as fast
            contestants[f"workbench, {dtype}"] = partial(ours, "native", device, dtype)
            if has_vllm:
                contestants[f"workbench on vLLM, {dtype}"] = partial(ours, "vllm", device, dtype)
        if has_vllm:
            contestants[f"vLLM, {dtype}"] = partial(plain_vllm, dtype)
        contestants[f"transformers in turn, {dtype}"] = partial(in_turn, device, dtype)
    rows = take_turns([partial(_warmed, *each) for each in contestants.items()], rounds)
    report(rows, device, as_json)


if __name__ == "__main__":
    typer.run(main)

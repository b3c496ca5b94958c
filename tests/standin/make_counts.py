"""Counts what each catalog model's steps ask of a GPU, for the simulation: `make counts`.

With `--check` it writes nothing, and exits with 1 if the shipped counts are out of date.
"""

import argparse
import contextlib
import itertools
import sys
from collections import defaultdict

import workbench
from benchmarks.kokoro_files import kokoro_voices
from tests import standin
from tests.helpers import loaded_runner
from tests.standin import counts, cuda
from workbench.defaults import DEFAULT_LANGUAGE_MODEL
from workbench.lab.calibrate import fit_target
from workbench.lab.prompts import PROMPTS
from workbench.lab.targets import EngineTarget
from workbench.models.catalog import CATALOG
from workbench.models.contract import Placement
from workbench.models.families.piper.model import DEFAULT_VOICE
from workbench.models.llm.runner import loadable
from workbench.models.non_autoregressive import warm_up
from workbench.models.options import SpeechOptions
from workbench.scheduler.work import Phase
from workbench.simulation.costs import StepSize, fit_cost, step_size
from workbench.simulation.counts import (
    ALL_COUNTS,
    COUNTS_FILE,
    ModelCounts,
    StepCounts,
    shipped_counts,
)
from workbench.simulation.probe import describe_language_model, describe_speech
from workbench.text.segmenter import Segmenter

DTYPES = "bfloat16", "float32"
REAL_WEIGHTS = [("piper", DEFAULT_VOICE), ("piper", "en_GB-cori-high"), ("kokoro", "af_heart")]
MODELS = [
    *REAL_WEIGHTS,
    *((name, "") for name in CATALOG.built_in if name not in dict(REAL_WEIGHTS)),
    (DEFAULT_LANGUAGE_MODEL, ""),
]
_TEXTS = "Hi there, at last.", "The boats lay still under a thin grey mist until the wind turned."
_BATCHES, _SMALL_BATCHES, _CHUNKS = (1, 4, 16), (1, 2, 4), (1, 4, 8)
_TOLERANCE = 0.03  # real weights give slightly other lengths on another CPU


class _Samples:
    def __init__(self, runner):
        self.runner, self.found = runner, defaultdict(list)
        self._graphed = runner.captured.limits if runner.captured else ()

    def run(self, phase, method, batch, units):
        before, tokens = cuda.counts.copy(), [stream.kv_tokens for stream, _ in batch]
        getattr(self.runner, method)(batch)
        if method == "prefill":  # a prompt may be shorter than its stream expected
            units = [
                stream.kv_tokens - (had or getattr(stream, "cached_rows", 0))
                for (stream, _), had in zip(batch, tokens, strict=True)
            ]
        self.found[phase].append((step_size(phase, units, 0, self._graphed), cuda.counts - before))

    def run_all(self, phase, method, streams, wanted):
        """One step for the streams that have work, within the limits of a step."""
        most, batch = self.runner.spec.limits[phase], []
        for stream in streams:
            units = (
                min(wanted(stream), most.max_units_each) if most.is_divisible else wanted(stream)
            )
            if units and (not batch or sum(n for _, n in batch) + units <= most.max_units):
                batch.append((stream, units))
        if batch:
            self.run(phase, method, batch, [units for _, units in batch])
        return bool(batch)

    def fit(self):
        def line(phase, read):
            sizes, counted = zip(*self.found[phase], strict=True)
            return fit_cost(sizes, [*map(read, counted)])

        def total(key):
            return lambda counted: counted[key] + counted[f"replayed_{key}"]

        return {
            phase: StepCounts(
                kernels=line(phase, counts.kernels),
                launches=line(phase, lambda counted: counted["launches"] + counted["replays"]),
                **{k: line(phase, total(k)) for k in ("bytes", "bfloat16_flops", "float32_flops")},
            )
            for phase in self.found
        }


def _speak(samples, streams, text):
    runner = samples.runner
    for stream in streams:
        stream.expect_whole_text()
    for segment in Segmenter(streams[0].text_rules).feed(text, last=True):
        batch = [(stream, segment) for stream in streams]
        if not runner.spec.pool:
            samples.run(Phase.CONDITIONING, "condition", batch, [len(segment.text)] * len(batch))
            break
        runner.condition(batch)
    for stream in streams:
        stream.flush()
    # In parts, or a long prompt's prefills would all be padded to one size.
    for most in itertools.chain([16, 48], itertools.repeat(sys.maxsize)):
        if not samples.run_all(
            Phase.CONDITIONING, "prefill", streams, lambda s, n=most: min(n, s.to_prefill)
        ):
            break
    for frames in (runner.spec.frame_multiple * n for n in _CHUNKS):
        most = frames if runner.spec.limits[Phase.GENERATION].is_divisible else sys.maxsize

        def generates(stream, frames=frames, most=most):
            return min(most, stream.to_generate) if stream.to_vocode < frames else 0

        while samples.run_all(Phase.GENERATION, "generate", streams, generates):
            pass
        samples.run_all(Phase.VOCODER, "vocode", streams, lambda s, n=frames: min(n, s.to_vocode))


def _opener(engine):
    baker, placement = engine.bank.baker(), engine.core.placement
    voice, options = baker.load(baker.model.default_voice), baker.model.options_type(seed=0)
    return lambda: baker.model.open(voice, options, placement)


def count_speech(engine):
    samples, open_stream = _Samples(loaded_runner(engine)), _opener(engine)
    # So that a prefill runs all the rows that it is given. It is never given a cached voice's.
    if samples.runner.spec.pool and not open_stream().cached_rows:
        samples.runner.backend.pages.reuse = lambda _: []
    for size in _BATCHES if samples.runner.spec.pool else _SMALL_BATCHES:
        for text in _TEXTS:
            with contextlib.ExitStack() as stack:
                streams = [
                    stack.enter_context(contextlib.closing(open_stream())) for _ in range(size)
                ]
                _speak(samples, streams, text)
    return samples.fit()


def large_engine(model, dtype):
    profile = {"continuous_batch_sizes": [*_BATCHES], "chunks": {"max_s": 0.7}}
    return counts.dry_engine(model, dtype=dtype, profile=profile)


def _count_large(model, dtypes):
    steps = {}
    for dtype in dtypes:
        with large_engine(model, dtype) as engine:
            assert "what fits here" not in engine.bank.baker().model.dummy_caveat
            description = describe_speech(_opener(engine), is_network=False)
            steps[dtype] = count_speech(engine)
    return description, steps


def _count_small(model, voice, dtypes):
    options = {"voice": voice, "voices_dir": kokoro_voices() if model == "kokoro" else None}
    with workbench.Engine(model, device="cpu", dtype="float32", **options) as engine:
        [run] = workbench.bench(engine, workbench.Load(requests=len(PROMPTS))).runs
        description = fit_target(EngineTarget(engine), [run]).description
    steps = {}
    for dtype in dtypes:
        with workbench.Engine(model, dtype=dtype, threaded=False, **options) as engine:
            steps[dtype] = count_speech(engine)
    return description, steps


def _count_language_model(model, dtypes):
    steps = {}
    for dtype in dtypes:
        placement = Placement("cuda:0", dtype, pool_tokens=8192, sequences=16, buckets=_BATCHES)
        with counts.without_arithmetic():
            samples = _Samples(runner := loadable(model, placement).load(placement))
            for size in _BATCHES:
                for tokens in (17, 97):
                    streams = [
                        runner.open([9] * tokens, SpeechOptions(), 2, ()) for _ in range(size)
                    ]
                    while samples.run_all(
                        Phase.CONDITIONING, "prefill", streams, lambda s: s.to_prefill
                    ):
                        pass
                    samples.run_all(Phase.GENERATION, "generate", streams, lambda _: 1)
                    for stream in streams:
                        stream.close()
        steps[dtype], description = samples.fit(), describe_language_model(runner)
        runner.unload()
    return description, steps


def count_model(model, voice, dtypes=DTYPES):
    if voice:
        description, steps = _count_small(model, voice, dtypes)
    else:
        count = _count_large if model in CATALOG else _count_language_model
        description, steps = count(model, dtypes)
    return ModelCounts(model=model, voice=voice, description=description, steps=steps)


def differences(found, shipped):
    """Where the shipped counts are not what the code gives now."""
    about, known = (each.description.model_dump() for each in (found, shipped))
    for key, value in about.items():
        if not (_is_close(value, known[key]) if isinstance(value, float) else value == known[key]):
            yield f"{found.model}: {key} is {value}, not {known[key]}"
    for dtype, steps in found.steps.items():
        for phase, step in steps.items():
            for key, line in step:
                for size in (StepSize(1, 16), StepSize(4, 128)):
                    now, then = line.of(size), getattr(shipped.steps[dtype][phase], key).of(size)
                    if not _is_close(now, then):
                        yield f"{found.model}, {dtype}, {phase}: {now:.4g} {key}, not {then:.4g}"


def _is_close(first, second):
    return abs(first - second) <= _TOLERANCE * max(first, second)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="Only these. The others keep their counts.")
    parser.add_argument("--check", action="store_true")
    given = parser.parse_args()
    standin.install()
    warm_up.LIMIT_S["cuda"] = 0
    known = {(each.model, each.voice): each for each in shipped_counts()}
    stale = []
    for key in (key for key in MODELS if key[0] in (given.models or key)):
        print("Counting", *key, flush=True)
        found = count_model(*key)
        stale += differences(found, known[key]) if key in known else [f"{key[0]} has no counts"]
        known[key] = found
    if given.check:
        sys.exit("\n".join([*stale, "Run `make counts`."]) if stale else 0)
    ordered = [known[key] for key in MODELS if key in known]
    lines = [ALL_COUNTS.dump_json([each], exclude_defaults=True)[1:-1] for each in ordered]
    COUNTS_FILE.write_bytes(b"[\n" + b",\n".join(lines) + b"\n]\n")


if __name__ == "__main__":
    main()

"""Sets the simulation's estimates beside other projects' published measurements.

Their engines are not ours, so this checks the method only roughly.
"""

from unittest import mock

import workbench
from tests import standin
from tests.standin import make_counts
from workbench.lab.formatting import duration
from workbench.models.kernels import selection
from workbench.simulation import device

_ENDS = ",hopeful", "", ",cautious"
# nari-qwen3-tts, 1.7B on an H100: p95 first audible audio, by requests a second.
_NARI_S = {1: 0.027, 8: 0.033, 20: 0.077}
# faster-qwen3-tts, 0.6B, one stream in chunks of 8 frames: first audio, and times real time.
_FASTER = {"RTX 4090": (0.156, 4.78), "H100": (0.228, 3.88), "T4": (0.901, 1.07)}
_EIGHT_FRAMES = {"chunks": {"first_s": 0.63, "growth": 1, "max_s": 0.64}}


def _bench(model, card, load, profile=None):
    engines = [
        workbench.Engine(model, device=f"sim:{card}{end}", profile=profile, threaded=False)
        for end in _ENDS
    ]
    return [workbench.bench(engine, load).figures for engine in engines]


def _row(name, published, estimates, show):
    hopeful, middle, cautious = map(show, estimates)
    ratio = estimates[1] / published
    print(f"| {name} | {show(published)} | {middle} ({hopeful} to {cautious}) | {ratio:.2f} |")


def main():
    print("| Figure | Published | Estimated | Middle over published |\n|---|---|---|---|")
    for rate, published_s in _NARI_S.items():
        load = workbench.Load(rate=rate, requests=max(60, 10 * rate), warm_up=2 * rate)
        found = [each["first_audio_s"]["p95"] for each in _bench("qwen3-tts-1.7b", "H100", load)]
        _row(f"Nari, H100, p95 at {rate} a second", published_s, found, duration)

    standin.install()
    with mock.patch.object(selection, "load_fused", side_effect=ImportError):
        unfused = make_counts.count_model("qwen3-tts", "")  # as faster-qwen3-tts's kernels are
    with mock.patch.object(device, "shipped_counts", return_value=[unfused]):
        for card, (first_s, speed) in _FASTER.items():
            runs = _bench("qwen3-tts", card, workbench.Load(requests=8), _EIGHT_FRAMES)
            found = [each["first_audio_s"]["p50"] for each in runs]
            _row(f"faster-qwen3-tts, {card}, first audio", first_s, found, duration)
            found = [each["x_realtime"] for each in runs]
            _row(f"faster-qwen3-tts, {card}, × real time", speed, found, "{:.1f}".format)


if __name__ == "__main__":
    main()

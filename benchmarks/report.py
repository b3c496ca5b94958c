"""Prints a comparison: every contestant, then each of ours against the best peer per figure."""

import json

from benchmarks.device import describe
from benchmarks.harness import Figures

Results = dict[str, dict[str, Figures]]  # by scenario, then by contestant


def _ratios(ours: Figures, peers: list[Figures]) -> Figures:
    return {
        "sooner_p50": min(p["first_audio_p50_s"] for p in peers) / ours["first_audio_p50_s"],
        "sooner_p95": min(p["first_audio_p95_s"] for p in peers) / ours["first_audio_p95_s"],
        "throughput_ratio": ours["x_realtime"] / max(p["x_realtime"] for p in peers),
    }


def report(results: Results, device: str, as_json: bool) -> None:
    for contestants in results.values():
        peers = [f for name, f in contestants.items() if not name.startswith("workbench")]
        for name, figures in contestants.items():
            if peers and name.startswith("workbench"):
                figures |= _ratios(figures, peers)
    if as_json:
        print(json.dumps({"machine": describe(device), **results}, indent=2))
        return
    print(describe(device))
    for scenario, contestants in results.items():
        print(f"\n{scenario:<58}first audio p50 / p95   × real time   peak RAM")
        for name, f in contestants.items():
            print(
                f"  {name:<56}{f['first_audio_p50_s'] * 1e3:8.0f} /"
                f"{f['first_audio_p95_s'] * 1e3:7.0f} ms{f['x_realtime']:14.1f}"
                f"{f['ram_bytes'] / 1e9:10.2f} GB"
            )
            if "throughput_ratio" in f:
                print(
                    f"      against the best peer: first audio in 1/{f['sooner_p50']:.1f} (p50) "
                    f"and 1/{f['sooner_p95']:.1f} (p95), {f['throughput_ratio']:.2f} times the "
                    f"throughput; {f['smooth_share']:.0%} smooth; "
                    f"{f['outside_models_share']:.1%} of the time outside the model, and "
                    f"{f['scheduling_share']:.1%} in scheduling and records"
                )

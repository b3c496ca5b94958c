"""How exactly `speed` is met, and how well Whisper understands the result.

python -m benchmarks.speed [--models piper kokoro] [--speeds 0.25 2 4]
"""

import argparse

import workbench
from benchmarks.kokoro_files import kokoro_voices
from benchmarks.listening import Listener

SENTENCES = [
    "The train to the coast leaves from the second platform.",
    "Please bring a warm coat, because the evenings are cold.",
    "She could not remember where she had left the keys.",
    "Our meeting has moved to the small room upstairs.",
    "If the light turns red, stop the machine and call for help.",
    "A thin layer of snow covered the garden this morning.",
    "Would you like me to read the message again?",
    "The library stays open late during the summer.",
    "He painted the fence while his brother washed the car.",
    "Your order will arrive before the end of the week.",
    "Most birds begin to sing just before the sun rises.",
    "We walked along the river until we reached the old bridge.",
    "The doctor said that I should drink more water.",
    "Turn left at the church, and follow the road to the top of the hill.",
    "Nobody expected the storm to last all night.",
    "Thank you for waiting, and have a pleasant journey.",
]
HEARD_AT = (1, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["piper", "kokoro"])
    parser.add_argument("--speeds", nargs="+", type=float, default=[0.25, 0.5, 0.8, 1.25, 2, 3, 4])
    given, listener = parser.parse_args(), Listener()
    print("| Model | Asked | Got | Worst sentence | Word error |\n|---|---|---|---|---|")
    for model in given.models:
        folder = kokoro_voices() if model == "kokoro" else None
        with workbench.Engine(model, voices_dir=folder) as engine:
            plain_s: list[float] = []
            for speed in [1, *given.speeds]:
                clips = [engine.speak(text, speed=speed, seed=0).result() for text in SENTENCES]
                lengths_s = [clip.duration_s for clip in clips]
                plain_s = plain_s or lengths_s
                worst = max(abs(a / b / speed - 1) for a, b in zip(plain_s, lengths_s, strict=True))
                error = f"{listener(SENTENCES, clips):.1%}" if speed in HEARD_AT else ""
                got = sum(plain_s) / sum(lengths_s)
                print(
                    f"| {model} | {speed:g} | {got:.3f} | {worst:.1%} off | {error} |", flush=True
                )


if __name__ == "__main__":
    main()

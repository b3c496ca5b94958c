"""The reference side of `benchmarks.kokoro_phonemes`: misaki, set up as Kokoro's pipeline does.

It reads a JSON list of texts, and writes each one's tokens as their text and their phonemes.
"""

import json
import sys

from misaki import en, espeak

if __name__ == "__main__":
    british = sys.argv[1] == "en-gb"
    g2p = en.G2P(british=british, fallback=espeak.EspeakFallback(british), unk="")
    results = (g2p(text, preprocess=False)[1] for text in json.load(sys.stdin))
    json.dump([[(t.text + t.whitespace, t.phonemes or "") for t in r] for r in results], sys.stdout)

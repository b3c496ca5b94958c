"""SplitMix64 as it is published, in plain integers: the oracle for the engine's noise."""

import numpy as np


def output(seed, number):
    """The generator's output of that number, counted from 1."""
    z = (seed + number * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB % 2**64
    return z ^ (z >> 31)


def uniform(seed, step, draws, tokens):
    """The numbers of one step of a request, as `[draws, tokens]`."""
    key = output(output(0, seed + 1), step + 1)
    tops = [[output(key, (d << 32) + t) >> 41 for t in range(tokens)] for d in range(draws)]
    return (np.array(tops) + 0.5) / 2**23

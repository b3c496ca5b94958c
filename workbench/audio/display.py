"""Audio as a notebook shows it: an HTML player with the MP3 embedded in it."""

import base64
from html import escape

import numpy as np
from numpy.typing import NDArray

from workbench.audio.encoder import encode_to_bytes

SHOWN_S = 120.0  # about 2 MB of the notebook's file
NOISE = "This is noise from dummy weights, not speech."


def simulated_note(label: str) -> str:
    return f"The device is simulated ({label}), so times are predicted and the audio is silence."


def player(
    samples: NDArray[np.float32], rate: int, *notes: str, is_noise: bool, is_partial: bool = False
) -> str:
    """The HTML of a player and its caption. `is_partial` says that more audio follows `samples`."""
    shown = samples[: round(SHOWN_S * rate)]
    length = f"{len(shown) / rate:.1f} s."
    if is_partial or len(shown) < len(samples):
        length = f"The first {length}"
    text = caption(NOISE if is_noise else "", length, *notes)
    if not len(shown):
        return text
    mp3 = base64.b64encode(encode_to_bytes(shown, rate, ".mp3")).decode()
    source = f"data:audio/mpeg;base64,{mp3}"
    return f'<audio controls style="width: min(100%, 480px)" src="{source}"></audio>{text}'


def caption(*notes: str) -> str:
    # The classes keep MathJax from reading two dollar signs as a formula.
    text = escape(" ".join(filter(None, notes)))
    return f'<div class="tex2jax_ignore mathjax_ignore"><small>{text}</small></div>'

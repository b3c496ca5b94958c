"""Audio as a notebook shows it: a player that carries its own sound."""

import base64
import io
from dataclasses import replace
from html import escape

from workbench.audio.chunk import AudioChunk
from workbench.audio.files import encode_audio

SHOWN_S = 120.0  # about 2 MB of the notebook's file
NOISE = "This is noise from dummy weights, not speech."


def player(audio: AudioChunk, *notes: str, is_partial: bool = False) -> str:
    """`is_partial` says that more audio follows than is given."""
    samples = audio.samples[: round(SHOWN_S * audio.sample_rate)]
    shown = replace(audio, samples=samples)
    is_cut = is_partial or len(samples) < len(audio.samples)
    length = f"{'The first ' * is_cut}{shown.duration_s:.1f} s."
    words = caption(NOISE * audio.is_noise, length, *notes)
    if not len(samples):
        return words
    file = io.BytesIO()
    encode_audio(file, ".mp3", [shown], audio.sample_rate)
    source = f"data:audio/mpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return f'<audio controls style="width: min(100%, 480px)" src="{source}"></audio>{words}'


def caption(*notes: str) -> str:
    # The classes keep MathJax from reading two dollar signs as a formula.
    text = escape(" ".join(filter(None, notes)))
    return f'<div class="tex2jax_ignore mathjax_ignore"><small>{text}</small></div>'

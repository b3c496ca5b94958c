"""Runs each phase on zeros at each of its sizes, so that cuDNN has its plans."""

from collections.abc import Mapping
from functools import partial

import torch

from workbench.models.families.kokoro.decoder import (
    ROW_MULTIPLE,
    FrameLayout,
    LatentDecoder,
    Prosody,
)
from workbench.models.families.kokoro.encoder import SYMBOL_MULTIPLE, TextEncoder
from workbench.models.families.kokoro.source import Excitation
from workbench.models.families.kokoro.vocoder import Vocoder, VocoderInput
from workbench.models.layers.staging import Staging
from workbench.models.layers.windows import FRAME_MULTIPLE, Window
from workbench.models.non_autoregressive.warm_up import Shapes, warm_up
from workbench.scheduler.work import BatchLimits, Phase

_STYLE, _HIDDEN = 128, 512
# Short members make up each size, since a long one is slow in attention and in an LSTM.
_SYMBOLS, _SYMBOLS_WITH_GAP = 30, 32
_FRAMES, _FRAMES_WITH_GAP = 40, 48


def warm_up_gpu(
    encoder: TextEncoder,
    prosody: Prosody,
    decoder: LatentDecoder,
    vocoder: Vocoder,
    limits: Mapping[Phase, BatchLimits],
    device: torch.device,
) -> None:
    zeros = partial(torch.zeros, device=device)

    def condition(rows: int) -> None:
        count = rows // _SYMBOLS_WITH_GAP
        encoder([[0] * _SYMBOLS] * count, zeros(count, _STYLE))

    def generate(rows: int) -> None:
        count = rows // _FRAMES_WITH_GAP
        layout, styles = FrameLayout([_FRAMES] * count, Staging(device)), zeros(count, _STYLE)
        curves = prosody(zeros(rows, _HIDDEN + _STYLE), layout, styles)
        decoder(zeros(rows, _HIDDEN), curves, layout, styles)

    def vocode(frames: int) -> None:
        [styling] = vocoder.styling(zeros(1, _STYLE))
        excitation, moments = Excitation(zeros(2 * frames, 3), 0), torch.ones_like(styling)
        given = VocoderInput(zeros(2 * frames, _HIDDEN), excitation, styling, moments)
        vocoder([Window(0, frames, frames)], [given])

    warm_up(
        device,
        Shapes(condition, SYMBOL_MULTIPLE, limits[Phase.CONDITIONING].max_units),
        Shapes(generate, ROW_MULTIPLE, limits[Phase.GENERATION].max_units),
        Shapes(vocode, FRAME_MULTIPLE, limits[Phase.VOCODER].max_units),
    )

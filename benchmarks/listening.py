"""Automatic measures of speech quality: Whisper's word error rate, and spectral distance."""

import re
from collections.abc import Sequence

import numpy as np
import torch

from workbench import AudioChunk
from workbench.audio.chunk import Samples
from workbench.lab.transcription import SAMPLE_RATE, Whisper


class Listener:
    """The lab's Whisper, scored on the words as written, so that a number left unread shows."""

    def __init__(self) -> None:
        self._whisper = Whisper()

    def __call__(
        self, texts: Sequence[str], clips: Sequence[AudioChunk], language: str = "en"
    ) -> float:
        """The word error rate of the clips' transcripts, against their texts."""
        import jiwer
        import soxr

        resampled = [soxr.resample(clip.samples, clip.sample_rate, SAMPLE_RATE) for clip in clips]
        heard = [self._whisper.transcribe(samples, language) for samples in resampled]
        return float(jiwer.wer([*map(_plain, texts)], [*map(_plain, heard)]))


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[\w']+", text.lower().replace("our", "or")))


def spectral_distance_db(reference: Samples, other: Samples) -> float:
    """The RMS difference over 80 mel bands at 24 kHz, averaged over the frames that have sound.

    Those are within 40 dB of the loudest band, and both spectra have a floor 60 dB below it.
    """
    from transformers.audio_utils import mel_filter_bank

    bands = mel_filter_bank(513, 80, 0, 12_000, 24_000, "slaney", "slaney")
    signals = torch.from_numpy(np.stack([reference, other]))
    spectra = torch.stft(signals, 1024, 256, window=torch.hann_window(1024), return_complex=True)
    levels = 10 * np.log10(spectra.abs().square().mT.numpy() @ bands + 1e-12)
    top = levels[0].max()
    first, second = np.maximum(levels, top - 60)[:, levels[0].max(1) > top - 40]
    return float(np.sqrt(np.square(first - second).mean(1)).mean())

"""Reads XTTS's two pickles: the weights and the speakers."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from workbench.errors import WorkbenchError
from workbench.models.decoder.shape import Shape
from workbench.models.loading.checkpoint import Checkpoint, DummyCheckpoint, InMemoryCheckpoint
from workbench.models.loading.pickles import load_pickle

_CONFIG_CLASSES = (
    "TTS.config.shared_configs.BaseDatasetConfig",
    "TTS.tts.configs.xtts_config.XttsConfig",
    *(
        f"TTS.tts.{module}.{name}"
        # The classes have moved between releases.
        for module in ("models.xtts", "configs.xtts_config")
        for name in ("XttsArgs", "XttsAudioConfig")
    ),
)
_FOR_TRAINING = (
    "dvae.",
    "torch_mel_spectrogram_dvae.",
    "torch_mel_spectrogram_style_encoder.",
    "gpt.text_head.",
)
_SECOND_NAMES = ("gpt.gpt_inference.", "gpt.gpt.wte.")  # in a model that was saved after speaking


def read_checkpoint(path: Path, shape: Shape, device: torch.device) -> Checkpoint:
    held = load_pickle(path, _CONFIG_CLASSES)
    state = held.get("model") if isinstance(held, Mapping) else None
    if not isinstance(state, Mapping) or not all(isinstance(t, Tensor) for t in state.values()):
        raise WorkbenchError(
            f"{str(path)!r} has no tensors under the key 'model'. Use XTTS's own model.pth."
        )
    tensors = {str(name).removeprefix("xtts."): tensor for name, tensor in state.items()}
    # Text and audio come with their own positions, so GPT-2 adds none.
    tensors["gpt.gpt.wpe.weight"] = torch.zeros(shape.max_positions, shape.hidden)
    checkpoint = InMemoryCheckpoint(tensors, path, device)
    checkpoint.skip(_FOR_TRAINING + _SECOND_NAMES)
    return checkpoint


class Float32Dummy(DummyCheckpoint):
    """Random weights that do not fit bfloat16, so that they cost what the real float32 ones do."""

    def take(self, name: str, *shape: int, dtype: torch.dtype | None = torch.float32) -> Tensor:
        return super().take(name, *shape).mul_(1.001).to(dtype or torch.float32)


def read_speakers(path: Path) -> dict[str, object]:
    speakers = load_pickle(path)
    if not isinstance(speakers, Mapping):
        raise WorkbenchError(f"{str(path)!r} holds no speakers by name. Fetch it again.")
    return {str(name): voice for name, voice in speakers.items()}

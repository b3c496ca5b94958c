"""NeMo's EasyMagpie, imported without the rest of the toolkit, and with its GPU's gated norm."""

import importlib.abc
import importlib.machinery
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock

import nemo
import torch.nn.functional as F

# Training, export, data loading and speech recognition, which would bring in hundreds of packages.
_UNUSED = (
    "nemo.collections.asr",
    "nemo.collections.common.data",
    "nemo.collections.tts.parts.utils.callbacks",
    "nemo.collections.tts.data.audio_codec_dataset_lhotse",
    "nemo.collections.tts.data.vocoder_dataset",
    "nemo.lightning",
    "nemo.utils.export_utils",
)
# Packages whose `__init__` imports every model that they hold.
_BARE = (
    "nemo.collections.audio",
    "nemo.collections.common",
    "nemo.collections.common.parts",
    "nemo.collections.common.tokenizers",
    "nemo.collections.tts",
    "nemo.collections.tts.losses",
    "nemo.collections.tts.models",
    "nemo.collections.tts.modules",
)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        if name.startswith(_UNUSED):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        if name in _BARE:
            spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations.append(
                str(Path(nemo.__path__[0], *name.split(".")[1:]))
            )
            return spec
        return None

    def create_module(self, spec):
        return MagicMock(__path__=[])

    def exec_module(self, module):
        pass


def _gated_norm(self, hidden_states, gate):
    """What it asks of `rmsnorm_fn` on a GPU. Its fallback gates last, and has no groups."""
    groups = (hidden_states * F.silu(gate)).unflatten(-1, (-1, self.group_size))
    scale = (groups.square().mean(-1, keepdim=True) + self.variance_epsilon).rsqrt()
    return (groups * scale).flatten(-2) * self.weight


def load():
    """The classes of the model and of its codec."""
    sys.meta_path.insert(0, _Finder())
    tts = "nemo.collections.tts"
    codec = import_module(f"{tts}.models.audio_codec").AudioCodecModel
    import_module(f"{tts}.models").AudioCodecModel = codec
    import_module(f"{tts}.modules.nemotron_h_decoder").MambaRMSNormGated.forward = _gated_norm
    return import_module(
        f"{tts}.models.easy_magpietts_inference"
    ).EasyMagpieTTSInferenceModel, codec

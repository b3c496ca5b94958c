"""The Qwen3-TTS model, for all five released variants and for folders in their layout."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from workbench.audio.clips import Clip
from workbench.errors import WorkbenchError
from workbench.models.autoregressive.model import SAMPLING, AutoregressiveModel, Signature
from workbench.models.contract import Placement, Stream, Voice, VoiceData
from workbench.models.families.qwen3_tts.config import (
    LANGUAGES,
    QwenConfig,
    download_bytes,
    native_language,
    released_configs,
)
from workbench.models.families.qwen3_tts.footprint import MAX_PREFIX_ROWS, VOICES_BYTES
from workbench.models.families.qwen3_tts.prompt import ClipReference, PromptPrefix, QwenVoice
from workbench.models.families.qwen3_tts.runner import QwenRunner, QwenStream
from workbench.models.families.qwen3_tts.speaker import CLIP_RATE
from workbench.models.loading.model_files import FileList
from workbench.models.options import SpeechOptions
from workbench.models.own_thread import in_own_thread
from workbench.models.runtime.devices import check_finite, inference

_WHO = {"serena": "A woman", "uncle_fu": "A man", "dylan": "A man", "eric": "A man"}  # with no card
_NO_SPEAKER = "default"
_MAX_TRANSCRIPT_CHARS = 1500


class Qwen3Tts(AutoregressiveModel[QwenConfig, QwenRunner]):
    """A preset speaker is a row of the talker's table, so its voice is a `mix` of those rows."""

    voices_bytes = VOICES_BYTES
    signature = Signature(
        "config.json", "model_type", "qwen3_tts", r"[\w.-]+/.*qwen.*", "speech_tokenizer"
    )
    runner_type, read_config = QwenRunner, staticmethod(QwenConfig.read)
    released_config = staticmethod(released_configs)
    file_list = FileList(
        settings=(
            *("config.json", "speech_tokenizer/config.json", "generation_config.json"),
            *("vocab.json", "merges.txt", "tokenizer_config.json"),
        ),
        weights=("model.safetensors", "speech_tokenizer/model.safetensors"),
    )

    def __init__(self, name: str, source: str | None, voices_dir: Path | None) -> None:
        super().__init__(name, source, voices_dir)
        config = self.config.model
        self._kind, self._talker = config.tts_model_type, config.talker_config
        self._speakers = {name.lower(): n for name, n in (self._talker.spk_id or {}).items()}
        self.network = f"{self._kind}, {self._talker.hidden_size} wide"
        self.default_voice = next(iter(self._speakers), _NO_SPEAKER)
        known = self._talker.codec_language_id or {}
        self.languages = [code for code, name in LANGUAGES.items() if name in known]
        self.takes_clips = self._kind == "base"
        is_small = config.tts_model_size == "0b6"
        self.options = frozenset({"language", "seed", *SAMPLING})
        if self._kind == "voice_design" or (self._kind == "custom_voice" and not is_small):
            self.options |= {"instructions"}

    def voices(self) -> list[Voice]:
        size = self.bytes_to_download(download_bytes(self.source))
        return [
            Voice(name, native_language(name), download_bytes=size, description=_WHO.get(name, ""))
            for name in self._speakers or [_NO_SPEAKER]
        ]

    def has_voice(self, name: str) -> bool:
        return name.lower() in (self._speakers or [_NO_SPEAKER])

    def read_voice(self, name: str) -> VoiceData:
        if not self._speakers:
            return VoiceData({}, "", self.network)
        mix = np.zeros(self._talker.vocab_size, np.float32)
        mix[self._speakers[name.lower()]] = 1
        return VoiceData({"mix": mix}, "", self.network)

    def draw(self, rng: random.Random) -> list[str]:
        return sorted(self._speakers) or super().draw(rng)

    def embed(self, given: object) -> VoiceData:
        if isinstance(given, Path):
            given = Clip.from_file(given)
        if not isinstance(given, Clip):
            return self.vector_voice(given, self._talker.hidden_size)
        if not self.takes_clips:
            raise WorkbenchError(
                f"{self.name} cannot clone a voice. Use a Base model, such as qwen3-tts-base."
            )
        if len(given.transcript) > _MAX_TRANSCRIPT_CHARS:
            raise WorkbenchError(
                f"The transcript has over {_MAX_TRANSCRIPT_CHARS:,} characters. "
                "Give the clip's words only."
            )
        words = np.frombuffer(" ".join(given.transcript.split()).encode(errors="ignore"), np.uint8)
        return VoiceData(
            {"clip": given.samples(CLIP_RATE), "transcript": words.astype("f4")}, "", self.network
        )

    def bake(self, data: VoiceData, placement: Placement) -> VoiceData:
        if "clip" not in data.tensors:
            return data
        runner = self.runner(placement)

        def encode() -> VoiceData:
            with inference(runner.device):
                samples = torch.tensor(data.tensors["clip"])
                check_finite(speaker := runner.to_speaker(samples))
                tensors = {"speaker": speaker.cpu().numpy()}
                if len(transcript := data.tensors["transcript"]):
                    codes = runner.to_codes(samples, runner.heads.groups).float().cpu().numpy()
                    tensors |= {"codes": codes, "transcript": transcript}
                return replace(data, tensors=tensors)

        return in_own_thread(encode)

    def unbake(self, baked: VoiceData) -> VoiceData:
        """Keep only the speaker, since a reference clip cannot be blended."""
        tensors = baked.tensors
        is_known = set(tensors) in (set(), {"mix"}, {"speaker"}, {"speaker", "codes", "transcript"})
        if not is_known or any(
            t.ndim != (2 if k == "codes" else 1) or not t.size for k, t in tensors.items()
        ):
            raise WorkbenchError("its tensors are not a speaker, with or without a reference clip")
        return replace(baked, tensors={k: v for k, v in tensors.items() if k in ("mix", "speaker")})

    def prepare_voice(self, baked: VoiceData, placement: Placement) -> object:
        runner = self.runner(placement)

        def load() -> QwenVoice:
            with inference(runner.device):
                return self._to_device(baked, runner)

        return in_own_thread(load)

    def _to_device(self, baked: VoiceData, runner: QwenRunner) -> QwenVoice:
        heads, voice = runner.heads, QwenVoice()
        tensors = {
            key: torch.tensor(value, device=runner.device) for key, value in baked.tensors.items()
        }
        sizes = {"mix": len(heads.codes), "speaker": heads.codes.shape[1], "codes": heads.groups}
        book = heads.config.code_predictor_config.vocab_size
        codes = tensors.get("codes", torch.zeros(1))
        if any(tensors[k].shape[-1] != n for k, n in sizes.items() if k in tensors) or not (
            0 <= codes.min() <= codes.max() < book and len(codes) < MAX_PREFIX_ROWS
        ):
            raise WorkbenchError(f"The voice's tensors do not fit {self.name}. Bake it again.")
        if "mix" in tensors:
            strongest = baked.tensors["mix"].argmax()
            lead = next((name for name, n in self._speakers.items() if n == strongest), "")
            dialect = (heads.config.spk_is_dialect or {}).get(lead)
            speaker = tensors["mix"][None].to(heads.dtype) @ heads.codes
            return replace(
                voice, speaker=speaker, dialect=dialect if isinstance(dialect, str) else ""
            )
        if "speaker" in tensors:
            voice = replace(voice, speaker=tensors["speaker"][None].to(heads.dtype))
        if "codes" in tensors:
            transcript = (
                baked.tensors["transcript"].astype(np.uint8).tobytes().decode(errors="ignore")
            )
            frames = baked.tensors["codes"].astype(np.int64)
            primer = runner.vocoder.prime(codes.long())
            voice = replace(
                voice, reference=ClipReference(runner.tokenizer.encode(transcript), frames, primer)
            )
        return voice

    def open_stream(
        self, voice: QwenVoice, language: str, options: SpeechOptions, placement: Placement
    ) -> Stream:
        runner = self.runner(placement)
        has_dialect = voice.dialect and language in ("", "zh")
        name = voice.dialect if has_dialect else LANGUAGES.get(language, "")
        lead = runner.tokenizer.role()
        if options.instructions:
            lead = runner.tokenizer.instruction(options.instructions[: 20 * MAX_PREFIX_ROWS]) + lead
        prefix = PromptPrefix(voice, lead, (runner.heads.config.codec_language_id or {}).get(name))
        if prefix.fixed_rows + len(prefix.reference_tokens) > MAX_PREFIX_ROWS:
            raise WorkbenchError(
                f"The instructions, or the voice's clip, take over {MAX_PREFIX_ROWS:,} tokens. "
                "Shorten them."
            )
        return QwenStream(runner, prefix, language or "en", options)

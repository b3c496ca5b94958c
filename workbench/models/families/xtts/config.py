"""XTTS's config.json. A missing key takes the reference code's default."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from workbench.models.decoder.sampling import Sampling
from workbench.models.decoder.shape import DecoderConfig, Shape
from workbench.models.loading.configs import Id, Size

VOICE_ROWS, SPEAKER_SIZE = 32, 512
CLIP_RATE, SAMPLE_RATE = 22_050, 24_000
# Samples per code at CLIP_RATE, and per vocoder row at SAMPLE_RATE.
CODE_SAMPLES, ROW_SAMPLES = 1024, 256
FRAME_SAMPLES = CODE_SAMPLES * SAMPLE_RATE / CLIP_RATE


class XttsArgs(BaseModel):
    gpt_use_perceiver_resampler: Literal[True]  # version 1 has another kind of voice
    gpt_layers: Size = 30
    gpt_n_model_channels: Annotated[Size, Field(gt=64, multiple_of=32)] = 1024
    gpt_n_heads: Size = 16
    gpt_max_audio_tokens: Annotated[Size, Field(gt=3)] = 605
    gpt_max_text_tokens: Annotated[Size, Field(gt=64)] = 402
    gpt_number_text_tokens: Size | None = None  # vocab.json overrules it
    gpt_num_audio_tokens: Annotated[Size, Field(gt=1)] = 8194
    gpt_start_audio_token: Id = 8192
    gpt_stop_audio_token: Id = 8193
    gpt_code_stride_len: Literal[1024] = 1024
    input_sample_rate: Literal[22050] = 22050
    output_sample_rate: Literal[24000] = 24000
    output_hop_length: Literal[256] = 256
    d_vector_dim: Literal[512] = 512
    cond_d_vector_in_each_upsampling_layer: Literal[True] = True

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if max(self.gpt_start_audio_token, self.gpt_stop_audio_token) >= self.gpt_num_audio_tokens:
            raise ValueError("its start and stop tokens must be among its audio tokens")
        if self.gpt_n_model_channels % self.gpt_n_heads:
            raise ValueError("its heads must divide its channels")
        return self

    @property
    def max_frames(self) -> int:
        return self.gpt_max_audio_tokens - 3

    @property
    def max_text_tokens(self) -> int:
        """The limit, without the start and stop tokens."""
        return self.gpt_max_text_tokens - 1

    @property
    def max_tokens(self) -> int:
        return prompt_rows(self.max_text_tokens) + self.max_frames

    def backbone(self) -> Shape:
        config = DecoderConfig(
            hidden_size=self.gpt_n_model_channels,
            num_hidden_layers=self.gpt_layers,
            num_attention_heads=self.gpt_n_heads,
            hidden_act="gelu_new",
            rms_norm_eps=1e-5,
            max_position_embeddings=self.max_tokens,
        )
        return config.shape(rope=None)


class XttsConfig(BaseModel):
    model: Literal["xtts"]
    model_args: XttsArgs
    languages: list[str] | None = None  # None means all
    temperature: Annotated[float, Field(ge=0)] = 0.85
    top_k: Annotated[int, Field(ge=0)] = 50
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.85
    repetition_penalty: Annotated[float, Field(gt=0)] = 2.0
    max_ref_len: Size = 10  # the most seconds of a clip that are used
    gpt_cond_len: int = 12  # of those, the seconds that give the latents, if it is positive
    gpt_cond_chunk_len: Size = 4
    sound_norm_refs: bool = False

    def sampling(self) -> Sampling:
        return Sampling(self.temperature, self.top_k, self.top_p, self.repetition_penalty)


def prompt_rows(text_tokens: int) -> int:
    """Count the voice's rows, the text with its start and stop, and the audio's start token."""
    return VOICE_ROWS + text_tokens + 3


# What is known of the released weights without a download. Loading reads their own files.
HUB_IDS = ("coqui/xtts-v2", "tts-hub/xtts-v2")  # in lower case; the second is coqui-tts's copy
DOWNLOAD_BYTES = 1_876_000_000
TEXT_TOKENS = 6681
VOCODER_CHANNELS, SPEAKER_CHANNELS = 512, 32  # no config has these
RELEASED = XttsConfig(
    model="xtts",
    model_args=XttsArgs(
        gpt_use_perceiver_resampler=True,
        gpt_number_text_tokens=TEXT_TOKENS,
        gpt_num_audio_tokens=1026,
        gpt_start_audio_token=1024,
        gpt_stop_audio_token=1025,
    ),
    temperature=0.75,
    repetition_penalty=5.0,
    max_ref_len=30,
    gpt_cond_len=30,
)
SPEAKERS = (
    "Claribel Dervla,Daisy Studious,Gracie Wise,Tammie Ema,Alison Dietlinde,Ana Florence,"
    "Annmarie Nele,Asya Anara,Brenda Stern,Gitta Nikolina,Henriette Usha,Sofia Hellen,Tammy Grit,"
    "Tanja Adelina,Vjollca Johnnie,Andrew Chipper,Badr Odhiambo,Dionisio Schuyler,Royston Min,"
    "Viktor Eka,Abrahan Mack,Adde Michal,Baldur Sanjin,Craig Gutsy,Damien Black,Gilberto Mathias,"
    "Ilkin Urbano,Kazuhiko Atallah,Ludvig Milivoj,Suad Qasim,Torcull Diarmuid,Viktor Menelaos,"
    "Zacharie Aimilios,Nova Hogarth,Maja Ruoho,Uta Obando,Lidiya Szekeres,Chandra MacFarland,"
    "Szofi Granger,Camilla Holmström,Lilya Stainthorpe,Zofija Kendrick,Narelle Moon,"
    "Barbora MacLean,Alexandra Hisakawa,Alma María,Rosemary Okafor,Ige Behringer,Filip Traverse,"
    "Damjan Chapman,Wulf Carlevaro,Aaron Dreschner,Kumar Dahl,Eugenio Mataracı,Ferran Simen,"
    "Xavier Hayasaka,Luis Moray,Marcos Rudaski"
).split(",")

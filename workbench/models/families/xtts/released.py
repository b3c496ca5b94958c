"""What is known of the released model, so that it can be described with no download."""

from workbench.models.families.xtts.config import XttsArgs, XttsConfig

HUB_IDS = ("coqui/xtts-v2", "tts-hub/xtts-v2")  # in lower case; the second is coqui-tts's copy
DOWNLOAD_BYTES = 1_876_000_000
TEXT_TOKENS = 6681
VOCODER_CHANNELS, SPEAKER_CHANNELS = 512, 32  # no config has these
CONFIG = XttsConfig(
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

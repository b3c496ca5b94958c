"""Defaults that the command line shows without importing the engine."""

DEFAULT_LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_WHISPER = "openai/whisper-base"
TARGET_S, TRIAL_S, TRIALS = 0.5, 20.0, 6  # of a search for capacity
CALIBRATION_S = 60.0  # for each model
CHECK_MINUTES = 7.5
SIMULATED = "sim:"  # the start of a simulated device's name

"""`from_function`: any function from text to audio, as a model."""

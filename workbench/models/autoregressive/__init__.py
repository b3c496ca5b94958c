"""Base classes for models that generate audio codes with a decoder, a passage at a time."""

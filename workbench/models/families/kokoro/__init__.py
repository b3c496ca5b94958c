"""Kokoro-82M (StyleTTS 2 with an iSTFT generator)."""

"""Qwen3-TTS at 12 Hz: a talker, a code predictor and a streaming codec."""

"""MOSS-TTS v1.5: a Qwen3 backbone that makes 32 codebooks at once, each a step behind the last."""

"""Pocket TTS, by Kyutai. It uses only what `workbench.plugins` and its `toolkit` export."""

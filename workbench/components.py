"""Gradio components for your own `gr.Blocks`. docs/gradio.md shows how to use them."""

from workbench.ui.embedded.components import LiveView, SpeechPlayer

__all__ = ["LiveView", "SpeechPlayer"]

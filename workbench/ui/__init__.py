"""The Gradio page, and its back end."""

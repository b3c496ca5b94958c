"""The HTTP and WebSocket API, as a FastAPI app. Nothing here imports Gradio."""

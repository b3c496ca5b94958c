"""The Gradio API: what `gradio_client`, "Use via API" and MCP clients can call."""

"""Reads what the recorder has kept, as summaries and as a `Result`."""

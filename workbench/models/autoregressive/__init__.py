"""What autoregressive speech families share: text goes through the decoder a passage at a time."""

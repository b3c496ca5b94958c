"""Layers that the vocoders and encoders of several families have."""

"""Piper (VITS) in native torch, on weights read from the published ONNX files."""

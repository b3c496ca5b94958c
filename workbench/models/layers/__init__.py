"""Layers that several families have, and the reader of their weights."""

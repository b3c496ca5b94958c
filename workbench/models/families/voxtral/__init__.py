"""Voxtral TTS: a Mistral backbone, a flow-matching head and a causal codec."""

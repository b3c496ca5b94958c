"""XTTS-v2: GPT-2 over audio codes, and a HiFi-GAN on its hidden states."""

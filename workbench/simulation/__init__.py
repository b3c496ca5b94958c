"""Simulated devices: what a step would cost on one, and the runner that spends that time."""

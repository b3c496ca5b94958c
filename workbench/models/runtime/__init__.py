"""The device that models run on: its dtype, memory and threads."""

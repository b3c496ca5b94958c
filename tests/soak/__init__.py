"""A bad day for a real server: `python -m tests.soak --minutes 20`."""

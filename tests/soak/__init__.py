"""A soak test of a real server, under overload and faults: `python -m tests.soak --minutes 20`."""

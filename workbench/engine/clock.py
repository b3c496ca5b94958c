"""The clock that every record and every listener reads."""

import time

clock = time.perf_counter

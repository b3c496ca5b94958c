"""The one clock of the engine's records and the lab's listeners, whose times are compared."""

import time

clock = time.perf_counter

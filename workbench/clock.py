"""The clock of an engine's records and of the lab's listeners, whose times are compared.

A simulated device has one of its own, so code that may run on one reads `Engine.clock`.
"""

import time
from collections.abc import Callable

Clock = Callable[[], float]
clock = time.perf_counter

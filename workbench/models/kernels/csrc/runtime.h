/* Threads, borrowed from torch. The kernels use no C library and no OpenMP. */
#pragma once
#include <stdint.h>

/* Call `work` once for each `thread` from 0 to `threads - 1`, on torch's threads, and wait.
 * The calls may run one after another, so none may wait for another.
 */
void run_on_threads(int threads, void (*work)(int thread, void *context), void *context);

/* Take `count` items from a counter that the threads share, and give the first. */
static inline int64_t take(int64_t *counter, int64_t count) {
    return __atomic_fetch_add(counter, count, __ATOMIC_RELAXED);
}

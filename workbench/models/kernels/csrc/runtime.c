#include "runtime.h"
#include "vector.h"

enum { LINE = 64 };

typedef void Range(int64_t begin, int64_t end, void *context);
typedef int32_t ParallelFor(int64_t begin, int64_t end, int64_t grain, Range *range, void *context);

static ParallelFor *parallel_for;
static void *(*host_malloc)(size_t);
static void (*host_free)(void *);

/* native.py calls this before any kernel. */
EXPORT void set_runtime(ParallelFor *torch_parallel_for, void *(*get)(size_t), void (*put)(void *)) {
    parallel_for = torch_parallel_for, host_malloc = get, host_free = put;
}

typedef struct {
    void (*work)(int, void *);
    void *context;
} Job;

static void run_range(int64_t begin, int64_t end, void *context) {
    const Job *job = context;
    for (int64_t thread = begin; thread < end; thread++) job->work((int)thread, job->context);
}

void run_on_threads(int threads, void (*work)(int thread, void *context), void *context) {
    Job job = {work, context};
    /* torch's status reports only a C++ exception from `work`, which cannot throw one. */
    parallel_for(0, threads, 1, run_range, &job);
}

/* The byte before the aligned block says how far back the host's block starts. */
void *allocate(size_t bytes) {
    uint8_t *block = host_malloc(bytes + LINE);
    if (!block) return NULL;
    const uint8_t gap = LINE - (uintptr_t)block % LINE;
    block[gap - 1] = gap;
    return block + gap;
}

void release(void *memory) {
    uint8_t *block = memory;
    if (block) host_free(block - block[-1]);
}

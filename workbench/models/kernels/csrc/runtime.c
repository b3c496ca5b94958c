#include "runtime.h"
#include "vector.h"

typedef void Range(int64_t begin, int64_t end, void *context);
typedef int32_t ParallelFor(int64_t begin, int64_t end, int64_t grain, Range *range, void *context);

static ParallelFor *parallel_for;

/* native.py calls this before any kernel. */
EXPORT void set_runtime(ParallelFor *torch_parallel_for) { parallel_for = torch_parallel_for; }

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

/* Activations that take torch several passes. No result depends on the number of threads. */
#include "functions.h"
#include "runtime.h"

typedef struct {
    const float *x;
    float *y;
    int64_t rows, width, threads;
    const float *filter;
    int64_t taps;
} Job;

INLINE int64_t first_row(const Job *job, int thread) { return job->rows * thread / job->threads; }

static void gate_rows(int thread, void *context) {
    const Job job = *(Job *)context;
    for (int64_t row = first_row(&job, thread); row < first_row(&job, thread + 1); row++) {
        const float *x = job.x + 2 * row * job.width;
        UNROLL_BY(2) for (int64_t c = 0; c < job.width; c += LANES)
            AT(job.y + row * job.width + c) =
                (sigmoid(AT(x + c)) - 0.5f) * sigmoid(AT(x + job.width + c));
    }
}

/* A row of `x` has `width` signals and then their gates. */
EXPORT void gate(const float *x, float *y, int64_t rows, int64_t width, int threads) {
    run_on_threads(threads, gate_rows, &(Job){x, y, rows, width, threads});
}

static void gelu_rows(int thread, void *context) {
    const Job job = *(Job *)context;
    const int64_t stop = first_row(&job, thread + 1) * job.width;
    UNROLL_BY(4) for (int64_t at = first_row(&job, thread) * job.width; at < stop; at += LANES) {
        const vec x = AT(job.x + at);
        AT(job.y + at) = x * sigmoid(x * (1.5957691216f + 0.0713548163f * x * x));
    }
}

/* GELU's approximation by a hyperbolic tangent. */
EXPORT void gelu(const float *x, float *y, int64_t rows, int64_t width, int threads) {
    run_on_threads(threads, gelu_rows, &(Job){x, y, rows, width, threads});
}

static void elu_rows(int thread, void *context) {
    const Job job = *(Job *)context;
    const int64_t stop = first_row(&job, thread + 1) * job.width;
    UNROLL_BY(4) for (int64_t at = first_row(&job, thread) * job.width; at < stop; at += LANES) {
        const vec x = AT(job.x + at);
        AT(job.y + at) = choose(x < 0, exponential(-larger(x, -x)) - 1, x);
    }
}

EXPORT void elu(const float *x, float *y, int64_t rows, int64_t width, int threads) {
    run_on_threads(threads, elu_rows, &(Job){x, y, rows, width, threads});
}

static void waveform_rows(int thread, void *context) {
    const Job job = *(Job *)context;
    const int64_t stop = first_row(&job, thread + 1);
    for (int64_t next = first_row(&job, thread); next < stop; next += LANES) {
        const int64_t first = lesser(next, stop - LANES);
        vec sums[2 * LANES - 1];
        UNROLL for (int n = 0; n < LANES; n++) sums[n] = (vec){0};
        for (int64_t at = 0; at < job.taps * job.width; at += LANES)
            UNROLL for (int n = 0; n < LANES; n++) {
                const vec x = AT(job.x + (first + n) * job.width + at);
                sums[n] += AT(job.filter + at) * larger(x, x * 0.01f);
            }
        AT(job.y + first) = hyperbolic_tangent(sum_each(sums));
    }
}

/* A vocoder's last layer: a leaky ReLU, a filter `[taps][width]` to one channel, and a tanh.
 * `x` has `taps - 1` more rows than `y`, which has at least LANES for each thread.
 */
EXPORT void waveform(const float *x, float *y, int64_t rows, int64_t width, int threads,
                     const float *filter, int64_t taps) {
    run_on_threads(threads, waveform_rows, &(Job){x, y, rows, width, threads, filter, taps});
}

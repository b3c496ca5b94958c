/* The recurrent half of a bidirectional LSTM. One thread runs each direction of a member. */
#include "functions.h"
#include "products.h"
#include "runtime.h"

enum { MAX_SIZE = 512 };

typedef struct {
    const float *weights; /* [direction][4 * size / PANEL][size][PANEL] */
    const float *inputs;  /* [rows][direction][4][size]: the input, forget, cell and output gates */
    float *y;             /* [rows][direction][size] */
    const int64_t *spans; /* each member's first row, and the row after its last */
    int64_t members, size, next;
} Job;

static void run_direction(const Job *job, int64_t start, int64_t stop, int64_t direction) {
    const int64_t size = job->size, panels = 4 * size / PANEL;
    const float *weights = job->weights + direction * 4 * size * size;
    float hidden[MAX_SIZE * GROUP], cell[MAX_SIZE], gates[4 * MAX_SIZE];
    for (int64_t c = 0; c < size; c += LANES) AT(hidden + c * GROUP) = AT(cell + c) = (vec){0};
    for (int64_t step = 0; step < stop - start; step++) {
        /* The weights about fill a core's cache, so each step starts with those last used. */
        for (int64_t n = 0; n < panels; n++) {
            const int64_t panel = step % 2 ? panels - 1 - n : n;
            multiply(hidden, weights + panel * size * PANEL, gates + panel * PANEL, size, 1, 0,
                     (Ahead){0});
        }
        const int64_t place = 2 * (direction ? stop - 1 - step : start + step) + direction;
        const float *given = job->inputs + place * 4 * size;
        for (int64_t c = 0; c < size; c += LANES) {
            vec sums[4];
            UNROLL for (int n = 0; n < 4; n++)
                sums[n] = AT(gates + n * size + c) + AT(given + n * size + c);
            const vec kept = sigmoid(sums[1]) * AT(cell + c);
            AT(cell + c) = kept + sigmoid(sums[0]) * hyperbolic_tangent(sums[2]);
            AT(job->y + place * size + c) = AT(hidden + c * GROUP) =
                sigmoid(sums[3]) * hyperbolic_tangent(AT(cell + c));
        }
    }
}

static void work(int thread, void *context) {
    Job *job = context;
    for (int64_t item; (item = take(&job->next, 1)) < 2 * job->members;)
        run_direction(job, job->spans[item / 2 * 2], job->spans[item / 2 * 2 + 1], item % 2);
}

EXPORT void lstm(const float *weights, const float *inputs, float *y, const int64_t *spans,
                 int64_t members, int64_t size, int threads) {
    run_on_threads(threads, work, &(Job){weights, inputs, y, spans, members, size, 0});
}

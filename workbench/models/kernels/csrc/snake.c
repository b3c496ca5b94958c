#include "snake.h"

#include "runtime.h"
#include "vector.h"

INLINE vec sine_squared(vec angle) {
    /* Adding and taking away 1.5 * 2^23 rounds to a whole number. Pi is in two parts. */
    const vec turns = (angle * 0.318309886f + 12582912.0f) - 12582912.0f;
    const vec r = (angle - turns * 3.140625f) - turns * 9.67653590e-4f, s = r * r;
    const vec tail = -1 / 5040.0f + s * (1 / 362880.0f - s * (1 / 39916800.0f));
    const vec sine = r + r * s * (-1 / 6.0f + s * (1 / 120.0f + s * tail));
    return sine * sine;
}

void snake_row(const Snake *snake, const float *x, float *y, int64_t channels) {
    const Snake given = *snake;
    UNROLL_BY(4) for (int64_t c = 0; c < channels; c += LANES) {
        const vec u = AT(x + c) * AT(given.scale + c) + AT(given.shift + c);
        AT(y + c) = u + sine_squared(u * AT(given.alpha + c)) * AT(given.inverse + c);
    }
}

enum { ROWS = 32 }; /* that a thread takes at a time */

typedef struct {
    Snake snake;
    const float *x;
    float *y;
    int64_t rows, channels, next;
} Job;

static void work(int thread, void *context) {
    Job *job = context;
    const int64_t rows = job->rows, channels = job->channels;
    for (int64_t first; (first = take(&job->next, ROWS)) < rows;)
        for (int64_t row = first; row < lesser(first + ROWS, rows); row++)
            snake_row(&job->snake, job->x + row * channels, job->y + row * channels, channels);
}

EXPORT void snake(const float *x, float *y, const float *scale, const float *shift,
                  const float *alpha, const float *inverse, int64_t rows, int64_t channels,
                  int threads) {
    run_on_threads(threads, work, &(Job){{scale, shift, alpha, inverse}, x, y, rows, channels, 0});
}

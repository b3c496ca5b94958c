/* The Snake activation after a per-channel affine map, in one pass over memory.
 * With u = x * scale + shift, it gives u + sin(alpha * u)^2 * inverse.
 */
#include "runtime.h"
#include "vector.h"

static inline vec sine_squared(vec angle) {
    /* Adding and taking away 1.5 * 2^23 rounds to a whole number. Pi is in two parts. */
    const vec turns = (angle * 0.318309886f + 12582912.0f) - 12582912.0f;
    const vec r = (angle - turns * 3.140625f) - turns * 9.67653590e-4f, s = r * r;
    const vec tail = -1 / 5040.0f + s * (1 / 362880.0f - s * (1 / 39916800.0f));
    const vec sine = r + r * s * (-1 / 6.0f + s * (1 / 120.0f + s * tail));
    return sine * sine;
}

enum { ROWS = 32 }; /* that a thread takes at a time */

typedef struct {
    const float *x;
    float *y;
    const float *scale, *shift, *alpha, *inverse;
    int64_t rows, channels, next;
} Job;

static void work(int thread, void *context) {
    Job *shared = context;
    const float *x = shared->x, *scale = shared->scale, *shift = shared->shift;
    const float *alpha = shared->alpha, *inverse = shared->inverse;
    float *y = shared->y;
    const int64_t rows = shared->rows, channels = shared->channels;
    for (int64_t first; (first = take(&shared->next, ROWS)) < rows;)
        for (int64_t row = first; row < first + ROWS && row < rows; row++)
            for (int64_t c = 0, at = row * channels; c < channels; c += LANES, at += LANES) {
                const vec u = AT(x + at) * AT(scale + c) + AT(shift + c);
                AT(y + at) = u + sine_squared(u * AT(alpha + c)) * AT(inverse + c);
            }
}

EXPORT void snake(const float *x, float *y, const float *scale, const float *shift,
                  const float *alpha, const float *inverse, int64_t rows, int64_t channels,
                  int threads) {
    run_on_threads(threads, work, &(Job){x, y, scale, shift, alpha, inverse, rows, channels, 0});
}

/* Attention over a paged cache, read in place. Each row is one query with its own pages.
 * A table of pages is a ring, so that a sliding window needs only the pages that it covers.
 */
#include "runtime.h"
#include "vector.h"

enum { PAGE = 16, MAX_GROUP = 16 };

#define PLUS(lane, x) (lane) + (x)
#define TWICE_PLUS(lane, x) 2 * (lane) + (x)
#define FLIPPED(lane, x) ((lane) ^ (x)) % LANES
/* Lane n of the result is lane f(n, x) of `a` and `b`, laid end to end. */
#ifdef __clang__
#define SHUFFLE(a, b, f, x) __builtin_shufflevector(a, b, EACH_LANE(f, x))
#else
#define SHUFFLE(a, b, f, x) __builtin_shuffle(a, b, (ints){EACH_LANE(f, x)})
#endif

static const ints lanes = {EACH_LANE(PLUS, 0)};

INLINE vec choose(ints mask, vec yes, vec no) {
    return (vec)((mask & (ints)yes) | (~mask & (ints)no));
}

/* A query times LANES keys, one to a lane. */
INLINE vec dots(const float *query, const float *keys, int64_t size, int64_t pitch) {
    vec sums[2 * LANES - 1];
    UNROLL for (int n = 0; n < LANES; n++) sums[n] = (vec){0};
    for (int64_t i = 0; i < size; i += LANES)
        UNROLL for (int n = 0; n < LANES; n++) sums[n] += AT(query + i) * AT(keys + n * pitch + i);
    /* Sums of neighbouring lanes, as a binary tree whose leaves are the first LANES of `sums`. */
    UNROLL for (int n = 0; n < LANES - 1; n++)
        sums[LANES + n] = SHUFFLE(sums[2 * n], sums[2 * n + 1], TWICE_PLUS, 0) +
                          SHUFFLE(sums[2 * n], sums[2 * n + 1], TWICE_PLUS, 1);
    return sums[2 * LANES - 2];
}

/* In every lane. */
INLINE vec highest(vec x) {
    x = larger(x, SHUFFLE(x, x, FLIPPED, 1));
    x = larger(x, SHUFFLE(x, x, FLIPPED, 2));
    if (LANES > 4) x = larger(x, SHUFFLE(x, x, FLIPPED, 4));
    if (LANES > 8) x = larger(x, SHUFFLE(x, x, FLIPPED, 8));
    return x;
}

/* For x up to 0: a power of two, times a Taylor series for the rest. Tiny results are 0. */
INLINE vec exponential(vec x) {
    const ints power = __builtin_convertvector(x * 1.44269504f - 0.5f, ints);
    const vec whole = __builtin_convertvector(power, vec);
    const vec rest = x - whole * 0.693359375f + whole * 2.12194440e-4f;
    vec sum = rest * (1.0f / 7) + 1;
    UNROLL for (int term = 6; term; term--) sum = sum * rest * (1.0f / term) + 1;
    return choose(x < -60, (vec){0}, sum * (vec)((power + 127) << 23));
}

typedef struct {
    const float *queries, *keys, *values;
    const int64_t *positions, *tables;
    float *out;
    int64_t rows, heads, group, size, pages, window, run, next;
} Job;

/* One head of one row. */
INLINE void attend_item(const Job *job, int64_t item) {
    const float *queries = job->queries, *keys = job->keys, *values = job->values;
    const int64_t *positions = job->positions, *tables = job->tables;
    const int64_t heads = job->heads, group = job->group, size = job->size;
    const int64_t pages = job->pages, window = job->window;
    const float scale = 1 / __builtin_sqrtf(size);
    const vec nothing = (vec){0} - __builtin_inff();
    const int64_t row = item / heads, end = positions[row] + 1, pitch = heads * size;
    const int64_t begin = end > window ? end - window : 0, *table = tables + row * pages;
    vec top[MAX_GROUP], total[MAX_GROUP];
    float *const sums = job->out + item * group * size;
    for (int64_t g = 0; g < group; g++) top[g] = nothing, total[g] = (vec){0};
    for (int64_t i = 0; i < group * size; i++) sums[i] = 0;

    /* A running softmax, LANES positions at a time. Slots outside the window may hold NaN. */
    for (int64_t t = begin - begin % LANES; t < end; t += LANES) {
        const int first = begin > t ? begin - t : 0, last = end - t < LANES ? end - t : LANES;
        const int64_t head = item % heads * size, next = t + LANES < end ? t + LANES : t;
        const int64_t start = (table[t / PAGE % pages] * PAGE + t % PAGE) * pitch + head;
        const int64_t ahead = (table[next / PAGE % pages] * PAGE + next % PAGE) * pitch + head;
        for (int64_t g = 0; g < group; g++) {
            /* Pages lie anywhere, so the hardware cannot guess the next. */
            for (int64_t n = g; n < LANES; n += group)
                for (int64_t i = ahead + n * pitch; i < ahead + n * pitch + size; i += 16)
                    __builtin_prefetch(keys + i), __builtin_prefetch(values + i);
            vec scores = dots(queries + (item * group + g) * size, keys + start, size, pitch);
            scores = choose((lanes >= first) & (lanes < last), scores * scale, nothing);
            const vec peak = highest(choose(scores > top[g], scores, top[g]));
            const vec fade = exponential(top[g] - peak), weights = exponential(scores - peak);
            top[g] = peak, total[g] = total[g] * fade + weights;
            for (int64_t i = 0; i < size; i += LANES) {
                const float *const from = values + start + i;
                vec even = AT(sums + g * size + i) * fade, odd = {0};
                if (last - first < LANES)
                    for (int n = first; n < last; n++) odd += weights[n] * AT(from + n * pitch);
                else
                    UNROLL for (int n = 0; n < LANES; n += 2) {
                        even += weights[n] * AT(from + n * pitch);
                        odd += weights[n + 1] * AT(from + (n + 1) * pitch);
                    }
                AT(sums + g * size + i) = even + odd;
            }
        }
    }
    for (int64_t g = 0; g < group; g++) {
        float whole = 0;
        for (int n = 0; n < LANES; n++) whole += total[g][n];
        for (int64_t i = 0; i < size; i += LANES) AT(sums + g * size + i) /= whole;
    }
}

static void work(int thread, void *context) {
    Job *job = context;
    for (int64_t first; (first = take(&job->next, job->run)) < job->rows * job->heads;)
        for (int64_t item = first; item < first + job->run; item++) attend_item(job, item);
}

/* `keys` and `values` are [slots][heads][size], and `queries` and `out` [rows][heads][group][size]. */
EXPORT void attend(const float *queries, const float *keys, const float *values,
                   const int64_t *positions, const int64_t *tables, float *out, int64_t rows,
                   int64_t heads, int64_t group, int64_t size, int64_t pages, int64_t window,
                   int threads) {
    /* A thread takes a row's heads together, unless that would leave another thread idle. */
    const int64_t run = rows < 2 * threads ? 1 : heads;
    Job job = {queries, keys, values, positions, tables, out, rows, heads, group, size, pages, window,
               run};
    run_on_threads(threads, work, &job);
}

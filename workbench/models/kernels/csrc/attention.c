/* Attention over a paged cache, read in place. Each row is one query with its own pages.
 * A table of pages is a ring, so that a sliding window needs only the pages that it covers.
 */
#include "functions.h"
#include "runtime.h"

enum { PAGE = 16, MAX_GROUP = 16 };

static const ints lanes = {EACH_LANE(PLUS, 0)};

/* A query times LANES keys, one to a lane. */
INLINE vec dots(const float *query, const float *keys, int64_t size, int64_t pitch) {
    vec sums[2 * LANES - 1];
    UNROLL for (int n = 0; n < LANES; n++) sums[n] = (vec){0};
    for (int64_t i = 0; i < size; i += LANES)
        UNROLL for (int n = 0; n < LANES; n++) sums[n] += AT(query + i) * AT(keys + n * pitch + i);
    return sum_each(sums);
}

/* In every lane. */
INLINE vec highest(vec x) {
    x = larger(x, SHUFFLE(x, x, FLIPPED, 1));
    x = larger(x, SHUFFLE(x, x, FLIPPED, 2));
    if (LANES > 4) x = larger(x, SHUFFLE(x, x, FLIPPED, 4));
    if (LANES > 8) x = larger(x, SHUFFLE(x, x, FLIPPED, 8));
    return x;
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

/* Rotate one head. `cosines` and `sines` are as long as it, with the first half's sines negated. */
INLINE void rotate(const float *head, const float *cosines, const float *sines, float *to,
                   int64_t size) {
    for (int64_t i = 0; i < size; i += LANES) {
        const vec partner = AT(head + (i < size / 2 ? i + size / 2 : i - size / 2));
        AT(to + i) = AT(head + i) * AT(cosines + i) + partner * AT(sines + i);
    }
}

/* Apply RoPE to each row's queries and keys, and put its keys and values in its slot of the cache.
 * A row of `given` has `count` heads of queries, then `heads` of keys and `heads` of values.
 */
EXPORT void store(const float *given, const float *cosines, const float *sines,
                  const int64_t *slots, float *queries, float *keys, float *values, int64_t rows,
                  int64_t count, int64_t heads, int64_t size) {
    for (int64_t row = 0; row < rows; row++, cosines += size, sines += size) {
        const int64_t slot = slots[row] * heads * size;
        for (int64_t n = 0; n < count; n++, given += size, queries += size)
            rotate(given, cosines, sines, queries, size);
        for (int64_t n = 0; n < heads; n++, given += size)
            rotate(given, cosines, sines, keys + slot + n * size, size);
        for (int64_t i = 0; i < heads * size; i += LANES, given += LANES)
            AT(values + slot + i) = AT(given);
    }
}

/* An encoder's attention, in which each row of a member sees all of that member's rows.
 * It may have learned keys and values for the nearest offsets. Those follow the member's own, as
 * more rows, so that the same two matrix products serve both.
 */
#include "functions.h"
#include "products.h"
#include "runtime.h"
#include "winograd.h"

typedef struct {
    const float *qkv;     /* [rows][3][heads][size] */
    const float *nearby;  /* [2][offsets][size]: keys, then values */
    float *y;             /* [rows][heads][size] */
    const int64_t *spans; /* each member's first row, and the row after its last */
    float *workspace;
    int64_t members, heads, size, offsets, next;
} Job;

/* Turn one query's products with all the keys into its weights for all the values. */
static void weigh(float *row, int64_t query, int64_t length, int64_t offsets, int64_t padded) {
    const int64_t lowest = query - offsets / 2;
    const int64_t first = greater(0, -lowest), stop = lesser(offsets, length - lowest);
    for (int64_t n = first; n < stop; n++) row[lowest + n] += row[length + n];
    for (int64_t n = length; n < padded; n++) row[n] = -1e30f;
    vec tops = AT(row), sums = {0};
    for (int64_t n = LANES; n < padded; n += LANES) tops = larger(tops, AT(row + n));
    float top = tops[0], sum = 0;
    for (int n = 1; n < LANES; n++) top = tops[n] > top ? tops[n] : top;
    for (int64_t n = 0; n < padded; n += LANES)
        sums += AT(row + n) = exponential(larger(AT(row + n) - top, (vec){0} - 100));
    for (int n = 0; n < LANES; n++) sum += sums[n];
    for (int64_t n = 0; n < padded; n += LANES) AT(row + n) *= 1 / sum;
    for (int64_t n = first; n < stop; n++) row[length + n] = row[lowest + n];
}

static void run_head(const Job *job, int64_t start, int64_t length, int64_t head, float *keys) {
    const int64_t size = job->size, offsets = job->offsets, width = job->heads * size;
    const int64_t padded = (length + offsets + PANEL - 1) / PANEL * PANEL;
    const float *given = job->qkv + start * 3 * width + head * size;
    float *values = keys + padded * size, *products = values + padded * size;
    float *weights = products + GROUP * padded, *row = weights + GROUP * padded;
    float *queries = row + padded;
    for (int64_t n = 0; n < padded; n++) {
        const int64_t offset = n - length;
        const float *key = offset < 0 ? given + (3 * n + 1) * width : job->nearby + offset * size;
        const float *value = key + (offset < 0 ? width : offsets * size);
        float *column = keys + n / PANEL * PANEL * size + n % PANEL;
        for (int64_t c = 0; c < size; c++) column[c * PANEL] = offset < offsets ? key[c] : 0;
        for (int64_t c = 0; c < size; c += LANES)
            AT(values + c / PANEL * PANEL * padded + n * PANEL + c % PANEL) =
                offset < offsets ? AT(value + c) : (vec){0};
    }
    for (int64_t first = 0; first < length; first += GROUP) {
        const int64_t count = lesser(GROUP, length - first);
        for (int64_t t = 0; t < count; t++)
            for (int64_t c = 0; c < size; c += LANES)
                AT(queries + t * LANES + c * GROUP) = AT(given + (first + t) * 3 * width + c);
        for (int64_t n = 0; n < padded; n += PANEL)
            multiply(queries, keys + n * size, products + n * GROUP, size, count, 0, (Ahead){0});
        for (int64_t t = 0; t < count; t++) {
            for (int64_t n = 0; n < padded; n += LANES)
                AT(row + n) = AT(products + (n / PANEL * GROUP + t) * PANEL + n % PANEL);
            weigh(row, first + t, length, offsets, padded);
            for (int64_t n = 0; n < padded; n += LANES)
                AT(weights + t * LANES + n * GROUP) = AT(row + n);
        }
        float *y = job->y + (start + first) * width + head * size;
        for (int64_t c = 0; c < size; c += PANEL) {
            multiply(weights, values + c * padded, products, padded, count, 0, (Ahead){0});
            for (int64_t n = 0; n < count * PANEL; n += LANES)
                AT(y + n / PANEL * width + c + n % PANEL) = AT(products + n);
        }
    }
}

static void work(int thread, void *context) {
    Job *job = context;
    for (int64_t item; (item = take(&job->next, 1)) < job->members * job->heads;) {
        const int64_t *span = job->spans + item / job->heads * 2;
        run_head(job, span[0], span[1] - span[0], item % job->heads,
                 job->workspace + (int64_t)thread * WORKSPACE_FLOATS);
    }
}

/* The queries have been scaled. `offsets` is odd, or zero. */
EXPORT void self_attend(const float *qkv, const float *nearby, float *y, const int64_t *spans,
                        float *workspace, int64_t members, int64_t heads, int64_t size,
                        int64_t offsets, int threads) {
    Job job = {qkv, nearby, y, spans, workspace, members, heads, size, offsets, 0};
    run_on_threads(threads, work, &job);
}

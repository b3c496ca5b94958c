/* A one-dimensional fp32 convolution by Toom-Cook minimal filtering (Winograd).
 *
 * A tile of `span` input rows gives `span - taps + 1` output rows from `points` matrix products,
 * a third or less of the direct method's. The input's leaky ReLU, the bias and the residual sums
 * are fused into the transforms, so a layer is one pass over memory.
 *
 * A span of one is a plain matrix product. No row's result depends on how many rows there are, or
 * how many threads, which the usual libraries do not promise.
 *
 * Points are ordered 0, infinity, +p1, -p1, +p2, ... A pair of points shares its even and its odd
 * terms, which halves the transforms. toom_cook.py builds the matrices.
 */
#include "winograd.h"

#include "products.h"
#include "runtime.h"

enum { MAX_POINTS = 28, MAX_BLOCK = 48, MAX_CHANNELS = 16384, MAX_THREADS = 128 };
enum { CACHED_BYTES = 400 << 10 }; /* of weights, which stay in a core's cache between blocks */

static const float zeros[MAX_CHANNELS];

EXPORT int64_t panel_width(void) { return PANEL; }
EXPORT int64_t workspace_floats(void) { return WORKSPACE_FLOATS; }

/* A call is cut into blocks of tiles. An item of work is one panel of one block. */
typedef struct {
    int64_t tiles, block, items;
    int64_t pitch, product_pitch; /* floats between two points */
} Split;

/* The block whose input a thread has transformed. */
typedef struct {
    int64_t index, count, firsts[MAX_BLOCK]; /* each tile's first output row */
    float *points, *products, *ring; /* the last has the latest rows that have had their Snake */
} Block;

static Split split_call(const Layer *layer, const Call *call) {
    const int64_t rows = call->written.stop - call->written.start;
    const int64_t stride = layer->tile * layer->dilation, width = layer->points * layer->in;
    const int64_t tiles = rows / stride * layer->dilation + lesser(rows % stride, layer->dilation);
    /* Weights that overflow the cache are read once for each block, so their blocks are larger. */
    int64_t most = width * layer->out * sizeof(float) > CACHED_BYTES ? MAX_BLOCK : 12;
    while (most > GROUP && (width + 2 * MAX_POINTS * PANEL) * most > BLOCK_FLOATS) most -= GROUP;
    const int64_t blocks = (tiles + most - 1) / most;
    int64_t block = blocks ? (tiles + blocks - 1) / blocks : 1;
    const int64_t padded = (block + GROUP - 1) / GROUP * GROUP;
    if (blocks > 4) block = padded;
    /* One spare cache line keeps the points out of each other's cache sets. */
    return (Split){tiles, block, (tiles + block - 1) / block * (layer->out / PANEL),
                   padded * layer->in + 16, padded * PANEL + 16};
}

/* One tile of the input, at every point. A row of it is at `row & mask` in `from`. */
INLINE void spread(const Layer *layer, const Call *call, const float *from, int64_t mask,
                   int64_t first, float *to, int64_t pitch, const int span, const int points) {
    const float *rows[MAX_POINTS], *matrix = layer->spread;
    const int64_t in = layer->in;
    const float slope = call->slope;
    UNROLL for (int j = 0; j < span; j++) {
        const int64_t row = first - layer->reach + j * layer->dilation;
        const int is_read = row >= call->read.start && row < call->read.stop;
        rows[j] = is_read ? from + (row & mask) * in : zeros;
    }
    UNROLL_BY(1) for (int64_t c = 0; c < in; c += LANES, to += LANES * GROUP) {
        vec x[MAX_POINTS];
        UNROLL for (int j = 0; j < span; j++) x[j] = AT(rows[j] + c);
        if (slope != 1) UNROLL for (int j = 0; j < span; j++) x[j] = larger(x[j], x[j] * slope);
        if (span == 1) {
            AT(to) = x[0];
            continue;
        }
        vec zero = matrix[0] * x[0], infinity = matrix[span + 1] * x[1];
        UNROLL for (int j = 2; j < span; j += 2) {
            zero += matrix[j] * x[j];
            infinity += matrix[span + j + 1] * x[j + 1];
        }
        AT(to) = zero, AT(to + pitch) = infinity;
        UNROLL_BY(1) for (int point = 2; point < points; point += 2) {
            const float *terms = matrix + point * span;
            vec odd = terms[1] * x[1], even = terms[2] * x[2];
            UNROLL for (int j = 3; j < span - 1; j += 2) {
                odd += terms[j] * x[j];
                even += terms[j + 1] * x[j + 1];
            }
            AT(to + point * pitch) = even + odd;
            AT(to + (point + 1) * pitch) = even - odd;
        }
    }
}

/* One tile of one panel of the output, from its products at every point. */
INLINE void gather(const Layer *layer, const Call *call, int64_t first, int64_t column,
                   const float *from, int64_t pitch, const int points) {
    const int64_t size = layer->tile, step = layer->dilation * layer->out;
    const int64_t end = call->written.stop * layer->out;
    const float *add = call->add, *onto = call->onto;
    float *y = call->y;
    UNROLL_BY(1) for (int64_t c = column; c < column + PANEL; c += LANES, from += LANES) {
        vec sums[MAX_POINTS / 2], differences[MAX_POINTS / 2];
        UNROLL for (int pair = 1; pair < points / 2; pair++) {
            const vec plus = AT(from + 2 * pair * pitch), minus = AT(from + (2 * pair + 1) * pitch);
            sums[pair] = plus + minus;
            differences[pair] = plus - minus;
        }
        const vec bias = AT(layer->bias + c);
        const float *terms = layer->gather;
        int64_t at = first * layer->out + c;
        UNROLL_BY(1) for (int64_t j = 0; j < size && at < end; j += 2, terms += 2 * points) {
            vec values[2] = {j ? bias : bias + AT(from), bias};
            UNROLL for (int pair = 1; pair < points / 2; pair++) {
                values[0] += terms[2 * pair] * sums[pair];
                values[1] += terms[points + 2 * pair] * differences[pair];
            }
            UNROLL for (int n = 0; n < (points > 1 ? 2 : 1); n++, at += step) {
                if (j + n == size || at >= end) break;
                if (points > 1 && j + n == size - 1) values[n] += AT(from + pitch);
                if (add) values[n] += AT(add + at);
                if (onto) values[n] += AT(onto + at);
                AT(y + at) = values[n];
            }
        }
    }
}

/* Fetch `floats` from each of some rows. A prefetch past the end of memory does no harm. */
INLINE void prefetch(const float *from, int64_t pitch, int64_t rows, int64_t floats) {
    for (int64_t row = 0; row < rows; row++, from += pitch)
        for (int64_t at = 0; at < floats; at += LINE / sizeof(float))
            __builtin_prefetch(from + at, 0, 2);
}

/* The products leave memory idle, so they fetch the next weights and what the transforms need. */
static void multiply_panel(const Layer *layer, const Call *call, const Split *split,
                           const Block *block, int64_t panel) {
    const int64_t in = layer->in, out = layer->out, points = layer->points, count = block->count;
    const int64_t floats = in * (layer->is_half ? LANES : PANEL), panels = out / PANEL;
    const int64_t groups = (count + GROUP - 1) / GROUP, products = points * groups;
    const int64_t lines = (4 * floats / in * sizeof(float) / LINE + groups - 1) / groups;
    const int64_t first = block->firsts[0], stride = layer->tile * layer->dilation;
    const int64_t rows = block->firsts[count - 1] + stride - layer->dilation + 1 - first;
    const int64_t each_y = (rows + products - 1) / products;
    const int64_t each_x = (rows * in / 16 / (products * panels) + 1) * 16;
    const float *next_x = call->x + (first + rows + layer->reach) * in + panel * products * each_x;
    int64_t at = first * out + panel * PANEL;
    for (int64_t point = 0; point < points; point++) {
        const int64_t slab = panel * points + point;
        const float *next = layer->kernels + (slab + 1 == panels * points ? 0 : slab + 1) * floats;
        Ahead ahead = {(const char *)next, lines};
        for (int64_t t = 0; t < count; t += GROUP, ahead.next += lines * LINE * in / 4) {
            /* The next block of a wide matrix product would push the weights out of the cache. */
            if (points > 1 || in <= 256) prefetch(next_x, 0, 1, each_x);
            prefetch(call->y + at, out, each_y, PANEL);
            if (call->add) prefetch(call->add + at, out, each_y, PANEL);
            next_x += each_x, at += each_y * out;
            multiply(block->points + point * split->pitch + t * in, layer->kernels + slab * floats,
                     block->products + point * split->product_pitch + t * PANEL, in,
                     lesser(GROUP, count - t), layer->is_half, ahead);
        }
    }
}

INLINE void run_spanned(const Layer *layer, const Call *call, const Split *split, Block *block,
                        int64_t item, const int span, const int points) {
    const int64_t panels = layer->out / PANEL, index = item / panels, panel = item % panels;
    if (block->index != index) {
        const int64_t first = index * split->block, dilation = layer->dilation;
        block->index = index, block->count = lesser(split->block, split->tiles - first);
        /* A dilated convolution is `dilation` plain ones, interleaved. */
        int64_t base = call->written.start + first / dilation * layer->tile * dilation;
        int64_t activated = greater(call->read.start, base - layer->reach);
        const int64_t in = layer->in, length = (span - 1) * dilation + 1;
        const int64_t mask = call->snake ? -1ull >> __builtin_clzll(length) : -1;
        for (int64_t t = 0, phase = first % dilation; t < block->count; t++) {
            const int64_t stop = lesser(call->read.stop, base + phase - layer->reach + length);
            for (; call->snake && activated < stop; activated++)
                snake_row(call->snake, call->x + activated * in,
                          block->ring + (activated & mask) * in, in);
            block->firsts[t] = base + phase;
            spread(layer, call, call->snake ? block->ring : call->x, mask, base + phase,
                   block->points + row_offset(t, in), split->pitch, span, points);
            if (++phase == dilation) phase = 0, base += layer->tile * dilation;
        }
    }
    multiply_panel(layer, call, split, block, panel);
    for (int64_t t = 0; t < block->count; t++)
        gather(layer, call, block->firsts[t], panel * PANEL, block->products + t * PANEL,
               split->product_pitch, points);
}

static void run_item(const Layer *layer, const Call *call, const Split *split, Block *block,
                     int64_t item) {
    switch (layer->span) {
    case 1: run_spanned(layer, call, split, block, item, 1, 1); break;
    case 4: run_spanned(layer, call, split, block, item, 4, 4); break;
    case 8: run_spanned(layer, call, split, block, item, 8, 8); break;
    case 12: run_spanned(layer, call, split, block, item, 12, 12); break;
    case 16: run_spanned(layer, call, split, block, item, 16, 16); break;
    default: run_spanned(layer, call, split, block, item, 24, MAX_POINTS);
    }
}

INLINE void start(Block *block, const Layer *layer, const Split *split, float *workspace) {
    block->index = -1, block->ring = workspace + BLOCK_FLOATS;
    block->points = workspace, block->products = workspace + layer->points * split->pitch;
}

void convolve_on_one_thread(const Layer *layer, const Call *call, float *workspace) {
    const Split split = split_call(layer, call);
    Block block;
    start(&block, layer, &split, workspace);
    for (int64_t item = 0; item < split.items; item++) run_item(layer, call, &split, &block, item);
}

typedef struct {
    const Layer *layer;
    Call call;
    Split split;
    float *workspace;
    int threads;
    struct {
        _Alignas(LINE) int64_t next;
    } shares[MAX_THREADS];
} Job;

/* A thread does its own share of the items, which are neighbours, and then helps the others. */
static void work(int thread, void *context) {
    Job *job = context;
    Block block;
    start(&block, job->layer, &job->split, job->workspace + (int64_t)thread * WORKSPACE_FLOATS);
    for (int n = 0; n < job->threads; n++) {
        const int share = (thread + n) % job->threads;
        const int64_t stop = job->split.items * (share + 1) / job->threads;
        for (int64_t item; (item = take(&job->shares[share].next, 1)) < stop;)
            run_item(job->layer, &job->call, &job->split, &block, item);
    }
}

EXPORT void convolve(const Layer *layer, const Call *call, float *workspace, int threads) {
    Job job;
    job.layer = layer, job.call = *call, job.workspace = workspace;
    job.split = split_call(layer, call);
    job.threads = lesser(lesser(threads, MAX_THREADS), job.split.items);
    for (int n = 0; n < job.threads; n++) job.shares[n].next = job.split.items * n / job.threads;
    run_on_threads(job.threads, work, &job);
}

/* A one-dimensional fp32 convolution by Toom-Cook minimal filtering (Winograd).
 *
 * A tile of `span` input rows gives `span - taps + 1` output rows from `span` matrix products,
 * about a third of the direct method's. The input's leaky ReLU, the bias and the residual sums
 * are fused into the transforms, so a layer is one pass over memory.
 *
 * A span of one is a plain matrix product. No row's result depends on how many rows there are, or
 * how many threads, which the usual libraries do not promise.
 *
 * Evaluation points are ordered 0, infinity, +p1, -p1, +p2, ... A pair of points shares its even
 * and its odd terms, which halves the transforms. winograd.py builds the matrices.
 */
#include "runtime.h"
#include "vector.h"

/* CACHE_BYTES is the part of such a core's second-level cache that a block of tiles may take. */
#if defined(__AVX512F__)
enum { GROUP = 12, CACHE_BYTES = 800 << 10 };
#elif defined(__AVX2__)
enum { GROUP = 6, CACHE_BYTES = 320 << 10 };
#else
enum { GROUP = 12, CACHE_BYTES = 512 << 10 };
#endif
enum { PANEL = 2 * LANES, MAX_SPAN = 16, MAX_BLOCK = 48, MAX_CHANNELS = 16384 };

typedef struct {
    const float *kernels; /* [out / PANEL][span][in][PANEL] */
    const float *spread;  /* [span][span] */
    const float *gather;  /* [tile][span] */
    const float *bias;    /* [out] */
    int64_t in, out, span, tile, dilation, reach;
    int64_t is_half; /* kernels are bfloat16, a panel's two halves interleaved; span 1 only */
} Layer;

typedef struct {
    const float *x, *add, *onto; /* the last two may be null; `onto` may be `y` */
    float *y;
    int64_t x_rows, y_rows;
    float slope;
} Call;

static const float zeros[MAX_CHANNELS];

EXPORT int64_t panel_width(void) { return PANEL; }

/* Floats between two tiles. Those a multiple of 2 KiB apart would share too few cache sets. */
INLINE int64_t row_pitch(int64_t in) { return in % 512 ? in : in + 16; }

/* A dilated convolution is `dilation` plain ones, interleaved. */
INLINE int64_t first_row(const Layer *layer, int64_t tile) {
    return tile / layer->dilation * layer->tile * layer->dilation + tile % layer->dilation;
}

/* One tile of the input, at every point. `pitch` floats lie between two points. */
INLINE void spread(const Layer *layer, const Call *call, int64_t tile, float *to, int64_t pitch,
                   const int span) {
    const float *rows[MAX_SPAN], *matrix = layer->spread;
    const int64_t in = layer->in, first = first_row(layer, tile) - layer->reach;
    const float slope = call->slope;
    UNROLL for (int j = 0; j < span; j++) {
        int64_t row = first + j * layer->dilation;
        rows[j] = row >= 0 && row < call->x_rows ? call->x + row * in : zeros;
    }
    for (int64_t c = 0; c < in; c += LANES) {
        vec x[MAX_SPAN];
        UNROLL for (int j = 0; j < span; j++) x[j] = larger(AT(rows[j] + c), AT(rows[j] + c) * slope);
        if (span == 1) AT(to + c) = x[0];
        UNROLL for (int point = 0; point < span - 1; point += 2) {
            const float *even_terms = matrix + point * span;
            const float *odd_terms = point ? even_terms : matrix + span;
            vec even = {0}, odd = {0};
            UNROLL for (int j = 0; j < span; j += 2) {
                if (!point || j) even += even_terms[j] * x[j];
                if (!point || j + 2 < span) odd += odd_terms[j + 1] * x[j + 1];
            }
            AT(to + point * pitch + c) = point ? even + odd : even;
            AT(to + (point + 1) * pitch + c) = point ? even - odd : odd;
        }
    }
}

/* [count][in] times [in][PANEL], with the whole result in registers. */
INLINE void multiply(const float *tiles, const float *kernel, float *to, const int64_t in,
                     const int count, const int is_half) {
    vec sums[GROUP][2] = {0};
    UNROLL_BY(4) for (int64_t c = 0; c < in; c++) {
        const float *at = kernel + c * (is_half ? LANES : PANEL);
        const vec left = is_half ? (vec)(*(bits *)at << 16) : AT(at);
        const vec right = is_half ? (vec)(*(bits *)at & 0xffff0000u) : AT(at + LANES);
        __builtin_prefetch(at + 32 * PANEL);
        if (LANES == 16 && !is_half) __builtin_prefetch(at + 32 * PANEL + LANES);
        UNROLL for (int t = 0; t < count; t++) {
            sums[t][0] += tiles[t * row_pitch(in) + c] * left;
            sums[t][1] += tiles[t * row_pitch(in) + c] * right;
        }
    }
    UNROLL for (int t = 0; t < count; t++) {
        AT(to + t * PANEL) = sums[t][0];
        AT(to + t * PANEL + LANES) = sums[t][1];
    }
}

INLINE void multiply_block(const float *tiles, const float *kernel, float *to, const int64_t in,
                           int64_t count, const int is_half) {
    for (; count > 0; count -= GROUP, tiles += GROUP * row_pitch(in), to += GROUP * PANEL) {
        if (count > 2 * GROUP / 3) multiply(tiles, kernel, to, in, GROUP, is_half);
        else if (count > GROUP / 3) multiply(tiles, kernel, to, in, 2 * GROUP / 3, is_half);
        else multiply(tiles, kernel, to, in, GROUP / 3, is_half);
    }
}

/* A constant width turns the twelve row addresses into offsets from one register. */
#define WIDTH(in, is_half) case in: multiply_block(tiles, kernel, to, in, count, is_half); break;

static void multiply_any(const float *tiles, const float *kernel, float *to, int64_t in,
                         int64_t count) {
    switch (in) {
        WIDTH(32, 0) WIDTH(64, 0) WIDTH(128, 0) WIDTH(192, 0) WIDTH(256, 0)
        WIDTH(768, 0) WIDTH(1024, 0) WIDTH(1104, 0) WIDTH(2048, 0)
    default: multiply_block(tiles, kernel, to, in, count, 0);
    }
}

static void multiply_half(const float *tiles, const float *kernel, float *to, int64_t in,
                          int64_t count) {
    switch (in) {
        WIDTH(576, 1) WIDTH(1024, 1) WIDTH(1536, 1) WIDTH(2048, 1) WIDTH(3072, 1)
    default: multiply_block(tiles, kernel, to, in, count, 1);
    }
}

/* One tile of one panel of the output, from its products at every point. */
INLINE void gather(const Layer *layer, const Call *call, int64_t tile, int64_t column,
                   const float *from, int64_t pitch, const int span) {
    const int64_t first = first_row(layer, tile), size = layer->tile, step = layer->dilation;
    const int64_t out = layer->out, y_rows = call->y_rows;
    const float *add = call->add, *onto = call->onto, *matrix = layer->gather;
    float *y = call->y;
    for (int64_t c = column; c < column + PANEL; c += LANES, from += LANES) {
        vec sums[MAX_SPAN / 2], differences[MAX_SPAN / 2], bias = AT(layer->bias + c);
        UNROLL for (int pair = 1; pair < span / 2; pair++) {
            vec plus = AT(from + 2 * pair * pitch), minus = AT(from + (2 * pair + 1) * pitch);
            sums[pair] = plus + minus;
            differences[pair] = plus - minus;
        }
        UNROLL for (int j = 0; j < (span > 1 ? span - 1 : 1); j++) {
            if (j == size || first + j * step >= y_rows) break;
            int64_t at = (first + j * step) * out + c;
            vec value = j ? bias : bias + AT(from);
            if (span > 1 && j == size - 1) value += AT(from + pitch);
            UNROLL for (int pair = 1; pair < span / 2; pair++)
                value += matrix[j * span + 2 * pair] * (j % 2 ? differences[pair] : sums[pair]);
            if (add) value += AT(add + at);
            if (onto) value += AT(onto + at);
            AT(y + at) = value;
        }
    }
}

/* How a call is cut into items: blocks of tiles, times parts of the output channels. */
typedef struct {
    int64_t tiles, block, blocks, parts, pitch, product_pitch;
} Split;

/* One of `slices` equal slices of some floats. A prefetch past the end of memory does no harm. */
INLINE void prefetch(const float *base, int64_t start, int64_t floats, int64_t slice,
                     int64_t slices) {
    const int64_t each = floats / slices;
    const uintptr_t from = (uintptr_t)base + (start + slice * each) * sizeof(float);
    for (uintptr_t at = from; at < from + each * sizeof(float); at += 64)
        __builtin_prefetch((const void *)at, 0, 2);
}

INLINE void run_item(const Layer *layer, const Call *call, const Split *split, int64_t item,
                     float *points, const int span) {
    const int64_t in = layer->in, out = layer->out, panels = out / PANEL, pitch = split->pitch;
    const int64_t first = item % split->blocks * split->block, part = item / split->blocks;
    const int64_t count = split->tiles - first < split->block ? split->tiles - first : split->block;
    const int64_t padded = (count + GROUP / 3 - 1) / (GROUP / 3) * (GROUP / 3);
    float *products = points + span * pitch;
    for (int64_t t = 0; t < padded; t++)
        spread(layer, call, first + t, points + t * row_pitch(in), pitch, span);
    for (int64_t p = panels * part / split->parts; p < panels * (part + 1) / split->parts; p++) {
        for (int point = 0; point < span; point++) {
            if (split->parts == 1) {
                /* The products leave memory idle, so they fetch what the transforms need next. */
                const int64_t slice = p * span + point, slices = panels * span;
                const int64_t here = first * layer->tile, rows = count * layer->tile;
                const int64_t ahead = here + rows + layer->reach + layer->tile * layer->dilation;
                prefetch(call->x, ahead * in, rows * in, slice, slices);
                prefetch(call->y, (here + rows) * out, rows * out, slice, slices);
                if (call->add) prefetch(call->add, (here + rows) * out, rows * out, slice, slices);
            }
            if (span == 1 && layer->is_half)
                multiply_half(points, layer->kernels + p * in * LANES, products, in, count);
            else
                multiply_any(points + point * pitch,
                             layer->kernels + (p * span + point) * in * PANEL,
                             products + point * split->product_pitch, in, count);
        }
        for (int64_t t = 0; t < count; t++)
            gather(layer, call, first + t, p * PANEL, products + t * PANEL, split->product_pitch,
                   span);
    }
}

static Split split_call(const Layer *layer, const Call *call, int threads) {
    const int64_t in = layer->in, stride = layer->tile * layer->dilation;
    /* Kernels that overflow the cache are divided among the threads, and read seldom. */
    const int large = layer->span * in * layer->out * sizeof(float) > 1 << 19;
    const int fits = layer->span * in * MAX_BLOCK * sizeof(float) <= CACHE_BYTES;
    Split split = {.tiles = (call->y_rows + stride - 1) / stride * layer->dilation};
    split.block = large && fits ? MAX_BLOCK : in > 32 ? 24 : 12;
    split.blocks = (split.tiles + split.block - 1) / split.block;
    split.parts = large && split.blocks < 4 * threads ? threads : 1;
    /* One spare cache line keeps the points out of each other's cache sets. */
    split.pitch = split.block * row_pitch(in) + 16;
    split.product_pitch = split.block * PANEL + 16;
    return split;
}

typedef struct {
    const Layer *layer;
    Call call;
    Split split;
    int threads, failed;
    int64_t next;
} Job;

static void work(int thread, void *context) {
    Job *job = context;
    const Layer *layer = job->layer;
    const Call call = job->call;
    const Split split = job->split;
    float *scratch = allocate(layer->span * (split.pitch + split.product_pitch) * sizeof(float));
    if (!scratch) {
        __atomic_store_n(&job->failed, 1, __ATOMIC_RELAXED);
        return;
    }
    /* Runs of neighbouring items, which get shorter towards the end. */
    for (const int64_t items = split.blocks * split.parts;;) {
        const int64_t left = items - __atomic_load_n(&job->next, __ATOMIC_RELAXED);
        const int64_t count = left > job->threads ? left / job->threads : 1;
        const int64_t first = take(&job->next, count);
        if (first >= items) break;
        for (int64_t item = first; item < first + count && item < items; item++)
            switch (layer->span) {
            case 1: run_item(layer, &call, &split, item, scratch, 1); break;
            case 4: run_item(layer, &call, &split, item, scratch, 4); break;
            case 8: run_item(layer, &call, &split, item, scratch, 8); break;
            case 12: run_item(layer, &call, &split, item, scratch, 12); break;
            default: run_item(layer, &call, &split, item, scratch, MAX_SPAN);
            }
    }
    release(scratch);
}

/* y = convolution(leaky(x, slope)) + bias + add + onto. Nonzero if memory ran out. */
EXPORT int convolve(const Layer *layer, const float *x, const float *add, const float *onto,
                    float *y, int64_t x_rows, int64_t y_rows, float slope, int threads) {
    const Call call = {x, add, onto, y, x_rows, y_rows, slope};
    Job job = {layer, call, split_call(layer, &call, threads), threads};
    run_on_threads(threads, work, &job);
    return job.failed;
}

/* One convolution on some rows, which winograd.c runs and chain.c strings together. */
#pragma once
#include "snake.h"

/* Each thread's part of a call's workspace. Only a Snake or a chain uses its second half. */
enum { BLOCK_FLOATS = 1 << 19, WORKSPACE_FLOATS = 2 * BLOCK_FLOATS };

typedef struct {
    const float *kernels; /* [out / PANEL][points][in][PANEL] */
    const float *spread;  /* [points][span] */
    const float *gather;  /* [tile][points] */
    const float *bias;    /* [out] */
    int64_t in, out, span, points, tile, dilation, reach;
    int64_t is_half; /* kernels are bfloat16; only with a span of one */
} Layer;

typedef struct {
    int64_t start, stop;
} Rows;

/* The rows `written` of y = convolution(leaky(x, slope)) + bias + add + onto.
 * Every pointer is to its row 0. Rows of x outside `read` count as zeros.
 */
typedef struct {
    const float *x, *add, *onto; /* the last two may be null; `onto` may be `y` */
    float *y;
    Rows read, written;
    float slope;
    const Snake *snake; /* if not null, it is applied to x first */
} Call;

void convolve_on_one_thread(const Layer *layer, const Call *call, float *workspace);

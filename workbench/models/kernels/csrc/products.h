/* Matrix products of a block of rows and one panel of a layer's weights. */
#pragma once
#include "vector.h"

/* A GROUP of rows times a PANEL of columns fills the registers. */
enum { PANEL = 2 * LANES, GROUP = LANES == 8 ? 6 : 12, LINE = 64 };

/* Rows are stored as [group][in / LANES][GROUP][LANES], so that a product reads them in order.
 * This is where a row starts. Its channel `c`, a multiple of LANES, is `c * GROUP` further on.
 */
INLINE int64_t row_offset(int64_t row, int64_t in) {
    return row / GROUP * GROUP * in + row % GROUP * LANES;
}

/* Memory that a product fetches while it works: `lines` for every four input channels. */
typedef struct {
    const char *next;
    int64_t lines;
} Ahead;

/* [count][in] times [in][PANEL], for a `count` up to GROUP. A row's result does not depend on it.
 * With `is_half`, the panel is bfloat16, and its two halves are interleaved.
 */
void multiply(const float *rows, const float *panel, float *to, int64_t in, int64_t count,
              int is_half, Ahead ahead);

#include "products.h"

INLINE void in_registers(const float *rows, const float *panel, float *to, int64_t in, Ahead ahead,
                         const int count, const int is_half) {
    vec sums[GROUP][2];
    UNROLL for (int t = 0; t < count; t++) sums[t][0] = sums[t][1] = (vec){0};
    UNROLL_BY(1) for (uint64_t c = 0; c < (uint64_t)in; c += 4) {
        const float *column = rows + c / LANES * LANES * GROUP + c % LANES;
        UNROLL_BY(1) for (int64_t n = 0; n < ahead.lines; n++, ahead.next += LINE)
            __builtin_prefetch(ahead.next, 0, 2);
        UNROLL for (int n = 0; n < 4; n++, panel += is_half ? LANES : PANEL) {
            const vec left = is_half ? (vec)(*(bits *)panel << 16) : AT(panel);
            const vec right = is_half ? (vec)(*(bits *)panel & 0xffff0000u) : AT(panel + LANES);
            UNROLL for (int t = 0; t < count; t++) {
                sums[t][0] += column[t * LANES + n] * left;
                sums[t][1] += column[t * LANES + n] * right;
            }
        }
    }
    UNROLL for (int t = 0; t < count; t++) {
        AT(to + t * PANEL) = sums[t][0];
        AT(to + t * PANEL + LANES) = sums[t][1];
    }
}

#define COUNT(count)                                                                               \
    case count:                                                                                    \
        if (count > GROUP) break;                                                                  \
        if (is_half) in_registers(rows, panel, to, in, ahead, count, 1);                           \
        else in_registers(rows, panel, to, in, ahead, count, 0);                                   \
        break;

void multiply(const float *rows, const float *panel, float *to, int64_t in, int64_t count,
              int is_half, Ahead ahead) {
    switch (count) {
        COUNT(1) COUNT(2) COUNT(3) COUNT(4) COUNT(5) COUNT(6)
        COUNT(7) COUNT(8) COUNT(9) COUNT(10) COUNT(11) COUNT(12)
    }
}

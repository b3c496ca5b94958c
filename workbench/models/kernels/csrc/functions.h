/* Functions of vectors, which several kernels share. */
#pragma once
#include "vector.h"

#define PLUS(lane, x) (lane) + (x)
#define TWICE_PLUS(lane, x) 2 * (lane) + (x)
#define FLIPPED(lane, x) ((lane) ^ (x)) % LANES
/* Lane n of the result is lane f(n, x) of `a` and `b`, laid end to end. */
#ifdef __clang__
#define SHUFFLE(a, b, f, x) __builtin_shufflevector(a, b, EACH_LANE(f, x))
#else
#define SHUFFLE(a, b, f, x) __builtin_shuffle(a, b, (ints){EACH_LANE(f, x)})
#endif

/* Lane n of the result is the sum of all the lanes of sums[n]. */
INLINE vec sum_each(vec sums[2 * LANES - 1]) {
    /* Sums of neighbouring lanes, as a binary tree whose leaves are the first LANES of `sums`. */
    UNROLL for (int n = 0; n < LANES - 1; n++)
        sums[LANES + n] = SHUFFLE(sums[2 * n], sums[2 * n + 1], TWICE_PLUS, 0) +
                          SHUFFLE(sums[2 * n], sums[2 * n + 1], TWICE_PLUS, 1);
    return sums[2 * LANES - 2];
}

INLINE vec choose(ints mask, vec yes, vec no) {
    return (vec)((mask & (ints)yes) | (~mask & (ints)no));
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

INLINE vec sigmoid(vec x) {
    const vec small = exponential(-larger(x, -x));
    return choose(x < 0, small, (vec){0} + 1) / (1 + small);
}

INLINE vec hyperbolic_tangent(vec x) { return 2 * sigmoid(2 * x) - 1; }

/* The Snake activation after a per-channel affine map.
 * With u = x * scale + shift, it gives u + sin(alpha * u)^2 * inverse.
 */
#pragma once
#include <stdint.h>

typedef struct {
    const float *scale, *shift, *alpha, *inverse;
} Snake;

void snake_row(const Snake *snake, const float *x, float *y, int64_t channels);

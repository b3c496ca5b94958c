"""Norms and activations on `[rows, channels]`. Inputs have strides, and outputs are contiguous."""

import triton
import triton.language as tl


@triton.jit
def add_norm(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    residual: tl.tensor,  # or None, and then so is `sums`
    residual_row_stride: tl.tensor,
    residual_column_stride: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,  # None for an RMS norm
    epsilon: tl.tensor,
    sums: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program for each row."""
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside = columns < WIDTH
    y = tl.load(x + row * row_stride + columns * column_stride, inside, 0.0).to(tl.float32)
    gain = tl.load(weight + columns, inside, 0.0).to(tl.float32)
    if residual is not None:
        places = row * residual_row_stride + columns * residual_column_stride
        total = y + tl.load(residual + places, inside, 0.0).to(tl.float32)
        rounded = total.to(sums.dtype.element_ty)
        tl.store(sums + row * WIDTH + columns, rounded, inside)
        y = rounded.to(tl.float32)
    if bias is not None:
        y = tl.where(inside, y - tl.sum(y, 0) / WIDTH, 0.0)
    y = y * tl.rsqrt(tl.sum(y * y, 0) / WIDTH + epsilon) * gain
    if bias is not None:
        y += tl.load(bias + columns, inside, 0.0).to(tl.float32)
    tl.store(out + row * WIDTH + columns, y, inside)


@triton.jit(do_not_specialize=["rows"])
def gated_silu(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program for each `BLOCK` of the output's elements."""
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row, column = places // WIDTH, places % WIDTH
    gates = x + row * row_stride + column * column_stride
    gate = tl.load(gates, row < rows, 0.0).to(tl.float32)
    up = tl.load(gates + WIDTH * column_stride, row < rows, 0.0).to(tl.float32)
    tl.store(out + places, gate * tl.sigmoid(gate) * up, row < rows)


@triton.jit(do_not_specialize=["rows"])
def snake(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    alpha: tl.tensor,
    inverse: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program for each `BLOCK` of elements."""
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row, column = places // WIDTH, places % WIDTH
    u = tl.load(x + row * row_stride + column * column_stride, row < rows, 0.0).to(tl.float32)
    wave = tl.sin(u * tl.load(alpha + column).to(tl.float32))
    tl.store(out + places, u + wave * wave * tl.load(inverse + column).to(tl.float32), row < rows)

"""Writes and reads the paged KV cache, which is a contiguous `[slots, HEADS, SIZE]`.

`HEADS` counts those of the keys, and each has a `GROUP` of queries. `LANES` is `SIZE` rounded up to
a power of two. Unwritten slots may hold NaN, so they are masked as they are loaded.
"""

import triton
import triton.language as tl

from workbench.models.kernels import attention

PAGE = tl.constexpr(attention.PAGE)
# A running maximum starts here. From minus infinity, a block that is all masked would give NaN.
_LOWEST = tl.constexpr(-1e30)
_OWNERS_BLOCK = tl.constexpr(1024)
# Triton would otherwise compile again when one of these became 1 or a multiple of 16.
_VARYING = "positions position_stride tables table_stride page_stride pages".split()


@triton.jit
def _cache_offsets(
    table: tl.tensor,
    page_stride: tl.tensor,
    pages: tl.tensor,
    times: tl.tensor,
    wanted: tl.tensor,
    head: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
) -> tl.tensor:
    """Where a head's vectors start, at the positions `times`. A pool is too large for int32."""
    page = tl.load(table + times // PAGE % pages * page_stride, wanted, 0).to(tl.int64)
    return ((page * PAGE + times % PAGE) * HEADS + head) * SIZE


@triton.jit(do_not_specialize=[*_VARYING, "owners", "owner_stride"])
def store(
    x: tl.tensor,
    row_stride: tl.tensor,
    head_stride: tl.tensor,
    lane_stride: tl.tensor,
    weight: tl.tensor,  # None with no QK norm
    epsilon: tl.tensor,
    frequencies: tl.tensor,  # None with no RoPE
    positions: tl.tensor,
    position_stride: tl.tensor,
    tables: tl.tensor,
    table_stride: tl.tensor,
    page_stride: tl.tensor,
    pages: tl.tensor,
    owners: tl.tensor,  # None if each row has its own table
    owner_stride: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    queries: tl.tensor,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
    LANES: tl.constexpr,
    MEMBERS: tl.constexpr,
) -> None:
    """A program for each row and head. Its tile has the group's queries, and then the key."""
    row, head = tl.program_id(0).to(tl.int64), tl.program_id(1)
    members, lanes = tl.arange(0, MEMBERS)[:, None], tl.arange(0, LANES)[None, :]
    sources = tl.where(members < GROUP, head * GROUP + members, HEADS * GROUP + head)
    inside = lanes < SIZE
    position = tl.load(positions + row * position_stride).to(tl.int32)
    owner = row if owners is None else tl.load(owners + row * owner_stride)
    table = tables + owner * table_stride
    cached = _cache_offsets(table, page_stride, pages, position, True, head, HEADS, SIZE) + lanes

    x += row * row_stride
    value = tl.load(x + (HEADS * (GROUP + 1) + head) * head_stride + lanes * lane_stride, inside)
    y = tl.load(x + sources * head_stride + lanes * lane_stride, inside, 0.0).to(tl.float32)
    if weight is not None:
        scale = tl.rsqrt(tl.sum(y * y, 1) / SIZE + epsilon)[:, None]
        y *= scale * tl.load(weight + sources * SIZE + lanes, inside, 0.0).to(tl.float32)
    if frequencies is not None:
        partners = (lanes + SIZE // 2) % SIZE
        other = tl.load(x + sources * head_stride + partners * lane_stride).to(tl.float32)
        if weight is not None:
            other *= scale * tl.load(weight + sources * SIZE + partners).to(tl.float32)
        angles = position.to(tl.float32) * tl.load(frequencies + lanes % (SIZE // 2))
        y = y * tl.cos(angles) + tl.where(lanes < SIZE // 2, -other, other) * tl.sin(angles)

    places = (row * HEADS * GROUP + sources) * SIZE + lanes
    tl.store(queries + places, y, (members < GROUP) & inside)
    tl.store(tl.broadcast_to(keys + cached, (MEMBERS, LANES)), y, (members == GROUP) & inside)
    tl.store(values + cached, value, inside)


@triton.jit
def _attend_span(
    query: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    table: tl.tensor,
    page_stride: tl.tensor,
    pages: tl.tensor,
    first: tl.tensor,
    last: tl.tensor,
    head: tl.tensor,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    LANES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """One scaled query's attention to the positions from `first` to `last`."""
    lanes = tl.arange(0, LANES)[None, :]
    best = tl.full([], _LOWEST, tl.float32)
    totals, mixed = tl.zeros([BLOCK], tl.float32), tl.zeros([LANES], tl.float32)
    start = first
    while start <= last:
        times = start + tl.arange(0, BLOCK)
        seen = times <= last
        starts = _cache_offsets(table, page_stride, pages, times, seen, head, HEADS, SIZE)
        places, wanted = starts[:, None] + lanes, seen[:, None] & (lanes < SIZE)
        key, value = tl.load(keys + places, wanted, 0.0), tl.load(values + places, wanted, 0.0)
        scores = tl.where(seen, tl.sum(key.to(tl.float32) * query[None, :], 1), -float("inf"))
        new_best = tl.maximum(best, tl.max(scores, 0))
        fade, weights = tl.exp(best - new_best), tl.exp(scores - new_best)
        totals = totals * fade + weights
        mixed = mixed * fade + tl.sum(weights[:, None] * value.to(tl.float32), 0)
        best = new_best
        start += BLOCK
    return mixed / tl.sum(totals, 0)


@triton.jit(do_not_specialize=[*_VARYING, "window"])
def decode(
    queries: tl.tensor,
    row_stride: tl.tensor,
    head_stride: tl.tensor,
    member_stride: tl.tensor,
    lane_stride: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    out: tl.tensor,
    window: tl.tensor,
    positions: tl.tensor,
    position_stride: tl.tensor,
    tables: tl.tensor,
    table_stride: tl.tensor,
    page_stride: tl.tensor,
    pages: tl.tensor,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
    LANES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program for each query. A group's programs are neighbours, so they share cached reads."""
    index = tl.program_id(0)
    row = (index // (HEADS * GROUP)).to(tl.int64)
    head, lanes = index // GROUP % HEADS, tl.arange(0, LANES)
    queries += row * row_stride + head * head_stride + index % GROUP * member_stride
    query = tl.load(queries + lanes * lane_stride, lanes < SIZE, 0.0).to(tl.float32) * SIZE**-0.5
    last = tl.load(positions + row * position_stride).to(tl.int32)
    first, table = tl.maximum(last - window + 1, 0), tables + row * table_stride
    if last - first < PAGE:  # as in all of a code predictor's steps
        mixed = _attend_span(
            query, keys, values, table, page_stride, pages, first, last, head,
            HEADS, SIZE, LANES, PAGE,
        )  # fmt: skip
    else:
        mixed = _attend_span(
            query, keys, values, table, page_stride, pages, first, last, head,
            HEADS, SIZE, LANES, BLOCK,
        )  # fmt: skip
    tl.store(out + index.to(tl.int64) * SIZE + lanes, mixed, lanes < SIZE)


@triton.jit
def _first_row(
    owners: tl.tensor, owner_stride: tl.tensor, count: tl.tensor, sequence: tl.tensor
) -> tl.tensor:
    """Owners ascend, so it is the number of rows that earlier sequences have."""
    earlier, start = tl.zeros([_OWNERS_BLOCK], tl.int32), 0
    while start < count:
        rows = start + tl.arange(0, _OWNERS_BLOCK)
        owner = tl.load(owners + rows * owner_stride, rows < count, 0)
        earlier += ((rows < count) & (owner < sequence)).to(tl.int32)
        start += _OWNERS_BLOCK
    return tl.sum(earlier, 0)


@triton.jit(do_not_specialize=[*_VARYING, "window", "owners", "owner_stride", "count"])
def prefill(
    queries: tl.tensor,
    row_stride: tl.tensor,
    head_stride: tl.tensor,
    member_stride: tl.tensor,
    lane_stride: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    out: tl.tensor,
    window: tl.tensor,
    positions: tl.tensor,
    position_stride: tl.tensor,
    tables: tl.tensor,
    table_stride: tl.tensor,
    page_stride: tl.tensor,
    pages: tl.tensor,
    owners: tl.tensor,
    owner_stride: tl.tensor,
    count: tl.tensor,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
    LANES: tl.constexpr,
    BLOCK: tl.constexpr,
    QUERIES: tl.constexpr,
) -> None:
    """The rows are cut into tiles, and a program takes one sequence's part of one, for one head.

    The first programs each take the part that starts a tile. Then there is one for each sequence,
    in case it starts inside a tile. So sequences run side by side, and none gets another's NaN.
    """
    TILE: tl.constexpr = QUERIES // GROUP
    part, head, tiles = tl.program_id(0), tl.program_id(1), tl.cdiv(count, TILE)
    if part < tiles:
        top = part * TILE
        owner, end = tl.load(owners + top * owner_stride).to(tl.int32), top + TILE
    else:
        owner = part - tiles
        top = _first_row(owners, owner_stride, count, owner)
        end = tl.cdiv(top, TILE) * TILE
    rows, members = top + tl.arange(0, QUERIES) // GROUP, tl.arange(0, QUERIES) % GROUP
    mine = tl.load(owners + rows * owner_stride, rows < tl.minimum(end, count), -1) == owner
    own_times = tl.load(positions + rows * position_stride, mine, -1).to(tl.int32)
    last = tl.max(own_times, 0)
    if last < 0:
        return
    first = tl.maximum(tl.min(tl.where(mine, own_times, last), 0) - window + 1, 0)

    lanes, table = tl.arange(0, LANES)[None, :], tables + owner.to(tl.int64) * table_stride
    sources = rows.to(tl.int64) * row_stride + head * head_stride + members * member_stride
    inside = mine[:, None] & (lanes < SIZE)
    query = tl.load(queries + sources[:, None] + lanes * lane_stride, inside, 0.0)
    best = tl.full([QUERIES], _LOWEST, tl.float32)
    totals, mixed = tl.zeros([QUERIES], tl.float32), tl.zeros([QUERIES, LANES], tl.float32)
    for start in range(first, last + 1, BLOCK):
        times = start + tl.arange(0, BLOCK)
        written = times <= last
        starts = _cache_offsets(table, page_stride, pages, times, written, head, HEADS, SIZE)
        places, wanted = starts[:, None] + lanes, written[:, None] & (lanes < SIZE)
        key = tl.load(keys + places, wanted, 0.0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * SIZE**-0.5
        ages = own_times[:, None] - times[None, :]
        scores = tl.where((ages >= 0) & (ages < window), scores, -float("inf"))
        new_best = tl.maximum(best, tl.max(scores, 1))
        fade, weights = tl.exp(best - new_best), tl.exp(scores - new_best[:, None])
        totals = totals * fade + tl.sum(weights, 1)
        value = tl.load(values + places, wanted, 0.0)
        mixed = tl.dot(weights.to(value.dtype), value, mixed * fade[:, None], "ieee")
        best = new_best
    targets = ((rows.to(tl.int64) * HEADS + head) * GROUP + members) * SIZE
    tl.store(out + targets[:, None] + lanes, mixed / tl.where(mine, totals, 1.0)[:, None], inside)

"""Seeded calls of each kernel, on awkward shapes and strides.

A case is given a `Maker`. It gives `run(kernels, is_spoiled)`, which makes one call and gives the
results. A spoiled call has one thing slightly wrong, as a negative control.
"""

import mmap
from functools import partial

import torch
import torch.nn.functional as F

from workbench.models.kernels.attention import PAGE, Rows
from workbench.models.kernels.fused import MAX_VOCABULARY
from workbench.models.kernels.norm import Norm
from workbench.models.kernels.plain import Kernels
from workbench.models.kernels.snake import Snake

MOST_ERROR = {torch.float32: 1e-5, torch.bfloat16: 1e-2}
_NO_RESERVE = 0x4000


class Maker:
    def __init__(self, dtype, device):
        self.dtype, self.device = dtype, device
        self.generator = torch.Generator().manual_seed(0)

    def normal(self, *shape, dtype=None):
        return torch.randn(shape, generator=self.generator).to(self.device, dtype or self.dtype)

    def strided(self, x):
        """The same values in a view that has no usual stride, with NaN or -1 between them."""
        spare = torch.nan if x.is_floating_point() else -1
        wide = x.new_full([*x.shape[:-1], 2 * x.shape[-1] + 3], spare)
        return wide[..., 1:-2:2].copy_(x)

    def integers(self, values):
        return self.strided(torch.as_tensor(values, device=self.device))

    def rows(self, spans, pages, is_decode=False, repeats=0):
        """Each span is a sequence's first position and its number of rows. Pages are shuffled."""
        order = torch.randperm(len(spans) * pages, generator=self.generator)
        pairs = [
            (t, n) for n, (first, count) in enumerate(spans) for t in range(first, first + count)
        ]
        positions, owners = map(self.integers, zip(*pairs, *pairs[-1:] * repeats, strict=True))
        return positions, self.integers(order.view(-1, pages)), None if is_decode else owners


def _row_by_row(positions, tables, owners):
    """The plain path takes repeated rows only in this form."""
    return Rows(positions, tables if owners is None else tables[owners])


def _rows_for(kernels, *rows):
    return Rows(*rows) if kernels.is_fused else _row_by_row(*rows)


def norm(make, width, biased=False, adds=False, is_dense=False):
    view = (lambda x: x) if is_dense else make.strided
    x, residual = (view(0.01 * (make.normal(3, width) + 1)) for _ in range(2))
    weight, bias = make.normal(width), make.normal(width) if biased else None

    def linear(x, add=None):
        return x if add is None else x + add

    def run(kernels, is_spoiled):
        layer = Norm(weight, bias, 1e-4 if is_spoiled else 1e-5)
        return kernels.add_norm(linear, x, residual, layer) if adds else [kernels.norm(x, layer)]

    return run


def gated_silu(make, rows, width, is_dense=False):
    x = 3 * make.normal(rows, 2 * width)
    x[0, :2] = torch.tensor([-200, 20])  # the exponential of one overflows
    right, swapped = (y if is_dense else make.strided(y) for y in (x, x.roll(width, 1)))
    return lambda kernels, is_spoiled: [kernels.gated_silu(swapped if is_spoiled else right)]


def snake(make, rows, width, is_dense=False):
    x = 3 * (make.normal(rows, width) if is_dense else make.normal(width, rows).T)
    alpha, beta = make.normal(2, width, dtype=torch.float32).exp()
    right, swapped = Snake(alpha, beta), Snake(beta, alpha)
    return lambda kernels, is_spoiled: [kernels.snake(x, swapped if is_spoiled else right)]


def store(make, heads, group, size, spans, normed=True, rotated=True, is_dense=False, **layout):
    rows = make.rows(spans, 3, **layout)
    x = make.normal(sum(count for _, count in spans), heads * (group + 2), size)
    x = torch.cat([x, x[-1:].expand(layout.get("repeats", 0), -1, -1)])
    x = x if is_dense else make.strided(x)
    layer = Norm(make.normal(heads * (group + 1), size), None, 0.1) if normed else None
    frequencies = 1e4 ** -torch.arange(0, 1, 2 / size, device=make.device) if rotated else None
    cache = make.normal(2, len(spans) * 3 * PAGE, heads, size)
    fused_cache, late = cache.clone(), rows[0] + 1

    def run(kernels, is_spoiled):
        """The whole cache is a result, so a stray write shows."""
        keys, values = (fused_cache if kernels.is_fused else cache.clone()).unbind()
        given = _rows_for(kernels, late if is_spoiled else rows[0], *rows[1:])
        return kernels.store(x, layer, frequencies, given, keys, values), keys, values

    return run


def attend(make, heads, group, size, spans, pages, window=None, is_dense=False, **layout):
    rows = make.rows(spans, pages, **layout)
    queries = 2 * make.normal(len(rows[0]), heads, group, size)
    queries = queries if is_dense else make.strided(queries)
    keys, values = cache = make.normal(2, len(spans) * pages * PAGE, heads, size)
    is_unwritten = torch.ones(len(keys), dtype=torch.bool)
    for table, (first, count) in zip(rows[1].cpu(), spans, strict=True):
        times = torch.arange(max(first - window + 1, 0) if window else 0, first + count)
        is_unwritten[table[times // PAGE % pages] * PAGE + times % PAGE] = False
    cache[:, is_unwritten.to(make.device)] = torch.nan
    shorter = min(window or 2**30, max(first + count for first, count in spans)) - 1

    def run(kernels, is_spoiled):
        given = _rows_for(kernels, *rows), shorter if is_spoiled else window
        return [kernels.attend(queries, keys, values, *given)]

    return run


def sample(make, vocabulary, draws, top_p_first=False):
    every = 2**24
    kinds = [(1, 1, 1), (1, every, 1), (0.9, 50, 1), (9, 2, 1), (1.5, 25, 0.8), (0.7, every, 0.5)]
    kinds += [(3, every, 1e-6), (3, 2, 1e-6), (1e-5, 50, 0.9), (50, 5, 0.7), (2, 7, 0)]
    settings = make.strided(torch.tensor(kinds, device=make.device))
    # No two are equal, since the plain path breaks ties in no set way. bfloat16 has too few values.
    levels = torch.randn(10_000, generator=make.generator).mul(2).to(make.dtype).unique()
    levels = F.pad(levels, (0, max(vocabulary - len(levels), 0)), value=-torch.inf)
    order = torch.rand(len(kinds), draws, len(levels), generator=make.generator).argsort()
    logits = levels[order[..., :vocabulary]]
    logits[..., 2::5] = -torch.inf
    logits = make.strided(logits.to(make.device))
    keys = make.integers(torch.randint(-(2**63), 2**63 - 1, [len(kinds)], generator=make.generator))
    return lambda kernels, is_spoiled: [
        kernels.sample(logits, settings, keys, 3 + is_spoiled, top_p_first)
    ]


_STEPS = [(0, 1), (15, 1), (16, 1), (150, 1)]
_CHUNKS = [(0, 3), (1000, 12), (66, 1), (7, 12)]
QUICK = {
    "norm": partial(norm, width=576),
    "add_norm with a bias": partial(norm, width=80, biased=True, adds=True),
    "gated_silu": partial(gated_silu, rows=5, width=300),
    "snake": partial(snake, rows=37, width=96),
    "store": partial(store, heads=2, group=3, size=80, spans=[(99_998, 3), (0, 1)], repeats=1),
    "attend in a step": partial(
        attend, heads=2, group=2, size=80, spans=_STEPS, pages=11, is_decode=True
    ),
    "attend in prefill": partial(
        attend, heads=2, group=3, size=24, spans=[(60, 23), (0, 2), (3, 4)], pages=7, repeats=2
    ),
    "sample": partial(sample, vocabulary=300, draws=1),
}
SLOW = {
    "norm with a bias": partial(norm, width=1000, biased=True),
    "add_norm of Qwen3-TTS": partial(norm, width=2048, adds=True, is_dense=True),
    "add_norm of a tiny model": partial(norm, width=8, adds=True),
    "gated_silu of Qwen3-TTS": partial(gated_silu, rows=3, width=6144, is_dense=True),
    "snake of Qwen3-TTS": partial(snake, rows=333, width=96, is_dense=True),
    "snake of three channels": partial(snake, rows=700, width=3),
    "store of Qwen3-TTS": partial(
        store, heads=8, group=2, size=128, spans=_STEPS, is_decode=True, is_dense=True
    ),
    "store with no norm": partial(store, heads=3, group=1, size=8, spans=_CHUNKS, normed=False),
    "store with no RoPE": partial(store, heads=1, group=16, size=64, spans=_STEPS, rotated=False),
    "store with neither": partial(
        store, heads=2, group=4, size=16, spans=_STEPS, normed=False, rotated=False
    ),
    "attend in a step of Qwen3-TTS": partial(
        attend,
        heads=8,
        group=2,
        size=128,
        spans=[(300, 1), (5, 1)],
        pages=64,
        is_decode=True,
        is_dense=True,
    ),
    "attend in a code predictor": partial(
        attend,
        heads=2,
        group=2,
        size=128,
        spans=[(15, 1), (2, 1)],
        pages=1,
        is_decode=True,
        is_dense=True,
    ),
    "attend in a step on a ring": partial(
        attend,
        heads=1,
        group=16,
        size=8,
        spans=[(99_999, 1), (3, 1)],
        pages=2,
        window=20,
        is_decode=True,
    ),
    "attend in a prefill of Qwen3-TTS": partial(
        attend,
        heads=2,
        group=2,
        size=128,
        spans=[(0, 32), (130, 70), (0, 1)],
        pages=14,
        repeats=9,
        is_dense=True,
    ),
    "attend to pairs": partial(
        attend, heads=1, group=2, size=128, spans=[(0, 2)] * 19, pages=1, is_dense=True
    ),
    "attend in a codec": partial(
        attend, heads=2, group=1, size=64, spans=_CHUNKS, pages=6, window=72, is_dense=True
    ),
    "attend in a short window": partial(
        attend, heads=1, group=1, size=8, spans=[(0, 150)], pages=10, window=3
    ),
    "attend with empty sequences": partial(
        attend, heads=1, group=16, size=16, spans=[(0, 0), (2, 5), (0, 0), (9, 6), (0, 0)], pages=2
    ),
    "attend to over a thousand rows": partial(
        attend, heads=1, group=1, size=16, spans=[(0, 103)] * 11, pages=7
    ),
    "sample of Qwen3-TTS": partial(sample, vocabulary=3072, draws=4),
    "sample with top p first": partial(sample, vocabulary=626, draws=4, top_p_first=True),
    "sample from two": partial(sample, vocabulary=2, draws=8),
    "sample from the most": partial(sample, vocabulary=8192, draws=1),
}
CASES = QUICK | SLOW


def error_of(plain, fused):
    """The worst row's relative error. A wrong token counts as 1, and NaN as infinite."""
    assert (plain.shape, plain.dtype) == (fused.shape, fused.dtype)
    if not plain.is_floating_point():
        return float((plain != fused).any())
    plain, fused = plain.flatten(1).double(), fused.flatten(1).double()
    return float(((plain - fused).norm(dim=1) / plain.norm(dim=1)).nan_to_num(torch.inf).max())


def errors(kernels, device, name, dtype):
    """Give the error of `kernels` against the plain ones, and then against a spoiled call."""
    run = CASES[name](Maker(dtype, device))
    fused = run(kernels, False)
    return [max(map(error_of, run(Kernels(), spoiled), fused)) for spoiled in (False, True)]


def tied_tokens(kernels, device):
    """Give the tokens drawn by a top k of 1, a top k of 3 and a top p, from six that are equal."""
    logits = torch.zeros(3, 24, 9, device=device)
    logits[..., [0, 3, 8]] = -9.0
    settings = torch.tensor([[1, 1, 1], [1, 3, 1], [1, 9, 0.25]], device=device)
    tokens = kernels.sample(logits, settings, torch.arange(3, device=device), 0, False)
    return [sorted(set(row)) for row in tokens.tolist()]


def tokens_from_nonsense(kernels, device):
    """Draw from five tokens, with settings and logits that a capture or a corrupt model gives."""
    nan, inf = torch.nan, torch.inf
    logits = [[1, 2, 3, 4, 5], [nan] * 5, [-inf] * 5, [0, nan, inf, -inf, -nan]]
    settings = [[0, 0, 0], [0, 3, 0], [nan] * 3, [nan, 3, 0.5], [1, 3, nan], [1, 9, 0.5]]
    logits, settings = (torch.tensor(x, device=device) for x in (logits, settings))
    keys = torch.zeros(len(settings), dtype=torch.long, device=device)
    given = logits.expand(len(settings), -1, -1), settings, keys, 0
    return torch.stack([kernels.sample(*given, first) for first in (False, True)]).cpu()


def rows_with_nan(kernels, device):
    """Give the rows of a prefill that are NaN, when the second of three sequences holds NaN."""
    make = Maker(torch.float32, device)
    rows = Rows(*make.rows([(0, 2)] * 3, 1))
    cache = make.normal(2, 3 * PAGE, 1, 16)
    cache[:, rows.slots[2:4]] = torch.nan
    out = kernels.attend(make.normal(6, 1, 2, 16), *cache, rows, None)
    return out.flatten(1).isnan().any(1).nonzero()[:, 0].tolist()


def error_at_capture(kernels, device):
    """Positions, owners and tables are all zeros, so each row sees only the first slot."""
    make, zeros = (
        Maker(torch.float32, device),
        partial(torch.zeros, dtype=torch.long, device=device),
    )
    rows, x = Rows(zeros(20), zeros(4, 5), zeros(20), 20), make.normal(1, 4, 16).expand(20, -1, -1)
    cache = torch.full((2, PAGE, 1, 16), torch.nan, device=device)
    out = kernels.attend(kernels.store(x, None, None, rows, *cache), *cache, rows, None)
    return error_of(x[:, None, 3:].expand_as(out), out)


def error_far_into_a_pool(kernels, device, dtype):
    """The page starts past element 2**31. On a CPU the pages before it take no RAM."""
    make, pages = Maker(dtype, device), 2**31 // (PAGE * 128) + 2
    if device == "cpu":
        block = mmap.mmap(
            -1,
            pages * PAGE * 128 * dtype.itemsize,
            mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE,
        )
        pool = torch.frombuffer(block, dtype=dtype).view(-1, 1, 128)
    else:
        pool = torch.empty(pages * PAGE, 1, 128, dtype=dtype, device=device)
    x, first, table = make.normal(1, 3, 128), make.integers([0]), make.integers([[pages - 2]])
    cache = pool[:-PAGE], pool[PAGE:]
    queries = kernels.store(x, None, None, Rows(first, table), *cache)
    seen = [kernels.attend(queries, *cache, Rows(first, table, o), None)[0] for o in (None, first)]
    return max(error_of(x[:, 2:], value) for value in (*seen, pool[None, -PAGE]))


def last_of_too_many_tokens(kernels, device):
    logits = torch.arange(MAX_VOCABULARY + 1.0, device=device)[None, None]
    settings, keys = torch.tensor([[0.01, 5, 1]], device=device), torch.arange(1, device=device)
    return int(kernels.sample(logits, settings, keys, 0, False))

"""The bytes and the FLOPs of one of torch's operations, as a GPU would run it."""

import math

_GATHERS = {"index", "index_select", "gather", "embedding", "take_along_dim"}
_SCATTERS = {"index_put_", "index_put", "_index_put_impl_", "index_copy_", "scatter_", "index_add_"}
_LEFT_OPERANDS = {
    "mm": 0,
    "matmul": 0,
    "linear": 0,
    "bmm": 0,
    "addmm": 1,
    "addmm_": 1,
    "baddbmm": 1,
}


def _size(x):
    """A broadcast is read once."""
    return x.itemsize * math.prod(n for n, step in zip(x.shape, x.stride(), strict=True) if step)


def bytes_moved(name, tensors, out):
    if name in _GATHERS:
        return 2 * out.nbytes
    if name in _SCATTERS:
        return 2 * tensors[-1].nbytes
    return sum(map(_size, tensors)) + out.nbytes


def flops(name, args, out):
    """Of products and convolutions. Any other operation is bound by its bytes."""
    if name in _LEFT_OPERANDS:
        return 2 * out.numel() * args[_LEFT_OPERANDS[name]].shape[-1]
    if "conv" in name:
        is_transposed = "transpose" in name or (name.endswith("convolution") and args[6])
        return 2 * (args[0] if is_transposed else out).numel() * math.prod(args[1].shape[1:])
    if name == "scaled_dot_product_attention":
        return 4 * out.numel() * args[1].shape[-2]
    if name == "lstm":
        weights = next(given for given in args[2:] if _is_weights(given))
        return 2 * math.prod(args[0].shape[:-1]) * sum(weight.numel() for weight in weights)
    return 0


def _is_weights(given):
    return isinstance(given, list | tuple) and given[0].ndim == 2

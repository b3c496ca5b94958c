"""GPU kernels in Triton. Only `selection.load_fused` imports them, so a CPU never loads Triton."""

MAX_VOCABULARY = 8192  # a larger one does not fit a block, and is sampled by the plain path

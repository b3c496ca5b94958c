"""GPU kernels in Triton. Only `selection.load_fused` imports them, so a CPU never loads Triton."""

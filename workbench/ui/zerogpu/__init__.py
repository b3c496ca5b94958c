"""ZeroGPU Spaces, where a GPU exists only during a call to a forked worker."""

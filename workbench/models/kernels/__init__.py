"""CPU kernels in C, their torch fallbacks, and the choice between them."""

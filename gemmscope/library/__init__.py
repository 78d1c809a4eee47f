"""gemmscope's own GEMMs: the kernel families, the planner, their launch, and `matmul`."""

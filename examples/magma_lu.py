"""An FP64 LU factorisation by MAGMA, which PyTorch has built in. Its GEMMs are listed under MAGMA's routine.

gemmscope trace examples/magma_lu.py [SIZE]
"""

import sys

import torch

size = int(sys.argv[1]) if len(sys.argv) > 1 else 4096
torch.backends.cuda.preferred_linalg_library("magma")
matrix = torch.randn(size, size, dtype=torch.float64, device="cuda")
for _ in range(3):
    factors, pivots = torch.linalg.lu_factor(matrix)
print(f"LU of {size}×{size} in FP64: log |det| = {factors.diagonal().abs().log().sum():.1f}")

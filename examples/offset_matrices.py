"""Writes a.npy and b.npy, on which TF32 is far less accurate than on random numbers.

A lies around 100 and the columns of B sum to zero, so most of each product cancels.

python examples/offset_matrices.py && gemmscope modes f32 --a a.npy --b b.npy
"""

import numpy as np

random = np.random.default_rng(0)
a, b = 100 + random.standard_normal((4096, 4096)), random.standard_normal((4096, 4096))
np.save("a.npy", a.astype(np.float32))
np.save("b.npy", (b - b.mean(axis=0)).astype(np.float32))

"""CuPy: two threads multiply side by side on one stream, with kernels that tell their precisions apart."""

from concurrent.futures import ThreadPoolExecutor

import cupy


def multiply(matrix):
    for _ in range(2000):
        matrix @ matrix


with ThreadPoolExecutor(2) as pool:
    list(pool.map(multiply, [cupy.ones((256, 256), dtype) for dtype in ("float32", "float64")]))

"""Reads far outside its own array, which breaks its context."""

import time

import cupy

numbers = cupy.ones(8, "i4")
time.sleep(0.5)
cupy.ElementwiseKernel("raw int32 x", "int32 y", "y = x[1LL << 40]", "stray")(numbers, numbers[:1]).get()

"""Launches once each of our GEMM kernels in each tiling, whole, split and slim, and their helpers."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import cupy

from gemmscope.core.gemm import Gemm
from gemmscope.core.registry import KERNELS, why_unavailable
from gemmscope.gpu import compiler, loader, timer
from gemmscope.library.plan import plan
from gemmscope.work.operands import Operands
from gemmscope.work.own_gemm import OwnGemm

SIZES = (63, 256, 1024, 1536, 4096)
stream = timer.plain_stream(0)

by_entry = {}
for kernel in sorted(KERNELS.keys() - {"cublas"}):
    for dtype, m, n, k, slim in itertools.product(KERNELS[kernel].oldest, SIZES, SIZES, (63, 4096, 65536), (0, 1)):
        if "slim" in KERNELS[kernel].keys_in(dtype) and not why_unavailable(kernel, dtype, loader.capability()):
            gemm = Gemm(kernel=kernel, dtype=dtype, m=m, n=n, k=k, slim=slim)
            variant = plan(gemm, loader.sm_count(), loader.capability()).variant
            by_entry.setdefault(variant.entry, (gemm, variant))

architecture = compiler.architecture(loader.capability())
with ThreadPoolExecutor() as pool:
    list(
        pool.map(
            lambda entry: compiler.compile_source(entry[1].source, entry[1].defines(), architecture), by_entry.values()
        )
    )

for gemm, _ in by_entry.values():
    operands = Operands(gemm)
    product = OwnGemm(gemm, operands)
    operands.poison()
    timer.warm([timer.Step(stream, product.launch)])
operands.verify(gemm)

timer.run([timer.Step(stream, timer.spin(10))], gated=False)
timer.instrument("gemmscope_longest_pause")((1,), (1,), (cupy.uint64(1000), cupy.empty(1, cupy.uint64)))
timer.l2_evictor()

"""A matrix quantized to FP8 on the GPU, with the factors that a GEMM's `scaling` asks for."""

import math
from typing import Any

import cupy
import numpy as np

from gemmscope.core.gemm import Gemm
from gemmscope.core.scales import BLOCK
from gemmscope.gpu.loader import load_kernel, sm_count

SOURCES = {"f32": "float", "bf16": "Bf16"}
_PACK, _THREADS = 8, 256
_NULL = np.uint64(0)


class Quantizer:
    """From `source` into A (side 0) or B (side 1) of an FP8 GEMM, whose layout is NT. A launch only enqueues."""

    def __init__(
        self, gemm: Gemm, side: int, source: cupy.ndarray, dtype: str, target: cupy.ndarray, scales: cupy.ndarray | None
    ) -> None:
        lines, line_packs, layout = (gemm.m, gemm.n)[side], gemm.k // _PACK, gemm.scale_layouts[side]
        launches: list[tuple[str, int, int, tuple[Any, ...]]]
        if gemm.scaling == "block":
            tiles = math.ceil(lines / layout.lines_per_factor) * math.ceil(gemm.k / BLOCK)
            arguments = (source, lines, line_packs, target, scales, layout.line_step, layout.k_step)
            if layout.lines_per_factor > 1:
                launches = [("quantize_tiles", tiles, _THREADS, arguments)]
            else:
                launches = [("quantize_groups", math.ceil(tiles * BLOCK / _PACK / _THREADS), _THREADS, arguments)]
        elif gemm.scaling == "row":
            # A few long rows need all the threads that they can get.
            threads = min(1024 if lines < 2 * sm_count() else _THREADS, 32 * math.ceil(line_packs / 32))
            launches = [("quantize_lines", lines, threads, (source, line_packs, target, scales))]
        else:
            packs = lines * line_packs
            blocks = min(4 * sm_count(), math.ceil(packs / _THREADS))
            by_block = cupy.empty(blocks, np.float32)
            cast = (source, packs, by_block, target, _NULL if scales is None else scales)
            launches = [] if scales is None else [("amax", blocks, _THREADS, (source, packs, by_block))]
            launches.append(("quantize_tensor", blocks, _THREADS, cast))
        self._launches = [
            (
                load_kernel("support/quantize.cu", f"gemmscope_{entry}", {"SOURCE": SOURCES[dtype]}),
                ((grid,), (block,), tuple(np.int32(given) if type(given) is int else given for given in passed)),
            )
            for entry, grid, block, passed in launches
        ]

    def launch(self, stream: cupy.cuda.Stream | None = None) -> None:
        for kernel, arguments in self._launches:
            kernel(*arguments, stream=stream)

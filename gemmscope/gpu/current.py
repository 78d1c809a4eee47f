"""The GPU that this process measures."""

from gemmscope.gpu.protocol import Gpu

_in_use: list[Gpu] = []


def current() -> Gpu:
    if not _in_use:
        # Here, so that the server never loads CUDA.
        from gemmscope.gpu.cuda_gpu import CudaGpu

        _in_use.append(CudaGpu())
    return _in_use[0]

"""Runs a product of each way to load, in buffers that end with their last element. It is for compute-sanitizer."""

import cupy

from gemmscope.core.gemm import Gemm
from gemmscope.core.registry import why_unavailable
from gemmscope.gpu.loader import capability
from tests.kernels import test_fp8, test_groups, test_products

PRODUCTS = [
    # Rows that are repacked.
    "wgmma:f16:1003x523x131:groups=5:layout=NN",
    "wgmma:fp8:131x201x273:scaling=block",
    "mma:f16:67x35x131:offset=1",
    # Rows that start on 16 bytes and do not end on them.
    "wgmma:bf16:67x35x131:layout=TN:lda=72:ldb=40",
    "mma:f16:67x35x128:layout=TN:lda=72:ldb=40",
    "mma:f64:67x35x131:lda=132:ldb=132",
    "mma:f64:1000x760x201:lda=202:ldb=202:sms=4",
    "simt:f32:67x35x128:layout=TN:lda=68:ldb=36",
    "hybrid:f32:67x67x128:layout=TN:lda=68:ldb=68",
]


def main() -> None:
    cupy.cuda.set_allocator(None)
    gemms = [gemm for gemm in map(Gemm.parse, PRODUCTS) if not why_unavailable(gemm.kernel, gemm.dtype, capability())]
    plans = list(map(test_products.planned, gemms))
    test_products.compile_all(plans)
    for gemm, plan in zip(gemms, plans, strict=True):
        if gemm.dtype == "fp8":
            test_fp8.assert_right(plan)
        elif gemm.groups:
            test_groups.assert_right(plan)
        else:
            test_products.assert_right(gemm)


if __name__ == "__main__":
    main()

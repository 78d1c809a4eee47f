"""Runs products on so few SMs that FP8's factors and the tile queue wrap round. It is for compute-sanitizer."""

import dataclasses

from gemmscope.core.gemm import Gemm
from gemmscope.library.plan import options
from tests.kernels import test_fp8, test_groups, test_products

# Each with the blocks in a cluster.
PRODUCTS = [
    ("wgmma:bf16:1040x520x200:groups=18:sms=4", 1),
    ("wgmma:bf16:1040x520x200:groups=18:sms=4", 2),
    ("wgmma:fp8:700x520x400:groups=7:skew=1:sms=2:scaling=block", 1),
    ("wgmma:fp8:264x520x1296:sms=2:scaling=block", 1),
    ("wgmma:fp8:264x520x1296:sms=2:scaling=block", 2),
]


def widest(notation, blocks):
    gemm = Gemm.parse(notation)
    fitting = (plan for plan in options(gemm, gemm.sms, (9, 0)) if plan.variant.tiling.cluster_blocks == blocks)
    return dataclasses.replace(max(fitting, key=lambda plan: plan.variant.tiling.n), claims=bool(gemm.groups))


def main() -> None:
    plans = [widest(*product) for product in PRODUCTS]
    test_products.compile_all(plans)
    for plan in plans:
        (test_fp8 if plan.gemm.dtype == "fp8" else test_groups).assert_right(plan)


if __name__ == "__main__":
    main()

"""The inputs are as PyTorch 2.13's profiler records them for 64×512 times 512×256."""

import pytest

from gemmscope.program.read.aten import interpret

FP8 = "c10::Float8_e4m3fn"
MATRICES = [([64, 512], [512, 1], FP8, ""), ([512, 256], [1, 512], FP8, "")]
NONE, BF16, NO = ([], [], "", ""), ([], [], "Scalar", "15"), ([], [], "Scalar", "False")


def read(operator, *inputs):
    call = interpret(f"aten::{operator}", list(zip(*MATRICES, *inputs, strict=True)), [])
    return call.gemm.scaling, call.remarks


def remark(a, b, scaling):
    return (f"Scaling of A by {a} and of B by {b} is measured as scaling={scaling}",)


@pytest.mark.parametrize(
    ("a", "b", "scaling", "remarks"),
    [
        ([64, 4], [4, 2], "block", ()),
        ([64, 1], [1, 256], "row", ()),
        ([1, 1], [1, 1], "tensor", ()),
        ([64, 4], [4, 256], "block", remark("1×128", "1×128", "block")),
        ([1, 4], [4, 256], "block", remark("128×128", "1×128", "block")),
        ([3, 3], [3, 3], "tensor", remark("an unknown recipe", "an unknown recipe", "tensor")),
    ],
)
def test_scaled_mm_by_the_sizes_of_its_scales(a, b, scaling, remarks):
    scales = [(sizes, [1, sizes[0]], "float", "") for sizes in (a, b)]
    assert read("_scaled_mm", *scales, NONE, NONE, BF16, NO) == (scaling, remarks)


@pytest.mark.parametrize(
    ("a", "b", "scaling", "remarks"),
    [(4, 5, "block", ()), (1, 1, "row", ()), (0, 0, "tensor", ()), (3, 3, "tensor", remark("1×32", "1×32", "tensor"))],
)
def test_scaled_mm_v2_by_its_recipes(a, b, scaling, remarks):
    scales, empty = ([[64, 4]], [[1, 64]], "TensorList", ""), ([], [], "ScalarList", "[]")
    of_a, of_b = ((scales, ([], [], "ScalarList", f"[{recipe}]"), empty) for recipe in (a, b))
    assert read("_scaled_mm_v2", *of_a, *of_b, NONE, BF16, empty, NO) == (scaling, remarks)

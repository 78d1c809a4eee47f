"""One of PyTorch's matrix products, as its profiler records it, as the GEMM that PyTorch asks of cuBLAS."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from gemmscope.core.base import Refusal
from gemmscope.core.scales import BLOCK
from gemmscope.gpu.names import tensor_use_by_name
from gemmscope.program.read.calls import GEMV, ReadCall, broadcast, flipped, replay
from gemmscope.program.read.scaling import BY_TORCH_NUMBER, scaling_of

# For each operator, where A stands among its inputs. B follows, and C comes first where there is one.
_PLACE_OF_A = dict.fromkeys(("mm", "bmm", "_int_mm", "_scaled_mm", "_scaled_mm_v2"), 0)
_PLACE_OF_A |= dict.fromkeys(("addmm", "addmm_", "_addmm_activation", "baddbmm", "baddbmm_", "addmv", "addmv_"), 1)
_GROUPED = ("_grouped_mm", "_scaled_grouped_mm", "_scaled_grouped_mm_v2")
OPERATORS = frozenset(f"aten::{name}" for name in (*_PLACE_OF_A, *_GROUPED))
"""Those that launch a GEMM themselves. aten::linear, matmul and einsum only call these."""

NO_SHAPES = "it was recorded without shapes: give torch.profiler.profile the argument record_shapes=True"
SPARSE = "it is a sparse product, not a dense GEMM"
GROUPED = "it is a grouped GEMM, and the trace does not hold the sizes of its groups"
_SPARSE_KERNEL = re.compile(r"sparse|spmm|spmv|(csr|coo|bsr)(ge)?m[mv]", re.IGNORECASE)
# c10::ScalarType, which the profiler prints as a number.
_SCALAR_TYPES = {"5": "f16", "6": "f32", "15": "bf16", "23": "fp8 E5M2", "24": "fp8"}
_UNKNOWN_SCALES = "an unknown recipe"
_Sizes = tuple[Annotated[int, Field(ge=0, lt=2**53)], ...]


class Input(NamedTuple):
    sizes: _Sizes
    strides: _Sizes
    type: str
    value: str
    is_sparse: bool


class _Inputs(BaseModel):
    inputs: list[Input]


class _Matrix(NamedTuple):
    rows: int
    columns: int
    trans: str
    leading: int
    batch_stride: int | None

    @property
    def span(self) -> int:
        return self.leading * (self.rows if self.trans == "N" else self.columns)


def inputs_of(arguments: dict[str, Any]) -> tuple[Any, ...]:
    """What an event's arguments say of the operator's inputs: sizes, strides, types and the values of scalars."""
    sizes = arguments.get("Input Dims", arguments.get("Input dims"))
    return sizes, arguments.get("Input Strides"), arguments.get("Input type"), arguments.get("Concrete Inputs")


def interpret(operator: str, recorded: Sequence[Any], kernels: Sequence[str]) -> ReadCall:
    """`recorded` is from `inputs_of`. The kernels' names tell what the inputs do not. Raises Refusal."""
    name = operator.removeprefix("aten::")
    if name in _GROUPED:
        raise Refusal(GROUPED)
    inputs, place = parsed(*recorded), _PLACE_OF_A[name]
    if any(given.is_sparse for given in inputs) or any(_SPARSE_KERNEL.search(kernel) for kernel in kernels):
        raise Refusal(SPARSE)
    if len(inputs) < place + 2:
        raise Refusal(f"{operator} is recorded with too few inputs")
    first, second, *rest = inputs[place:]
    remarks = [] if first.strides else ["This PyTorch records no strides, so the layout is a guess"]
    if "mv" in name:
        return _gemv(first, second, _beta(rest), remarks)
    batched = "bmm" in name
    a, b = _matrix(first, batched, "N"), _matrix(second, batched, "T" if "add" in name or "_mm" in name else "N")
    if a.columns != b.rows:
        raise Refusal(f"its matrices do not fit together: {a.rows}×{a.columns} times {b.rows}×{b.columns}")
    fields: dict[str, Any] = {"m": a.rows, "n": b.columns, "k": a.columns, "batch": first.sizes[0] if batched else 1}
    fields |= {"layout": a.trans + b.trans, "lda": a.leading, "ldb": b.leading}
    output = ""
    if "scaled" in name:
        output = _scaled(name, first, rest, fields, remarks)
    elif len(scalars := [given.value for given in rest if given.type == "Scalar"]) == 1 + 2 * place and name[0] != "_":
        # The overloads with an out_dtype have one scalar more.
        output, rest = _SCALAR_TYPES.get(scalars[0], ""), rest[1:]
    if place:
        fields |= _addend(name, inputs[0], rest, fields)
    matrices, c = [a, b], _output(inputs[0] if name.endswith("_") else inputs[-1] if rest else None, fields, batched)
    if c:
        matrices.append(c)
        fields |= {"ldc": c.leading, "layout": flipped(fields["layout"]) if c.trans == "T" else fields["layout"]}
    # For a batch of 1 PyTorch makes the plain call.
    if fields["batch"] > 1:
        fields["broadcast"] = broadcast([(given.batch_stride, given.span) for given in matrices], remarks)
    fields |= _from_kernels(kernels, first.type, fields, remarks)
    return replay(fields, (first.type, second.type, output), remarks=remarks, column_major=bool(c and c.trans == "T"))


def parsed(sizes: Any, strides: Any, types: Any, values: Any) -> list[Input]:
    """Of what `inputs_of` gives. Raises Refusal."""
    if not sizes:
        raise Refusal(NO_SHAPES)
    try:
        columns = zip(sizes, strides or [()] * len(sizes), types, values or [""] * len(sizes), strict=True)
        # A list of tensors has a list of sizes.
        rows = [((), (), *row[2:]) if row[2] == "TensorList" else row for row in columns]
        # A sparse tensor has the sizes of its dense form, and no strides.
        marked = [(*row, bool(strides and row[0] and not row[1])) for row in rows]
        return _Inputs.model_validate({"inputs": marked}).inputs
    except (TypeError, ValueError, ValidationError):
        raise Refusal("its inputs are not recorded as PyTorch's profiler records them") from None


def _matrix(tensor: Input, batched: bool, likely: str) -> _Matrix:
    """PyTorch hands a matrix over as it lies where one of its strides is 1, and otherwise as a dense copy."""
    if len(tensor.sizes) != 2 + batched or len(tensor.strides) not in (0, 2 + batched):
        raise Refusal(f"an input of {len(tensor.sizes)} dimensions does not suit its operator")
    rows, columns = tensor.sizes[-2:]
    if not tensor.strides:
        return _Matrix(rows, columns, likely, columns if likely == "N" else rows, None)
    down, across = tensor.strides[-2:]
    batch_stride = tensor.strides[0] if batched else None
    is_dense = (columns == 1 or across == 1) and (rows == 1 or down == columns)
    if is_dense:
        return _Matrix(rows, columns, "N", columns, batch_stride)
    if down == 1 and across >= rows:
        return _Matrix(rows, columns, "T", across, batch_stride)
    if across == 1 and down >= columns:
        return _Matrix(rows, columns, "N", down, batch_stride)
    return _Matrix(rows, columns, "N", columns, None)


def _output(tensor: Input | None, fields: dict[str, Any], batched: bool) -> _Matrix | None:
    """The tensor that is updated in place or given as `out`, if there is one."""
    sizes = (fields["batch"], fields["m"], fields["n"])[not batched :]
    return _matrix(tensor, batched, "N") if tensor and tensor.sizes == sizes else None


def _beta(scalars: Sequence[Input]) -> int:
    """Any beta but zero reads C, and takes the same time."""
    return 0 if scalars and re.fullmatch(r"-?0(\.0*)?|False", scalars[0].value) else 1


def _addend(name: str, addend: Input, scalars: Sequence[Input], fields: dict[str, Any]) -> dict[str, Any]:
    """A vector becomes cuBLASLt's bias. Anything else is copied into C, for the GEMM to add to."""
    is_vector = addend.sizes in ((fields["n"],), (1, fields["n"])) and min(fields["n"], fields["k"]) > 1
    is_unscaled = not scalars or re.fullmatch(r"(1(\.0*)?)?", scalars[0].value)
    if not (name in ("addmm", "_addmm_activation") and is_vector and is_unscaled and "complex" not in addend.type):
        return {"beta": _beta(scalars)}
    if name == "addmm":
        return {"epilogue": "bias"}
    return {"epilogue": "bias-gelu" if any(given.value == "True" for given in scalars) else "bias-relu"}


def _scaled(name: str, first: Input, rest: Sequence[Input], fields: dict[str, Any], remarks: list[str]) -> str:
    """Fills in FP8's settings, and gives the output's type. The arguments' order has changed between releases."""
    tensors = [given for given in rest if given.type not in ("", "Scalar", "ScalarList", "TensorList")]
    a, b = _recipes(rest) if name.endswith("v2") else _covered_by_scales(tensors, *(fields[size] for size in "mnk"))
    fields["scaling"] = scaling_of(a, b, remarks)
    if any(given.sizes == (fields["n"],) and given.type in ("c10::BFloat16", "c10::Half") for given in tensors):
        fields["epilogue"] = "bias"
    values = [given.value for given in rest if given.type == "Scalar"]
    fields["fastaccum"] = "True" in values
    return next((_SCALAR_TYPES[value] for value in values if value in _SCALAR_TYPES), first.type)


def _recipes(rest: Sequence[Input]) -> list[str]:
    """_scaled_mm_v2 names each input's scaling in a list, which follows that input's scales."""
    named = [recipe.value.strip("[]") for scales, recipe in itertools.pairwise(rest) if scales.type == "TensorList"]
    return [BY_TORCH_NUMBER.get(number, _UNKNOWN_SCALES) for number in (*named, "", "")[:2]]


def _covered_by_scales(tensors: Sequence[Input], m: int, n: int, k: int) -> list[str]:
    """_scaled_mm goes by the sizes of the two scales, and takes the first of these pairs that fits."""
    scales = [given for given in tensors if given.type == "float" or "e8m0" in given.type][:2]
    if any("e8m0" in given.type for given in scales):
        return ["1×32", "1×32"]
    sizes = [given.sizes for given in scales]
    if all(size == 1 for of_one in sizes for size in of_one):
        return ["tensor", "tensor"]
    m_blocks, n_blocks, k_blocks = (math.ceil(size / BLOCK) for size in (m, n, k))
    of_a = {"row": (m, 1), "1×128": (m, k_blocks), "128×128": (m_blocks, k_blocks)}
    of_b = {"row": (1, n), "1×128": (k_blocks, n), "128×128": (k_blocks, n_blocks)}
    pairs = ["row", "row"], ["1×128", "1×128"], ["1×128", "128×128"], ["128×128", "1×128"]
    return next((pair for pair in pairs if sizes == [of_a[pair[0]], of_b[pair[1]]]), [_UNKNOWN_SCALES] * 2)


def _gemv(matrix: Input, vector: Input, beta: int, remarks: list[str]) -> ReadCall:
    a = _matrix(matrix, False, "N")
    fields = {"m": 1, "n": a.rows, "k": a.columns, "layout": "N" + flipped(a.trans), "ldb": a.leading, "beta": beta}
    remarks.append(GEMV)
    return replay(fields, (matrix.type, vector.type, ""), remarks=remarks, column_major=False)


def _from_kernels(kernels: Sequence[str], dtype: str, fields: dict[str, Any], remarks: list[str]) -> dict[str, Any]:
    """The trace holds neither PyTorch's TF32 setting nor pointers, but the kernel that cuBLAS chose shows both."""
    if dtype in ("float", "c10::complex<float>"):
        if not kernels:
            remarks.append("Without its kernel the trace does not tell whether TF32 was allowed, so FP32 is taken")
        on_tensor_cores = (
            re.search("tf32|nvjet", name) or tensor_use_by_name(name).answer == "yes" for name in kernels
        )
        return {"mode": "tf32"} if any(on_tensor_cores) else {}
    aligned = all(fields.get(name, 0) % 8 == 0 for name in ("m", "n", "k", "lda", "ldb", "ldc"))
    found = re.search(r"align([124])\b", " ".join(kernels))
    if dtype in ("c10::Half", "c10::BFloat16") and aligned and found:
        remarks.append("Its kernel shows that a pointer was misaligned, but not which one, so A is taken")
        return {"offset": int(found[1])}
    return {}

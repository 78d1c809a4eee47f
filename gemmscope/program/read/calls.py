"""One recorded call as the GEMM that replays it, and what the replay leaves out."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import COMPUTE_TYPES, OTHER_OUTPUTS, Broadcast, Gemm
from gemmscope.core.notation import dtype_named
from gemmscope.core.registry import INPUT_BYTES, OUTPUT_BYTES, Dtype
from gemmscope.program.read.tally import gemm_of

POINTER_BATCH = "A batch of pointers is measured as a strided batch"
GEMV = "A gemv is measured as a GEMM whose output is a vector"
BATCH_STRIDE = "Batch strides are not replayed: each matrix of a batch follows the last"

_BROADCASTS: dict[str, Broadcast] = {"": "none", "a": "a", "b": "b", "ab": "both"}
_USUAL_OUTPUTS = {"fp8": "bf16", "tf32": "f32"}
# A pointer that is a multiple of this many bytes starts a cache line.
_ALIGNED = 128

Record = tuple[tuple[bytes, bytes], ...]
"""The names and values of a call that matter, as they stand in the log."""


class ReadCall(NamedTuple):
    gemm: Gemm
    remarks: tuple[str, ...]
    """Where the replay differs from the call."""


class Fields(dict[str, str]):
    """A record's values by name. One that is missing or malformed raises Refusal."""

    @classmethod
    def of(cls, record: Record) -> Self:
        fields = cls((name.decode(), value.decode(errors="replace")) for name, value in record)
        if len(fields) < len(record):
            raise Refusal("the records of two calls are mixed")
        return fields

    def __missing__(self, name: str) -> str:
        raise Refusal(f"the record has no {name}: it is cut short, or mixed with other output")

    def number(self, name: str, default: int | None = None) -> int:
        if default is not None and name not in self:
            return default
        if not re.fullmatch("-?[0-9]{1,18}", self[name]):
            raise Refusal(f"{name} is {self[name]!r:.40}, which is not a whole number")
        return int(self[name])


def letter(operation: str) -> str:
    """A conjugate transpose reads memory as a transpose does."""
    found = re.fullmatch("(?:CUBLAS_)?OP_([NTC])", operation)
    if not found:
        raise Refusal(f"{operation!r:.40} is none of OP_N, OP_T and OP_C")
    return "N" if found[1] == "N" else "T"


def flipped(layout: str) -> str:
    """A matrix stored by rows is its transpose stored by columns."""
    return layout.translate(str.maketrans("NT", "TN"))


def broadcast(strides: Iterable[tuple[int | None, int]], remarks: list[str]) -> Broadcast:
    """`strides` has for A, B and C of a batch the stride, if it is known, and the elements that one member spans."""
    shared = ""
    for matrix, (stride, span) in zip("abc", strides, strict=False):
        if stride == 0 and matrix != "c":
            shared += matrix
        elif stride not in (span, None):
            remarks.append(BATCH_STRIDE)
    return _BROADCASTS[shared]


def replay(
    fields: Mapping[str, Any],
    types: tuple[str, str, str],
    remarks: Iterable[str] = (),
    *,
    compute: str = "",
    addresses: tuple[int, int, int] = (0, 0, 0),
    column_major: bool = True,
    exact: bool = False,
) -> ReadCall:
    """`fields` are named as Gemm's. `types` and `addresses` are those of A, B and C, in any library's spelling.

    With `exact` the settings are the user's own words, and not a library's state, so none is dropped as idle.
    """
    said = list(remarks)
    dtype = _input_type(*types[:2], said)
    settings = {**fields, "dtype": dtype, "out": _output_type(dtype, types[2], said)}
    if compute:
        settings["compute"] = _compute_type(dtype, compute, said)
    # PyTorch leaves the TF32 mode on for every precision, and it changes only those made of f32.
    if fields.get("mode") == "tf32" and dtype not in ("f32", "tf32", "c64") and not exact:
        settings["mode"] = "default"
    if dtype not in ("f16", "bf16") and not exact:
        settings["reduction"] = "any"
    if dtype != "fp8" and not exact:
        settings |= {"fastaccum": False, "scaling": "none"}
    if settings.get("scaling") == "block" and not exact:
        settings["fastaccum"] = False
    if dtype in ("i8", "c64", "c128") and settings.pop("epilogue", "none") != "none":
        said.append(f"An epilogue on {dtype} inputs is left out")
    widths = INPUT_BYTES[dtype], INPUT_BYTES[dtype], INPUT_BYTES.get(settings["out"], OUTPUT_BYTES[dtype])
    for name, address, width in zip(("offset", "offsetb", "offsetc"), addresses, widths, strict=True):
        settings.setdefault(name, _misalignment(address) // width)
    return ReadCall(gemm_of(settings, column_major=column_major), tuple(dict.fromkeys(said)))


def _input_type(a: str, b: str, remarks: list[str]) -> Dtype:
    dtype, other = (dtype_named(re.sub("(?i)e5m2", "e4m3", name)) for name in (a, b))
    if dtype is None or dtype != other:
        raise Refusal(f"there is no precision here for inputs of {a:.24} and {b:.24}")
    if "e5m2" in (a + b).lower():
        remarks.append("E5M2 inputs are measured as E4M3")
    return dtype


def _output_type(dtype: Dtype, name: str, remarks: list[str]) -> Dtype | None:
    """None for the usual one."""
    output, usual = dtype_named(name), _USUAL_OUTPUTS.get(dtype, "i32" if dtype == "i8" else dtype)
    if output in OTHER_OUTPUTS.get(dtype, ()):
        return output
    is_i32 = dtype == "i8" and re.search("(?i)32i|[is]32|int32|^int$", name)
    if name and output != usual and not is_i32:
        remarks.append(f"An output of {name:.24} from {dtype} inputs is measured as {usual}")
    return None


def _compute_type(dtype: Dtype, spelled: str, remarks: list[str]) -> str:
    name = re.sub("^(cublas_)?compute_|^cuda_r_|(?<=emulated).*", "", spelled.lower()).replace("_", "-")
    usual, *others = COMPUTE_TYPES["f32" if dtype == "tf32" else dtype]
    if name not in (usual, *others, "auto"):
        remarks.append(f"The compute type {name:.30} on {dtype} inputs is measured as {usual}")
    return name if name in others else "auto"


def _misalignment(address: int) -> int:
    """In bytes. Past 16, where cuBLAS picks its fastest kernels, pointers of equal alignment count as equal."""
    past_line = address % _ALIGNED
    return address % 16 or past_line & -past_line

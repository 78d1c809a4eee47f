"""The log that CUBLAS_LOGINFO_DBG=1 writes: a record of several lines for each call."""

import re
from collections.abc import Iterator
from typing import Any

from gemmscope.core.base import Refusal
from gemmscope.program.read.calls import GEMV, POINTER_BATCH, Fields, ReadCall, Record, broadcast, letter, replay

MARK = b"I! cuBLAS (v"
_START = re.compile(rb"I! cuBLAS \(v[0-9.]{1,20}\) function \S{1,40} cublas(\w{1,60})")
_HOUSEKEEPING = (b"Create", b"Destroy", b"Set", b"Get", b"Logger", b"Migrate", b"Init", b"Shutdown")
_LONGEST_RECORD = 8192
# Times are left out, so that equal calls give equal records. A value that ends the file may be cut short.
_VALUE = re.compile(
    rb"i! +(trans[ab]?|[mnk]|ld[abc]|inc[xy]|[ABC]type|computeType|batchCount|stride[ABCxy]): "
    rb"[^\n]{0,60}?val=(-?\w{1,60})(?=\W)"
)
# Only the last byte tells the alignment.
_ADDRESS = re.compile(rb"i! +([ABCxy]): [^\n]{0,100}?0x[0-9a-f]{2,14}([0-9a-f]{2})\)")
_MATH_MODE = re.compile(rb"MathMode=([\w| ]{1,200})")
_TYPES = {"S": "R_32F", "D": "R_64F", "H": "R_16F", "T": "R_16BF", "C": "C_32F", "Z": "C_64F"}
_MODES = {"PEDANTIC": "pedantic", "TF32": "tf32", "TENSOR_OP": "tensor-op", "EMULATED": "emulated"}


def records(content: bytes) -> Iterator[tuple[int, Record]]:
    """Each call that computes something, with its offset."""
    for start in _START.finditer(content):
        function = (b"function", start[1])
        if re.search(b"(?i)gem[mv]", start[1]):
            limit = start.end() + _LONGEST_RECORD
            following = content.find(MARK, start.end(), limit)
            span = content, start.end(), limit if following < 0 else following
            mode = _MATH_MODE.search(*span)
            values = *_VALUE.findall(*span), *_ADDRESS.findall(*span)
            yield start.start(), (function, (b"mode", mode[1] if mode else b""), *values)
        elif not start[1].startswith(_HOUSEKEEPING):
            yield start.start(), (function,)


def interpret(record: Record) -> ReadCall:
    given = Fields.of(record)
    function, remarks = given["function"], []
    if "mode" not in given:
        raise Refusal(f"cublas{function} is not a GEMM, and is not replayed")
    if "Grouped" in function:
        raise Refusal("the log does not hold the sizes of a grouped GEMM")
    if "3m" in function:
        remarks.append("A gemm3m is measured as the usual complex GEMM")
    is_gemv = "gemv" in function
    fields = _gemv(given, remarks) if is_gemv else _gemm(given)
    matrices = "Axy" if is_gemv else "ABC"
    addresses = [int(given.get(name, "0"), 16) for name in matrices]
    if "Batched" in function:
        fields |= {"batch": given.number("batchCount"), "batched": True}
    if "Batched" in function and "Strided" not in function:
        addresses = [0, 0, 0]
        remarks.append(POINTER_BATCH)
    elif fields.get("batch", 1) > 1:
        fields["broadcast"] = broadcast(_strides(given, fields, matrices), remarks)
    fields["mode"] = next((mode for word, mode in _MODES.items() if word in given["mode"]), "default")
    fields["reduction"] = "full" if "DISALLOW_REDUCED_PRECISION_REDUCTION" in given["mode"] else "any"
    types, compute = _types(given, function)
    return replay(fields, types, remarks, compute=compute, addresses=(addresses[0], addresses[1], addresses[2]))


def _gemm(given: Fields) -> dict[str, Any]:
    sizes = {name: given.number(name) for name in ("m", "n", "k", "lda", "ldb", "ldc")}
    return {**sizes, "layout": letter(given["transa"]) + letter(given["transb"])}


def _gemv(given: Fields, remarks: list[str]) -> dict[str, Any]:
    remarks.append(GEMV)
    if (given.number("incx", 1), given.number("incy", 1)) != (1, 1):
        remarks.append("A gemv's strided vector is measured as a dense one")
    trans, rows, columns = letter(given["trans"]), given.number("m"), given.number("n")
    m, k = (rows, columns) if trans == "N" else (columns, rows)
    return {"m": m, "n": 1, "k": k, "lda": given.number("lda"), "ldb": k, "ldc": m, "layout": trans + "N"}


def _strides(given: Fields, fields: dict[str, Any], matrices: str) -> Iterator[tuple[int, int]]:
    transa, transb = fields["layout"]
    columns = {"lda": "k" if transa == "N" else "m", "ldb": "n" if transb == "N" else "k", "ldc": "n"}
    for matrix, (leading, size) in zip(matrices, columns.items(), strict=True):
        span = fields[leading] * fields[size]
        yield given.number(f"stride{matrix}", span), span


def _types(given: Fields, function: str) -> tuple[tuple[str, str, str], str]:
    """Those of A, B and C, and the compute type."""
    if "Ex" in function:
        compute = given["computeType"] if function.startswith("Gemm") else ""
        return (given["Atype"], given["Btype"], given["Ctype"]), compute
    # Three letters, as in HSSgemvBatched, name the inputs, the accumulator and the output.
    letters = function.partition("gem")[0]
    inputs, output = _TYPES.get(letters[:1], function), _TYPES.get(letters[-1:], function)
    return (inputs, inputs, output), "16F" if letters == "H" else ""

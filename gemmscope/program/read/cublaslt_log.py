"""The log that CUBLASLT_LOG_LEVEL=2 or higher writes: a Trace line for each product."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from gemmscope.core.base import Refusal
from gemmscope.program.read.calls import POINTER_BATCH, Fields, ReadCall, Record, broadcast, flipped, letter, replay
from gemmscope.program.read.scaling import BY_CUBLASLT_MODE, scaling_of
from gemmscope.program.shapes.spec import MOST_SHAPES
from gemmscope.program.trace.spec import SAME_INPUTS

MARK = b"[cublasLt]["
# At higher levels an Api line repeats each call.
_CALL = re.compile(rb"\[Trace\]\[cublasLt(\w{0,8})Matmul\]([^\r\n]{0,4000})")
_VALUE = re.compile(rb" ([A-D]desc|computeDesc|workSpaceSizeInBytes|beta)=(\[[^\]]{0,1000}\]|[^\s\[]{1,30})")
# Only the last byte tells the alignment. An address within the first page is a placeholder.
_ADDRESS = re.compile(rb" ([ABD])=0[xX][0-9a-fA-F]{2,14}([0-9a-fA-F]{2}) ")
_SAME_INPUTS = re.compile(rb" A=(0[xX][0-9a-fA-F]{4,16}) Adesc=[^\]]{0,1000}\] B=\1 ")
_POINTER = re.compile(rb"Pointer=0[xX]0*[1-9a-fA-F]\w*")
_ACTIVATIONS = {"RELU": "relu", "GELU": "gelu"}
# Either they are replayed, or they change no work.
_SETTLED = re.compile(
    "computeType|scaleType|trans[ab]|epilogue(Aux.*)?|bias(Pointer|DataType|BatchStride)|smCountTarget"
    "|fastAccumulationFlag|[ab]Scale(Pointer|Mode)|pointerMode"
)


def records(content: bytes, *, direct: bool = True, passed_on: bool = True) -> Iterator[tuple[int, Record]]:
    """Each product, with its offset. One that cuBLAS passed on has a name such as cublasLtTSTMatmul."""
    for call in _CALL.finditer(content):
        if passed_on if call[1] else direct:
            yield call.start(), _record(call[2], passed_on=bool(call[1]))


def replay_of(message: bytes, sm_count: int) -> ReadCall:
    """One product, from the function's name and the message that the logger's callback is given. Raises Refusal."""
    return on_whole_gpu(interpret(_record(message, passed_on=not message.startswith(b"cublasLtMatmul "))), sm_count)


def likely_sm_count(content: bytes) -> int:
    """cuBLAS passes each call on with an SM count target, which is the GPU's own count unless one was set."""
    if not re.search(rb"\[cublasLt\w{1,8}Matmul\]", content):
        return 0
    return max((int(found[1]) for found in re.finditer(rb"smCountTarget=([0-9]{1,4})", content)), default=0)


def on_whole_gpu(call: ReadCall, sm_count: int) -> ReadCall:
    """A target of all SMs is no limit, and must not become one on a larger GPU."""
    return call._replace(gemm=call.gemm.replace(sms=None)) if call.gemm.sms == sm_count else call


def _record(message: bytes, *, passed_on: bool) -> Record:
    # Without its pointers, a call equals the others of its shape.
    values = _VALUE.findall(_POINTER.sub(b"Pointer=set", message))
    if passed_on:
        # cuBLAS passes on the workspace that its chosen algorithm needs, not the one that it could choose within.
        values = [value for value in values if value[0] != b"workSpaceSizeInBytes"]
    if _SAME_INPUTS.search(message):
        values.append((b"same", b"inputs"))
    return *values, *_ADDRESS.findall(message)


@functools.lru_cache(MOST_SHAPES)
def interpret(record: Record) -> ReadCall:
    call = Fields.of(record)
    a, b, d, operation = (_descriptor(call[name]) for name in ("Adesc", "Bdesc", "Ddesc", "computeDesc"))
    transa, transb = (letter(operation.get(name, "OP_N")) for name in ("transa", "transb"))
    m, n = d.number("rows"), d.number("cols")
    (a_rows, k), (b_rows, b_columns) = _operand(a, transa), _operand(b, transb)
    if (a_rows, b_rows, b_columns) != (m, k, n):
        raise Refusal(f"its matrices do not fit together: {a_rows}×{k} times {b_rows}×{b_columns} gives {m}×{n}")
    by_columns = "".join(flipped(trans) if _by_rows(matrix) else trans for matrix, trans in ((a, transa), (b, transb)))
    fields: dict[str, Any] = {"m": m, "n": n, "k": k, "layout": flipped(by_columns) if _by_rows(d) else by_columns}
    fields |= {"lda": a.number("ld"), "ldb": b.number("ld"), "ldc": d.number("ld"), "batch": d.number("batchCount", 1)}
    remarks: list[str] = []
    addresses = [int(call.get(name, "0"), 16) for name in "ABD"]
    if d.get("batchMode") == "POINTER_ARRAY":
        remarks, addresses = [POINTER_BATCH], [0, 0, 0]
    elif fields["batch"] > 1:
        strides = [(matrix.number("stridedBatchOffset", 0), _span(matrix)) for matrix in (a, b, d)]
        fields["broadcast"] = broadcast(strides, remarks)
    else:
        # The log leaves out a batch count of 1, so only the strides tell the batched call from the plain one.
        fields["batched"] = any(matrix.number("stridedBatchOffset", 0) for matrix in (a, b, d))
    if "same" in call and m == n and by_columns in ("NT", "TN"):
        remarks.append(SAME_INPUTS)
    if any("planeOffsetBytes" in matrix for matrix in (a, b, d)):
        remarks.append("Planar complex matrices are measured as interleaved ones")
    if "workSpaceSizeInBytes" in call:
        fields["workspace"] = call.number("workSpaceSizeInBytes")
    fields |= {"beta": _beta(call, d, operation, remarks), **_settings(operation, remarks)}
    fields["scaling"] = _scaling(operation, not _by_rows(d), remarks)
    return replay(
        fields,
        (a["type"], b["type"], d["type"]),
        remarks,
        addresses=(addresses[0], addresses[1], addresses[2]),
        column_major=not _by_rows(d),
        compute=operation["computeType"],
    )


def _descriptor(text: str) -> Fields:
    return Fields(re.findall(r"\b(\w+)=([^\s\]]*)", text))


def _operand(matrix: Fields, trans: str) -> tuple[int, int]:
    """The rows and columns of op(matrix)."""
    rows, columns = matrix.number("rows"), matrix.number("cols")
    return (rows, columns) if trans == "N" else (columns, rows)


def _span(matrix: Fields) -> int:
    return matrix.number("ld") * matrix.number("rows" if _by_rows(matrix) else "cols")


def _by_rows(matrix: Fields) -> bool:
    order = matrix.get("order", "ORDER_COL")
    if order not in ("ORDER_COL", "ORDER_ROW"):
        raise Refusal(f"the tiled order {order:.30} is not measured")
    return order == "ORDER_ROW"


def _beta(call: Fields, d: Fields, operation: Fields, remarks: list[str]) -> int:
    """Any beta but zero reads C, and takes the same time. The log may print such a beta as a question mark."""
    beta, mode = call.get("beta", "0"), operation.get("pointerMode", "")
    if "VECTOR" in mode:
        remarks.append("A vector of alphas is measured as one alpha")
    if "BETA_ZERO" in mode or re.fullmatch(r"[-(),0.]+", beta):
        return 0
    if "DEVICE" in mode and "BETA_HOST" not in mode:
        remarks.append("A beta in device memory is not in the log, so 0 is taken")
        return 0
    c = _descriptor(call.get("Cdesc", call["Ddesc"]))
    if (c.get("type"), c.get("ld")) != (d["type"], d["ld"]):
        remarks.append("A matrix C with another type or leading dimension than the output's is measured as the output")
    return 1


def _settings(operation: Fields, remarks: list[str]) -> dict[str, Any]:
    remarks += [f"cuBLASLt's {name:.40} is not replayed" for name in operation if not _SETTLED.fullmatch(name)]
    return {
        "epilogue": _epilogue(operation.get("epilogue", "EPILOGUE_DEFAULT"), remarks),
        "fastaccum": operation.number("fastAccumulationFlag", 0) != 0,
        "sms": operation.number("smCountTarget", 0) or None,
    }


def _epilogue(name: str, remarks: list[str]) -> str:
    words = set(name.split("_")) - {"EPILOGUE", "DEFAULT"}
    parts = [part for word, part in {"BIAS": "bias", **_ACTIVATIONS}.items() if word in words]
    if len(parts) < len(words):
        remarks.append(f"{name:.40} is measured as {'-'.join(parts)}" if parts else f"{name:.40} is left out")
    return "-".join(parts) or "none"


def _scaling(operation: Fields, column_major: bool, remarks: list[str]) -> str:
    modes = [operation.get(f"{matrix}ScaleMode", "SCALAR_32F") for matrix in ("ba" if column_major else "ab")]
    a, b = (BY_CUBLASLT_MODE.get(mode, mode) for mode in modes)
    if a == b == "tensor" and "set" not in (operation.get("aScalePointer"), operation.get("bScalePointer")):
        return "none"
    return scaling_of(a, b, remarks)

"""The results of PyTorch's TunableOp, or its list of untuned GEMMs: a line for each, in cuBLAS's own terms."""

import re
from typing import Any

from gemmscope.core.base import Refusal
from gemmscope.program.read.calls import ReadCall, replay
from gemmscope.program.read.tally import Tally, Understood

_LINE = re.compile(rb"\b(\w{1,30})TunableOp_([\w:<>]{1,80})_[NTC]{2}\W{1,4}(\w{0,200})")
_SIZES = re.compile(
    r"(?P<layout>[ntc]{2})_(?P<m>\d{1,12})_(?P<n>\d{1,12})_(?P<k>\d{1,12})(?:_B_(?P<batch>\d{1,12}))?"
    r"(?:_ld_(?P<lda>\d{1,12})_(?P<ldb>\d{1,12})_(?P<ldc>\d{1,12}))?(?:_rw_(?P<rows>[01]))?(?:_bias_(?P<bias>\w+))?"
)
_NO_COUNTS = "TunableOp holds neither counts nor beta, so each GEMM counts once, with beta 0"


def read(content: bytes) -> Understood | None:
    """None if it holds no such line."""
    if b"TunableOp_" not in content:
        return None
    tally, seen = Tally(), set()
    for number, line in enumerate(content.splitlines(), 1):
        # The files of several GPUs, joined, repeat each other.
        found = _LINE.search(line)
        if not found and re.search(rb"TunableOp_|\b[ntc]{2}_\d+_\d", line):
            tally.skip(number, "it does not name a GEMM's type and transposes")
        elif found and found[0] not in seen:
            seen.add(found[0])
            try:
                gemm, remarks = _interpret(*(part.decode() for part in found.groups()))
            except Refusal as error:
                tally.skip(number, str(error))
            else:
                tally.add(gemm, remarks=remarks)
    return tally.understood("PyTorch's TunableOp results", _NO_COUNTS) if seen else None


def _interpret(operator: str, type_names: str, signature: str) -> ReadCall:
    found = _SIZES.fullmatch(signature)
    if not found:
        raise Refusal(f"{signature!r:.60} is not a GEMM's transposes and sizes")
    fields: dict[str, Any] = {
        name: int(found[name]) for name in ("m", "n", "k", "batch", "lda", "ldb", "ldc") if found[name]
    }
    fields["layout"] = found["layout"].upper().replace("C", "T")
    if "Bias" in operator or found["bias"] not in (None, "None"):
        fields["epilogue"] = "bias"
    types = re.findall(r"Float8_[^_]+|[^_]+", type_names) or [type_names]
    if "Scaled" not in operator or len(types) != 3:
        return replay(fields, (types[0], types[0], ""))
    fields["scaling"] = "row" if found["rows"] == "1" else "tensor"
    return replay(fields, (types[0], types[1], types[2]))

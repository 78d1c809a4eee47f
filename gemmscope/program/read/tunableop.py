"""The results of PyTorch's TunableOp, or its list of untuned GEMMs: a line for each, in cuBLAS's own terms."""

import re
from typing import Any

from gemmscope.core.base import Refusal
from gemmscope.program.read.calls import ReadCall, replay
from gemmscope.program.read.scaling import BY_TORCH_NUMBER, scaling_of
from gemmscope.program.read.tally import Tally, Understood

_LINE = re.compile(rb"\b(\w{1,30})TunableOp_([\w:<>]{1,80})_[NTC]{2}\W{1,4}([\w*]{0,300})")
_SIZES = re.compile(
    r"(?P<layout>[ntc]{2})_(?P<m>\d{1,12})_(?P<n>\d{1,12})_(?P<k>\d{1,12})(?:_B_(?P<batch>\d{1,12}))?"
    r"(?:_ld_(?P<lda>\d{1,12})_(?P<ldb>\d{1,12})_(?P<ldc>\d{1,12}))?"
    r"(?:_compute_(?P<emulated>bf16x9)_r)?(?:_act_(?P<activation>RELU|GELU))?(?:_rw_(?P<rows>[01]))?"
    r"(?:_a_\w+?_ast_(?P<a_scaling>\d)_bst_(?P<b_scaling>\d)_dscale_[01]_fast_(?P<fast>[01]))?"
    r"(?:_bias_(?P<bias>[A-Za-z0-9]+))?(?:_swz_\w+)?"
)
_NO_COUNTS = "TunableOp holds no counts and rarely beta, so each GEMM counts once, with beta 0 where it is not told"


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
        # A line with a wildcard stands beside that of the GEMM on which it was tuned.
        elif found and found[0] not in seen and b"*" not in found[3]:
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
    fields["batched"] = "batch" in fields
    scaled, without_bias = "Scaled" in operator, found["bias"] == "None"
    if "Bias" in operator and without_bias:
        # addmm's first argument was a matrix, which is added as C.
        fields["beta"] = 1
    has_bias = not without_bias and ("Bias" in operator or found["bias"])
    if epilogue := [*(["bias"] if has_bias else []), *([found["activation"].lower()] if found["activation"] else [])]:
        fields["epilogue"] = "-".join(epilogue)
    types = re.findall(r"Float8_[^_]+|Float4_e2m1fn_x2|[^_]+", type_names) or [type_names]
    if found["emulated"] or types[0] == "bfx9":
        return replay(fields, ("f32", "f32", ""), compute="32f-emulated")
    if not scaled or len(types) != 3:
        return replay(fields, (types[0], types[0], ""))
    # cuBLAS's A is our B.
    numbers = (found[name] or found["rows"] or "0" for name in ("b_scaling", "a_scaling"))
    a, b = (BY_TORCH_NUMBER.get(number, f"type {number}") for number in numbers)
    remarks: list[str] = []
    fields |= {"scaling": scaling_of(a, b, remarks), "fastaccum": found["fast"] == "1"}
    return replay(fields, (types[0], types[1], types[2]), remarks)

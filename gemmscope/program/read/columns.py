"""Which column of a table gives what, and one row as a GEMM."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from gemmscope.core import notation
from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Broadcast, Compute, Epilogue, Mode
from gemmscope.core.groups import USUAL_SKEW
from gemmscope.core.wording import listed
from gemmscope.program.read import cells
from gemmscope.program.read.calls import ReadCall, flipped, replay
from gemmscope.program.shapes.spec import FileSource

_NUMBERS = ("m", "n", "k", "batch", "lda", "ldb", "ldc", "offset", "offsetb", "offsetc", "sms", "workspace")
_SETTINGS = {
    "mode": get_args(Mode),
    "epilogue": get_args(Epilogue),
    "scaling": ("none", "tensor", "row", "block"),
    "reduction": ("any", "full"),
    "broadcast": get_args(Broadcast),
}
_HEADINGS = {
    **{name: (name,) for name in (*_NUMBERS, *_SETTINGS, "beta", "batched", "groups", "skew")},
    **{name: (name, f"dim{name}", f"{name}dim", f"size{name}", f"{name}size") for name in "mnk"},
    **{
        f"trans{x}": (f"trans{x}", f"{x}t", f"t{x}", f"op{x}", f"{x}trans", f"transpose{x}", f"{x}transpose")
        for x in "ab"
    },
    **{f"{x}type": (f"{x}type", f"type{x}", f"{x}dtype", f"dtype{x}") for x in "abc"},
    "dtype": ("dtype", "precision", "datatype", "prec"),
    "out": ("out", "outdtype", "outtype", "outputdtype", "outputtype"),
    "layout": ("layout", "trans", "transpose", "transposes"),
    "batch": ("batch", "batches", "batchcount", "batchsize"),
    "count": ("count", "counts", "calls", "ncalls", "numcalls", "callcount", "occurrences", "repeat", "repeats"),
    "name": ("name", "layer", "layername", "label"),
    "mode": ("mode", "mathmode"),
    "compute": ("compute", "computetype"),
    "fastaccum": ("fastaccum", "usefastaccum"),
    "activation": ("activationtype",),
    "bias": ("biasvector",),
}
_FIELDS = {heading: field for field, headings in _HEADINGS.items() for heading in headings}
# As profilers head them. A plainer heading for the same field goes first.
_SECOND_CHOICES = {
    **dict.fromkeys(("ofcalls", "numberofcalls", "instances"), "count"),
    **dict.fromkeys(("dtypes", "inputdtype", "inputtype", "indtype"), "dtype"),
    "accum": "compute",
}
_SHAPE_HEADINGS = ("shape", "shapes", "gemmshape", "size", "problemsize", "dims", "dimensions")
_LETTERS = re.compile(r"(?<![a-z])(?:(b)[\sx×,_*]*)?([mnk])[\sx×,_*]*([mnk])[\sx×,_*]*([mnk])(?![a-z])")
_OPERAND = re.compile(r"(\w+):(row|col(?:umn)?|[nt])", re.IGNORECASE)


class Header(NamedTuple):
    columns: dict[str, int]
    width: int
    ignored: list[str]
    letters: str
    """The sizes in the shape column, in their order, with b for the batch. Empty where the heading does not tell."""


def header_of(row: Sequence[str]) -> Header | None:
    # What stands in brackets explains a heading, as in "M (tokens)".
    headings = [re.sub(r"[(\[].*|[^a-z0-9]", "", cell[:100].lower()) for cell in row]
    fields = [_FIELDS.get(heading, "") for heading in headings]
    letters = ""
    if not {"m", "n", "k"} <= set(fields):
        shape, letters = _shape_column(row, headings)
        if shape is None:
            return None
        fields = ["" if field in ("m", "n", "k") else field for field in fields]
        fields[shape] = "shape"
    if "a" in headings:
        # CUTLASS's profiler describes each operand, as f16:column.
        fields = [
            heading if heading in ("a", "b", "c", "d") else field
            for heading, field in zip(headings, fields, strict=True)
        ]
    if {"atype", "btype", "a"} & set(fields) or any(_SECOND_CHOICES.get(heading) == "dtype" for heading in headings):
        # Beside the inputs' type, d_type is that of D, the output.
        fields = [
            "out" if re.fullmatch(r"\s*d[ _-]type\s*", cell.lower()) else field
            for cell, field in zip(row, fields, strict=True)
        ]
    columns: dict[str, int] = {}
    for index, field in enumerate(fields):
        if field in columns and field != "name":
            both = f"{row[columns[field]].strip()!r:.40} and {row[index].strip()!r:.40}"
            raise Refusal(f"its columns {both} both give {field}: remove or rename one")
        if field:
            columns.setdefault(field, index)
    for index, heading in enumerate(headings):
        if field := "batch" if heading == "b" and "a" not in headings else _SECOND_CHOICES.get(heading, ""):
            columns.setdefault(field, index)
    ignored = [cell.strip() for index, cell in enumerate(row) if cell.strip() and index not in columns.values()]
    return Header(columns, len(row), ignored, letters)


def _shape_column(row: Sequence[str], headings: Sequence[str]) -> tuple[int | None, str]:
    """The column with all three sizes, as `Shape` or `M×K×N`, and the order that its heading gives."""
    for index, (cell, heading) in enumerate(zip(row, headings, strict=True)):
        found = _LETTERS.search(cell[:100].lower())
        letters = "".join(found.groups("")) if found and set("mnk") <= set(found.groups()) else ""
        if heading in _SHAPE_HEADINGS or (letters and (not heading or _LETTERS.fullmatch(heading))):
            return index, letters
    return None, ""


def interpret(
    number: Callable[[str, str], int], source: FileSource, letters: str, row: tuple[tuple[str, str], ...]
) -> ReadCall:
    """A row's GEMM, and what was assumed for it. `letters` are the header's."""
    given = {field: cell for field, cell in row if not cells.is_blank(cell)}
    if "shape" in given:
        given |= cells.sizes(given["shape"], letters)
    if missing := [name.upper() for name in "mnk" if name not in given]:
        raise Refusal(f"it has no {listed(missing)}")
    fields: dict[str, Any] = {name: number(name, given[name]) for name in _NUMBERS if name in given}
    fields["sms"] = fields.get("sms") or None
    remarks: list[str] = []
    # A table of convolutions has a column of this name too, which is mostly 1.
    if (groups := number("groups", given.get("groups", "1"))) not in (0, 1):
        fields |= {"groups": groups, "skew": given.get("skew", str(USUAL_SKEW)).replace(",", ".")}
        remarks.append("With groups, the rows are taken to be those of all groups together")
    operands = {name: found for name in "abcd" if (found := _OPERAND.fullmatch(given.get(name, "")))}
    if any(name in given and name not in operands for name in "ab"):
        remarks.append("Columns A and B that do not read as f16:row or f16:column are ignored")
    given |= {"out" if name == "d" else f"{name}type": found[1] for name, found in operands.items()}
    types = _types(given, source, remarks)
    by_columns = {name: found[2].lower() not in ("row", "t") for name, found in operands.items()}
    column_major = by_columns.get("d", by_columns.get("c", source.column_major))
    if {"a", "b"} <= by_columns.keys():
        layout = "".join("T" if by_columns[name] else "N" for name in "ab")
        fields["layout"] = flipped(layout) if column_major else layout
    elif layout := _layout(given):
        fields["layout"] = layout
    else:
        remarks.append("No layout is given, so a linear layer's is taken: row-major NT, cuBLAS's TN")
    fields |= _settings(given, remarks)
    compute = _compute(given.get("compute", "").lower(), remarks)
    return replay(fields, types, remarks, compute=compute, column_major=column_major, exact=True)


def _types(given: Mapping[str, str], source: FileSource, remarks: list[str]) -> tuple[str, str, str]:
    """Those of A, B and C."""
    a = given.get("atype") or given.get("dtype") or given.get("btype")
    if not a:
        remarks.append(f"No precision is given, so {source.dtype} is taken")
    elif "e5m2" not in a.lower():
        notation.precision(a)
    output = given.get("out") or given.get("ctype", "")
    return a or source.dtype, given.get("btype") or a or source.dtype, "" if output == "void" else output


def _settings(given: Mapping[str, str], remarks: list[str]) -> dict[str, Any]:
    if "bias" in given or "activation" in given:
        bias = ["bias"] if cells.is_true("bias_vector", given.get("bias", "0")) else []
        given = {"epilogue": "-".join(filter(None, [*bias, given.get("activation")])) or "none", **given}
    fields: dict[str, Any] = {}
    # Other tables have columns of these names too, such as a mode of "training".
    for setting, values in _SETTINGS.items():
        if (value := re.sub("[_+ ]+", "-", given.get(setting, "").lower())) in values:
            fields[setting] = value
        elif value:
            remarks.append(f"{'An' if setting == 'epilogue' else 'A'} {setting} that is none of cuBLAS's is ignored")
    fields |= {switch: cells.is_true(switch, given[switch]) for switch in ("fastaccum", "batched") if switch in given}
    if "beta" in given:
        fields["beta"] = cells.beta(given["beta"])
    return fields


def _compute(cell: str, remarks: list[str]) -> str:
    name = re.sub("^(cublas_)?compute_", "", cell).replace("_", "-")
    # rocBLAS and CUTLASS name the accumulator's type.
    name = re.sub(r"^(?:c-)?([fis])p?(16|32|64)(?:-r)?$", lambda found: found[2] + found[1].replace("s", "i"), name)
    if name and name not in get_args(Compute):
        remarks.append("A compute that is none of cuBLAS's is ignored")
        return ""
    return name


def _layout(given: Mapping[str, str]) -> str:
    whole = cells.layout(given["layout"]) if "layout" in given else ""
    if "transa" not in given and "transb" not in given:
        return whole
    letters = "".join(cells.transpose(column, given.get(column, "N")) for column in ("transa", "transb"))
    if whole and whole != letters:
        raise Refusal(f"its layout is {whole}, but its transposes say {letters}")
    return letters

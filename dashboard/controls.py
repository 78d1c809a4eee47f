"""Controls that several pages share."""

from typing import Any, get_args

import streamlit as st

from dashboard import own_code, widgets
from dashboard.text import plain
from gemmscope.core.conditions import Card, Method
from gemmscope.core.gemm import COMPUTE_TYPES, OTHER_OUTPUTS, Epilogue, Gemm, Layout, Mode
from gemmscope.core.groups import MOST_SKEW, USUAL_SKEW
from gemmscope.core.registry import KERNELS, OPERATIONS, Dtype, Entry, entry_of, why_unavailable
from gemmscope.core.scales import Scaling

Fields = dict[str, Any]


def kernels() -> dict[str, Entry]:
    """Every GEMM kernel that can be chosen."""
    return own_code.kernels() | KERNELS


def kernel_and_precision(label: str, prefix: str, default: Gemm, others: dict[str, Entry] | None = None) -> Fields:
    """`others` are kinds of work without a precision."""
    offered = kernels() | (others or {})
    left, right = st.columns(2, gap="xsmall")
    with left:
        kernel = widgets.choice(label, f"{prefix}kernel", list(offered), default.kernel)
    dtypes = [dtype for dtype in offered[kernel].oldest if (kernel, dtype) != ("cublas", "tf32")]
    with right:
        if dtypes:
            return {"kernel": kernel, "dtype": widgets.choice("Precision", f"{prefix}dtype", dtypes, default.dtype)}
        if kernel in OPERATIONS:
            return {"kernel": kernel, "size": widgets.text("Bytes", f"{prefix}bytes", "256MiB")}
    return {"kernel": kernel}


def math_mode(prefix: str, dtype: Dtype) -> Fields:
    left, right = st.columns(2, gap="xsmall")
    with left:
        mode = widgets.choice("Math mode", f"{prefix}mode", get_args(Mode))
    with right:
        compute = widgets.choice("Compute type", f"{prefix}compute", ["auto", *COMPUTE_TYPES[dtype]])
    return {"mode": mode, "compute": compute}


def layout_and_batch(prefix: str = "") -> Fields:
    left, right = st.columns(2, gap="xsmall")
    meaning = "Row-major. NT stores B as [N,K], like a linear layer. cuBLAS is column-major, so our NT is its TN."
    with left:
        layout = widgets.choice("Layout", f"{prefix}layout", get_args(Layout), "NT", help=meaning)
    with right:
        return {"layout": layout, "batch": widgets.number("Batch", f"{prefix}batch", 1)}


def call_keys(prefix: str, kernel: str, dtype: Dtype | None) -> Fields:
    """The keys of a real call that this kernel takes. Without `dtype`, those of any precision."""
    outputs = OTHER_OUTPUTS.get(dtype, ()) if dtype else ("f32", "f16")
    fp8 = dtype in ("fp8", None)

    def output(name: str) -> str | None:
        return widgets.choice("Output type", name, {"": "usual"} | {out: out for out in outputs}) or None

    offered = {
        "beta": lambda name: widgets.number("Beta", name, 0.0, step=1.0, format="%g", help="C = A @ B + beta × C"),
        "epilogue": lambda name: widgets.choice("Epilogue", name, get_args(Epilogue)),
        "out": output if outputs else None,
        "offset": lambda name: widgets.number("Offset of A", name, 0, help="Elements from an aligned address."),
        "workspace": lambda name: widgets.text("Workspace", name, placeholder="default", help="As in 32MiB.") or None,
        "scaling": (lambda name: widgets.choice("FP8 scaling", name, get_args(Scaling))) if fp8 else None,
        "fastaccum": (lambda name: widgets.toggle("FP8 fast accumulation", name)) if fp8 else None,
    }
    taken = {key: draw for key, draw in offered.items() if draw and key in entry_of(kernel).keys_in(dtype)}
    fields, columns = {}, st.columns(2, gap="xsmall")
    for index, (key, draw) in enumerate(taken.items()):
        with columns[index % 2]:
            fields[key] = draw(prefix + key)
    return fields | (_groups(prefix) if "groups" in entry_of(kernel).keys else {})


def _groups(prefix: str) -> Fields:
    meaning = "The M rows are so many groups of uneven size, each with its own B, as experts are. 0 for none."
    groups = widgets.number("Groups", f"{prefix}groups", 0, help=meaning)
    return {"groups": groups, "skew": skew(prefix)} if groups else {}


def skew(prefix: str = "") -> float:
    meaning = "How uneven the groups are: the standard deviation of the logarithm of their sizes. At 0 they are equal."
    limits = 0, MOST_SKEW
    return widgets.number("Skew", f"{prefix}skew", USUAL_SKEW, limits, widget=st.slider, step=0.1, help=meaning)


def more_of_a_gemm(prefix: str, chosen: Fields) -> Fields:
    """All that stands under More for one kernel and precision."""
    kernel, dtype = chosen["kernel"], chosen["dtype"]
    modes = math_mode(prefix, dtype) if "mode" in entry_of(kernel).keys else {}
    return modes | layout_and_batch(prefix) | call_keys(prefix, kernel, dtype)


def method() -> Method:
    def choose(label: str, field: str, meaning: str) -> Any:
        options = [option for option in get_args(Method.model_fields[field].annotation) if option != "own"]
        return widgets.radio(label, field, options, help=meaning)

    return Method(
        pace=choose("Load", "pace", "Bursts of a few milliseconds, or after a second of load, at the power limit."),
        l2=choose("L2 cache", "l2", "Cold: the operands are not in L2 when a GEMM starts, as in a large model."),
        fill=choose("Inputs", "fill", "Zeros draw less power, so the clock stays higher than real data allows."),
    )


def explain_kernels(card: Card, others: dict[str, Entry] | None = None) -> None:
    """What each name stands for, and why this GPU cannot run some."""
    lines = [f"- `{name}`: {plain(entry.summary)}" for name, entry in (kernels() | (others or {})).items()]
    reasons = (
        why_unavailable(kernel, dtype, card.capability) for kernel, entry in KERNELS.items() for dtype in entry.oldest
    )
    if missing := [f"- {plain(reason)}" for reason in dict.fromkeys(reasons) if reason]:
        lines += ["", "Not on this GPU:", *missing]
    st.expander("What the kernels are", type="compact").markdown("\n".join(lines))

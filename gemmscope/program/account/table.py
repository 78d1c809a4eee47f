"""A step's account as tables: by kind, and by whose work it is."""

import re

import numpy as np
import pandas as pd

from gemmscope.core.wording import call_label, shortened
from gemmscope.gpu.names import short_name
from gemmscope.present.tables import Column, Table, readable
from gemmscope.program.account.kinds import Kind
from gemmscope.program.account.ledger import Account
from gemmscope.program.trace import gemm_table

LABELS: dict[Kind, str] = {
    "gemm": "GEMM",
    "attention": "Attention",
    "convolution": "Convolution",
    "solver": "Solver",
    "normalization": "Normalization",
    "elementwise": "Elementwise",
    "cast_and_copy": "Casts and copies",
    "optimizer": "Optimizer",
    "communication": "Communication",
    "transfer": "Transfers",
    "other": "Other",
    "idle": "Idle",
}
_MOST_OWNERS = 500
_ANONYMOUS = "(anonymous namespace)::"
_BY_KIND = (
    Column("kind", "Kind"),
    Column("ms_per_step", "ms a step"),
    Column("share_percent", "Share (%)", "%.1f"),
    Column("tensor_core_percent", "On tensor cores (%)", "%.0f"),
    Column("tflops", "TFLOP/s"),
    Column("launches_per_step", "Launches", "%.0f"),
)
_BY_OWNER = (
    Column("ms_per_step", "ms a step", "%.3f"),
    Column("what", "Operator or kernel"),
    Column("module", "Module"),
    Column("line", "Line"),
    Column("tflops", "TFLOP/s", "%.4g"),
    Column("shapes", "Shapes"),
    Column("kind", "Kind"),
    Column("share_percent", "Share (%)", "%.1f"),
    Column("tensor_cores", "Tensor cores"),
    Column("launches_per_step", "Launches", "%.3g"),
    Column("kernel", "Kernel"),
)
_WAITS = (
    Column("call", "Wait"),
    Column("count", "Times a step", "%.3g"),
    Column("idle_ms", "GPU idle after it (ms a step)", "%.3f"),
    Column("operator", "Operator"),
    Column("module", "Module"),
    Column("line", "Line"),
)


def table(account: Account) -> pd.DataFrame:
    """A row for every kind, with the columns of the CSV."""
    rows = [
        {
            "kind": kind,
            "ms_per_step": round(part.us / 1000, 6),
            "share_percent": round(100 * account.share(kind), 3),
            "tensor_core_percent": round(100 * part.tensor_us / part.us, 2) if part.us else 0.0,
            "tflops": float(f"{part.tflops:.4g}") if part.tflops else np.nan,
            "launches_per_step": round(part.launches, 2),
            "overlapped_ms_per_step": round(part.hidden_us / 1000, 6),
        }
        for kind, part in account.parts.items()
    ]
    return pd.DataFrame(rows)


def by_kind(account: Account) -> Table:
    """The kinds that take time, the largest first."""
    rows = table(account).query("share_percent >= 0.05").sort_values("ms_per_step", ascending=False)
    return readable(
        rows.assign(kind=rows["kind"].map(LABELS)), _BY_KIND if account.nvidia else _BY_KIND[:3] + _BY_KIND[4:]
    )


def owners(account: Account) -> pd.DataFrame:
    """The work by operator, shapes, module and line, the costliest first. A model's layers count as one module."""
    work, trace = account.work, account.trace
    kernels = np.array([*(short_name(function.name) for function in trace.functions), ""], dtype=object)
    functors = np.array([*(_functor(function.name) for function in trace.functions), ""], dtype=object)
    gemms = np.array([*(call_label(traced.gemm) for traced in trace.gemms), ""], dtype=object)[work["gemm"]]
    kernel = np.where(work["function"] < 0, work["detail"], kernels[work["function"]])
    brief = np.where(work["function"] < 0, kernel, functors[work["function"]])
    needs_phase = (work["phase"] == "backward") & ~work["operator"].str.contains("backward")
    operator = _each_once(work["operator"], r"^aten::_?", "") + np.where(needs_phase, " (backward)", "")
    in_a_step = (work["step"] >= 0) / account.steps.count
    rows = pd.DataFrame(
        {
            "kind": work["kind"],
            "what": np.where(work["operator"] != "", operator, np.where(gemms != "", "cuBLAS", brief)),
            "shapes": np.where((gemms != "") & (work["kind"] != "convolution"), gemms, work["inputs"]),
            "module": _each_once(work["module"], gemm_table.LAYER_NUMBER, "*"),
            "line": work["line"],
            "us": work["us"],
            "flop": work["flop"],
            "rated_us": work["length"] * in_a_step * work["rated"],
            "launches_per_step": in_a_step,
        }
    )
    groups = rows.groupby(["kind", "what", "shapes", "module", "line"])
    longest = work["length"].groupby(groups.ngroup()).idxmax().to_numpy()
    sums = groups.sum().reset_index().assign(kernel=kernel[longest], tensor_cores=work["answer"].to_numpy()[longest])
    return sums.assign(
        ms_per_step=sums["us"] / 1000,
        share_percent=100 * sums["us"] / account.step_us,
        tflops=(sums["flop"] / sums["rated_us"] / 1e6).where(sums["flop"] > 0),
        tensor_cores=sums["tensor_cores"].replace("copy", "") if account.nvidia else "",
    ).sort_values("us", ascending=False, ignore_index=True)


def by_owner(account: Account) -> Table:
    rows = owners(account)[:_MOST_OWNERS]
    return readable(rows.assign(kind=rows["kind"].map(LABELS)), _BY_OWNER)


def costliest(account: Account, count: int) -> Table:
    """Narrow enough for a terminal."""
    rows = owners(account)[:count]
    rows = rows.assign(
        what=[shortened(name, 32) for name in rows["what"]],
        module=[name if len(name) <= 30 else f"…{name[-29:]}" for name in rows["module"]],
    )
    return readable(rows, _BY_OWNER[:6])


def waits(account: Account) -> Table:
    rows = account.waits.assign(idle_ms=account.waits["idle_us"] / 1000)
    return readable(rows, _WAITS)


def _functor(name: str) -> str:
    """PyTorch has a few generic kernels, and a template argument says what one does."""
    generic = re.match(
        r"(void )?at::native::\S*(elementwise|reduce|multi_tensor_apply)_kernel", name.replace(_ANONYMOUS, "")
    )
    found = re.findall(r"\w*[Ff]unctor\w*|\w+_kernel_(?:cuda|impl)|\w+_kernel(?=\()|\w+Ops\b", name) if generic else []
    named = [word for word in found if not re.fullmatch(r"gpu_kernel\w*|[AB]Unary\w+|BinaryFunctor", word)]
    return named[0] if named else short_name(name, 44)


def _each_once(texts: pd.Series, pattern: str, replacement: str) -> np.ndarray:
    places, distinct = pd.factorize(texts)
    return np.asarray(distinct.astype(str).str.replace(pattern, replacement, regex=True), dtype=object)[places]

"""Does gemmscope's yes or no agree with Nsight Compute's tensor-pipe counters, launch by launch?

    python -m tests.nsight.compare [SCRIPT...]

Each script runs twice: under `gemmscope trace`, which reads no counter, and under ncu. Exits 1 on a difference.
"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from gemmscope.gpu.names import short_name
from gemmscope.runs import store

COUNTER = "sm__pipe_tensor_cycles_active.sum"
# The pipe also runs HFMA2.MMA, an FP16 multiply-add with which compilers even clear registers. It multiplies no matrix.
# Its cycles cannot be subtracted, since they are not always two for each, so instructions are counted instead.
SCALAR = "sm__inst_executed_pipe_tensor_op_hmma_type_hfma2.sum"
INSTRUCTIONS = [f"sm__inst_executed_pipe_tensor_op_{kind}.sum" for kind in ("hmma", "imma", "dmma", "gmma")]
MARK = "gemmscope_spin"
SCRIPTS = ("tests/nsight/modes.py", "tests/nsight/ours.py", "tests/nsight/probes.py", "examples/cholesky.py")


class NoCounters(RuntimeError):
    pass


def by_gemmscope(command, folder):
    subprocess.run(
        [sys.executable, "-m", "gemmscope", "trace", "-o", folder / "run.json", *command],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    trace = store.load(folder / "run.json").results[0]
    shapes = [trace.shapes[index] for index in trace.shape]
    functions = [trace.functions[shape.function] for shape in shapes]
    return pd.DataFrame(
        {
            "kernel": short_name(function.name, 90),
            "grid": str(shape.grid),
            "answer": function.tensor.answer,
            "evidence": function.tensor.evidence,
        }
        for shape, function in zip(shapes, functions, strict=True)
    )


def by_nsight(command, folder):
    if not shutil.which("ncu"):
        raise NoCounters("ncu is not on PATH")
    log = folder / "ncu.csv"
    metrics = ",".join([COUNTER, SCALAR, *INSTRUCTIONS])
    options = ["--clock-control", "none", "--cache-control", "none", "--csv", "--print-units", "base"]
    subprocess.run(
        ["ncu", *options, "--metrics", metrics, "--log-file", log, sys.executable, *command],
        stdout=subprocess.DEVNULL,
    )
    before, header, rows = log.read_text().partition('"ID"')
    if not header or "==ERROR==" in before:
        raise NoCounters(before.strip())
    table = pd.read_csv(io.StringIO(header + rows), thousands=",")
    return table.pivot(index=["ID", "Grid Size"], columns="Metric Name", values="Metric Value").reset_index()


def report(ours, theirs):
    """Print a row for each kernel. True if the two agree on every launch, or, where GEMMs are marked, on every GEMM.

    One GEMM may launch a tensor kernel that finds nothing to do, which only a counter can tell.
    """
    assert list(ours["grid"]) == list(theirs["Grid Size"]), "the two runs launched different kernels"
    matrix = theirs[INSTRUCTIONS].sum(axis="columns") - theirs[SCALAR]
    counted = (theirs[COUNTER] > 0) & (matrix != 0)
    rows = ours.assign(pipe=theirs[COUNTER], matrix=matrix, counted=counted, said=ours["answer"] == "yes")
    rows["agrees"] = (rows["said"] == rows["counted"]) & (rows["answer"] != "unknown")
    kernels = rows.groupby(["kernel", "answer", "evidence"]).agg(
        launches=("pipe", "size"),
        pipe_cycles=("pipe", "sum"),
        matrix_instructions=("matrix", "sum"),
        agrees=("agrees", "all"),
    )
    print(kernels.reset_index().to_string(index=False))
    print(f"{rows['agrees'].sum()} of {len(rows)} launches of {len(kernels)} kernels agree")
    marks = rows["kernel"] == MARK
    if marks.sum() < 2:
        return rows["agrees"].all()
    work = rows[~rows["kernel"].str.startswith("gemmscope_")]
    gemms = work.groupby(marks.cumsum())[["said", "counted"]].any()
    print(f"{(gemms['said'] == gemms['counted']).sum()} of {len(gemms)} GEMMs agree")
    return (gemms["said"] == gemms["counted"]).all()


def main(scripts):
    agreed = True
    for script in scripts:
        print(f"\n{script}")
        with tempfile.TemporaryDirectory() as folder:
            try:
                theirs = by_nsight([script], Path(folder))
            except NoCounters as error:
                print(f"skipped: {error}")
                return 0
            agreed &= report(by_gemmscope([script], Path(folder)), theirs)
    return int(not agreed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SCRIPTS))

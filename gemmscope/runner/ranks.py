"""One command on many GPUs: the GPU and the file name of a process that srun, torchrun or mpirun started."""

import os
import re
import socket
import sys
from pathlib import Path

from gemmscope.core.base import Refusal

# Those of torchrun, Open MPI, Hydra (the mpiexec of MPICH and Intel MPI) and Slurm.
# Each may have been started by one that comes later, whose variables all its processes then share.
_RANK = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_LOCAL_RANK = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def chosen_gpu(asked: int | None, visible: int) -> int:
    """The one that was asked for, or else that of this process's local rank, among the `visible` ones."""
    if asked is not None and not 0 <= asked < visible:
        raise Refusal(f"there is no GPU {asked}: CUDA sees {visible}, counted from 0")
    return _first_set(_LOCAL_RANK) % visible if asked is None else asked


def output_path(template: Path, gpu: int | str) -> Path:
    """With {host}, {gpu}, {rank} and {pid} filled in. Its folder is then made, since each rank may have its own.

    `gpu` is CUDA's number for it, or as text what the host calls it.
    """
    rank, on_host = _first_set(_RANK), gpu if isinstance(gpu, str) else _number_on_host(gpu)
    values = {"host": socket.gethostname(), "gpu": on_host, "rank": rank, "pid": os.getpid()}
    asked = set(_PLACEHOLDER.findall(str(template)))
    offered = "{host}, {gpu}, {rank} and {pid}"
    for name in sorted(asked - values.keys()):
        print(f"Warning: {{{name}}} stays in the file's name. The placeholders are {offered}.", file=sys.stderr)
    if rank == 1 and not asked & values.keys() and not template.is_char_device():
        print(f"Warning: every rank writes to {template}. To tell them apart, use {offered}.", file=sys.stderr)
    path = Path(_PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), str(template)))
    if path != template:
        path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _number_on_host(gpu: int) -> str:
    """A scheduler that shows each process one GPU makes it GPU 0 of every process."""
    shown = [entry.strip() for entry in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    if shown == ["0"]:
        # With cgroups, Slurm hides the others and sets this for every rank, so all would write one file.
        return str(_first_set(_LOCAL_RANK))
    return shown[gpu].replace("/", "-") if gpu < len(shown) and shown[gpu] else str(gpu)


def _first_set(variables: tuple[str, ...]) -> int:
    return next((int(value) for name in variables if (value := os.environ.get(name, "")).isdecimal()), 0)

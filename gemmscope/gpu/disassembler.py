"""A cubin as text, through NVIDIA's cuobjdump. Needs no GPU."""

import os
import subprocess
import tempfile
from pathlib import Path

from cuda.pathfinder import find_nvidia_binary_utility

_MOST_SECONDS = 30


class DisassemblyError(RuntimeError):
    pass


def disassemble(cubin: bytes, function: str | None = None) -> str:
    """The SASS of every function, or of the one with that mangled name. sass.py reads it."""
    cuobjdump, nvdisasm = _tool("cuobjdump"), _tool("nvdisasm")
    # cuobjdump runs nvdisasm, which another wheel may have put in another folder.
    environment = os.environ | {"NVDISASM_PATH": str(nvdisasm.parent)}
    try:
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(cubin)
            file.flush()
            command = [str(cuobjdump), "-sass", "-res-usage", *(["-fun", function] if function else []), file.name]
            done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=_MOST_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DisassemblyError(str(error)) from None
    # A function that is missing draws only a warning.
    if done.returncode or "Function :" not in done.stdout:
        raise DisassemblyError(" ".join(done.stderr.split()) or "cuobjdump found no SASS")
    return done.stdout


def _tool(name: str) -> Path:
    if path := find_nvidia_binary_utility(name):
        return Path(path)
    raise DisassemblyError(f"{name} was not found: run `pip install nvidia-cuda-{name}`")

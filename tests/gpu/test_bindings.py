"""CUDA 12 and CUDA 13 ship different packages, so every name that we take from them is looked up, without a GPU."""

import ast
import ctypes
import importlib
import pkgutil
import re
import sys
from importlib import metadata
from types import SimpleNamespace

import pytest

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.core.paths import APP_DIR

pytestmark = pytest.mark.toolkit

SOURCES = sorted(path for layer in ("gpu", "work", "runner") for path in (APP_DIR / "gemmscope" / layer).rglob("*.py"))
REQUIRED = ("cupy", "cuda", "nvmath", "pynvml")


def cuda_names(path):
    """Each dotted name in a file that starts at an import from a CUDA package."""
    tree = ast.parse(path.read_text())
    imported = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    dotted = (ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute | ast.Name))
    for first, dot, rest in (name.partition(".") for name in dotted if re.fullmatch(r"[\w.]+", name)):
        if imported.get(first, "").split(".")[0] in REQUIRED:
            yield imported[first] + dot + rest


def library(name):
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return load_nvidia_dynamic_lib(name).abs_path


def cublas_version():
    major, minor = ctypes.c_int(), ctypes.c_int()
    for index, part in enumerate((major, minor)):
        ctypes.CDLL(library("cublas")).cublasGetProperty(index, ctypes.byref(part))
    return major.value, minor.value


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_every_python_binding_resolves(path):
    for name in set(cuda_names(path)):
        assert pkgutil.resolve_name(name) is not None, name


def test_the_libraries_export_what_nvmath_looks_up_only_when_called():
    names = {name for path in SOURCES for name in cuda_names(path)}
    calls = [match.groups() for name in names if (match := re.fullmatch(r"nvmath\.bindings\.(\w+)\.([a-z_]+)", name))]
    calls = [(module, function) for module, function in calls if not function.endswith("_dtype")]
    assert len(calls) > 10
    if not importlib.import_module("gemmscope.work.cublas").has_emulation():
        calls.remove(("cublas", "set_emulation_strategy"))
    if cublas_version() < (12, 5):
        # gemmscope refuses the grouped call there.
        calls.remove(("cublas", "gemm_grouped_batched_ex"))
    for module, function in calls:
        symbol, loaded = module + function.title().replace("_", ""), ctypes.CDLL(library(module))
        assert hasattr(loaded, symbol) or hasattr(loaded, f"{symbol}_v2"), function


def test_a_cublas_without_emulation_costs_only_that(monkeypatch):
    from gemmscope.work import cublas

    calls = []
    monkeypatch.setattr(cublas, "has_emulation", lambda: False)
    monkeypatch.setattr(cublas, "cublas", SimpleNamespace(create=int, setMathMode=lambda *given: calls.append(given)))
    monkeypatch.setattr(
        cublas, "nvmath_cublas", SimpleNamespace(set_sm_count_target=lambda *given: calls.append(given))
    )
    cublas._Handle().set((3, 0, 66))
    assert calls == [(0, 3), (0, 66)]
    for emulated in ("cublas:f64:64:mode=emulated", "cublas:f32:64:compute=32f-emulated"):
        with pytest.raises(Refusal, match="this cuBLAS has no emulation"):
            cublas.prepare(Gemm.parse(emulated), 0)


def test_libcupti_exports_what_we_call():
    called = {name for path in SOURCES for name in re.findall(r'[".](cupti[A-Z]\w+)["(]', path.read_text())}
    assert "cuptiActivityEnable" in called
    assert [name for name in called if not hasattr(ctypes.CDLL(library("cupti")), name)] == []


def test_nothing_comes_from_a_system_toolkit():
    if not {"nvidia-cuda-crt", "nvidia-cuda-nvcc-cu12"} & {package.name for package in metadata.distributions()}:
        pytest.skip("gemmscope's extras are not what is installed here")
    from cuda.pathfinder import find_nvidia_binary_utility

    headers = importlib.import_module("gemmscope.gpu.compiler")._include_path()[1:]
    libraries = map(library, ("cublas", "cublasLt", "nvrtc", "cupti"))
    tools = map(find_nvidia_binary_utility, ("cuobjdump", "nvdisasm"))
    assert [path for path in (*headers, *libraries, *tools) if not path.startswith(sys.prefix)] == []


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"])
@pytest.mark.parametrize("source", ["support/check.cu", "support/instruments.cu", "support/own_matrices.cu"])
def test_the_support_kernels_compile(source, arch):
    from gemmscope.doctor import cuda_checks
    from gemmscope.gpu import compiler

    if arch == "sm_70" and not cuda_checks.nvrtc().startswith("12"):
        pytest.skip("NVRTC 13 dropped Volta")
    assert compiler.compile_source(source, {}, arch).startswith(b"\x7fELF")


@pytest.mark.parametrize(("source", "arch"), [("float", "sm_89"), ("Bf16", "sm_90a"), ("Bf16", "sm_120")])
def test_the_quantizing_kernels_compile(source, arch):
    from cuda.bindings import nvrtc

    from gemmscope.gpu import compiler

    if arch == "sm_120" and nvrtc.nvrtcVersion()[1:] < (12, 8):
        pytest.skip("NVRTC knows Blackwell from 12.8 on")
    assert b"gemmscope_quantize_groups" in compiler.compile_source("support/quantize.cu", {"SOURCE": source}, arch)


@pytest.mark.parametrize("kernel", ["wmma", "wgmma"])
def test_a_gemm_compiles_and_is_disassembled(kernel):
    """tests/test_packaging.py runs this file at the oldest and the newest packages, where no other test compiles."""
    from gemmscope.gpu import compiler, disassembler
    from gemmscope.library.variants import variants

    smallest = variants(kernel, "bf16", "NT", (9, 0))[-1]
    listing = disassembler.disassemble(compiler.compile_source(smallest.source, smallest.defines(), "sm_90a"))
    assert {"wmma": "HMMA", "wgmma": "HGMMA"}[kernel] in listing


def test_a_changed_header_is_compiled_again(tmp_path, monkeypatch):
    from gemmscope.gpu import compiler

    monkeypatch.setattr("gemmscope.core.paths.KERNELS_DIR", tmp_path)
    monkeypatch.setenv("GEMMSCOPE_CACHE_DIR", str(tmp_path))
    (tmp_path / "one.cu").write_text('#include "value.cuh"\nextern "C" __global__ void one(int* x) { *x = VALUE; }')
    for cached in ("_include_path", "_headers_digest"):
        monkeypatch.setattr(compiler, cached, getattr(compiler, cached).__wrapped__)
    for value in (0x1234, 0x5678):
        (tmp_path / "value.cuh").write_text(f"#define VALUE {value}\n")
        assert value.to_bytes(4, "little") in compiler.compile_source("one.cu", {}, "sm_80")

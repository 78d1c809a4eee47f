import io
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from gemmscope.core.base import Refusal
from gemmscope.core.matrices import Matrices
from gemmscope.core.paths import RECORDED_DIR
from gemmscope.questions.modes import figures
from gemmscope.questions.modes.spec import ModesSpec
from gemmscope.runs import store

A, B = np.arange(6, dtype=np.float32).reshape(2, 3), np.arange(12, dtype=np.float32).reshape(3, 4)


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


def header_only(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.mark.parametrize("a", [np.asfortranarray(A), A.astype(">f4"), np.repeat(A, 2, axis=1)[:, ::2]])
def test_order_and_byte_order_change_nothing(a):
    read = Matrices.read(saved(a), saved(B))
    assert read == Matrices.read(A, B) and (read.m, read.n, read.k, read.dtype) == (2, 4, 3, "f32")
    assert np.array_equal(read.arrays()[0], A)


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (saved(A), saved(B.T), "A is 2×3 and B is 4×3.*B would fit if it were transposed"),
        (saved(np.where(A == 4, np.nan, A)), saved(B), "A holds NaN or Inf in 1 of its elements.*row 1, column 1"),
        (saved(A), saved(np.full((3, 4), np.inf)), "B holds NaN or Inf in 12"),
        (saved(np.array([[{}]])), saved(B), "A holds object values"),
        (pickle.dumps(A), saved(B), "A is not a .npy file"),
        (saved(A, np.savez), saved(B), "not savez"),
        (b"", saved(B), "A is not a .npy file"),
        (saved(A)[:-4], saved(B), "A is cut short"),
        (saved(A[0]), saved(B), r"the shape \(3,\)"),
        (saved(A), saved(B[None]), r"the shape \(1, 3, 4\)"),
        (saved(np.zeros((2, 3), "V1")), saved(B), "A holds 8-bit values, and a .npy file does not say of which type"),
        (saved(np.zeros((2, 3), "u1,u1")), saved(B), "A holds void16 values"),
        # As numpy.save writes the float8_e5m2 of ml_dtypes.
        (saved(np.zeros((2, 3), "V1")).replace(b"|V1", b"<f1"), saved(B), "A has a type or a header that NumPy cannot"),
        (saved(A.astype(np.float16).view(np.int16)), saved(B), "A holds int16 values, which may be the bits"),
        (saved(A), saved(B.astype(np.uint8)), "B holds uint8 values, which may be the bits"),
        (saved(A), saved(0 * B), "B holds only zeros"),
        (saved(A.astype(complex)), saved(B), "complex128"),
        (header_only((10**6, 10**6)), saved(B), "the limit is 67,108,864 elements"),
        (saved(np.ones((10**4, 1))), saved(np.ones((1, 10**4))), "their product would be 10000×10000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_input_is_refused_by_its_cause(a, b, cause):
    with pytest.raises(Refusal, match=cause):
        Matrices.read(a, b)


@pytest.mark.parametrize(
    ("a", "dtype"),
    [
        (A.astype(np.float16), "f16"),
        (A.astype(np.longdouble), "f64"),
        (A[None], "f32"),
        (A.astype(np.int8), "f64"),
        # As numpy.save writes the bfloat16 of ml_dtypes.
        ((A.view(np.uint32) >> 16).astype("<u2").view("V2"), "f32"),
    ],
    ids=["float16", "longdouble", "batched", "int8", "bfloat16"],
)
def test_any_float_type_and_a_batch_of_activations_are_read(a, dtype):
    read = Matrices.read(saved(a), saved(B.astype(np.float16)))
    assert read.dtype == dtype and np.array_equal(read.arrays()[0], A)


def test_values_that_overflow_the_precision_are_refused():
    with pytest.raises(Refusal, match=r"B holds a value of size 1\.1e\+06, which overflows f16"):
        ModesSpec.on_matrices(Matrices.read(A, 1e5 * B), "f16")


def test_the_command_measures_them_and_the_run_holds_no_value(cli, fake_gpu, tmp_path):
    np.save(tmp_path / "a.npy", np.full((40, 30), 1234.5, np.float32))
    np.save(tmp_path / "b.npy", np.ones((30, 20), np.float32))
    status, output, _ = cli(
        "modes", "f32", "--a", tmp_path / "a.npy", "--b", tmp_path / "b.npy", "-o", tmp_path / "run.json"
    )
    assert status == 0 and output.startswith("On a.npy × b.npy, cuBLAS's default FP32 has a relative error of 3.0e-06.")
    assert "inputs from files" in output and "1234" not in (tmp_path / "run.json").read_text()
    run = store.load(tmp_path / "run.json")
    assert run.command.startswith("gemmscope modes cublas:f32 --a ") and run.spec.gemm.size_label == "40×20×30"
    with pytest.raises(Refusal, match="does not store its matrices"):
        run.spec.matrices.arrays()


def test_a_missing_file_is_named_and_the_home_folder_understood(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    np.save(tmp_path / "a.npy", np.ones((2, 2)))
    with pytest.raises(Refusal, match=r"b\.npy cannot be read"):
        Matrices.read(Path("~/a.npy"), Path("~/b.npy"))


def test_a_pipe_is_refused_with_a_cause():
    reading, writing = os.pipe()
    os.write(writing, saved(A))
    with os.fdopen(reading), os.fdopen(writing, "w"), pytest.raises(Refusal, match=r"cannot be read: .*not seekable"):
        Matrices.read(Path(f"/dev/fd/{reading}"), B)


@pytest.mark.parametrize(("share", "words"), [(0, "None"), (0.001, "Under 1%"), (0.25, "25%"), (1, "All")])
def test_modes_says_how_many_of_hybrids_tiles_fell_back(share, words):
    run = store.load(RECORDED_DIR / "modes-own-matrices.json")
    hybrid = run.results[-1].model_copy(update={"fallback_share": share})
    run = run.model_copy(update={"results": (*run.results[:-1], hybrid)})
    assert figures.verdict(run).endswith(f"{words} of hybrid's tiles fell back to the CUDA cores.")
    assert list(figures.table(run)["fallback_percent"].dropna()) == [100 * share]

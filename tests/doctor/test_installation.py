import pytest

from gemmscope.doctor import checks as doctor
from gemmscope.doctor.installation import Installation

CUDA_12 = {"gemmscope": "1", "cupy-cuda12x": "14.3.0", "cuda-bindings": "12.9.11", "nvidia-cublas-cu12": "12.9.2"}
TORCH_13 = {"torch": "2.14.1", "cuda-bindings": "13.5.1", "nvidia-cublas": "13.1.1", "nvidia-cudnn-cu13": "9.24"}
TO_13 = 'run `pip uninstall -y cupy-cuda12x nvidia-cublas-cu12 && pip install "gemmscope[cuda13]"`'


@pytest.mark.parametrize(
    ("installed", "part", "essential", "remedy"),
    [
        (Installation(CUDA_12 | TORCH_13, 13), "CuPy", True, TO_13),
        (Installation(TORCH_13 | CUDA_12, 13), "PyTorch", True, TO_13),
        (Installation(TORCH_13 | {"gemmscope": "1"}, 13), "CuPy", True, 'run `pip install "gemmscope[cuda13]"`'),
        (Installation({}), "CuPy", True, 'in gemmscope\'s source folder, run `pip install ".[cuda12]"`'),
        (Installation(CUDA_12 | {"torch": "2.4.0"}, 11), "PyTorch", False, "install a PyTorch for CUDA 12"),
    ],
    ids=["PyTorch second", "PyTorch first", "no extra", "nothing", "PyTorch for CUDA 11"],
)
def test_the_remedy_follows_pytorch(installed, part, essential, remedy):
    (wrong,) = (finding for finding in doctor._packages(installed) if not finding.ok)
    assert (wrong.part, wrong.essential, wrong.remedy) == (part, essential, remedy)


@pytest.mark.parametrize("installed", [Installation(TORCH_13 | {"cupy-cuda13x": "14.3"}, 13), Installation(CUDA_12)])
def test_packages_that_agree_pass(installed):
    assert all(finding.ok for finding in doctor._packages(installed))


@pytest.mark.parametrize(("version", "ok"), [("12.9", True), ("13.0", False)])
def test_a_loaded_nvrtc_of_another_release_is_noticed(version, ok):
    assert doctor._matching_cupy(doctor.Finding("NVRTC", True, version), Installation(CUDA_12)).ok == ok


@pytest.mark.parametrize(("line", "cuda"), [("cuda: Optional[str] = '13.0'", 13), ("cuda: Optional[str] = None", None)])
def test_pytorchs_cuda_is_read_without_importing_it(tmp_path, monkeypatch, line, cuda):
    for name, text in {"torch-2.1.dist-info/METADATA": "Name: torch\nVersion: 2.1\n", "torch/version.py": line}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert Installation.read().torch_cuda == cuda


def install(folder, name, version, *requirements):
    (info := folder / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requirements)]
    (info / "METADATA").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("toolkit", "runtime", "cublas", "named"),
    [
        ("13.2.2", "13.2.86", "13.4.3.11", ""),
        ("13.2.2", "13.2.86", "13.1.1.3", "nvidia-cublas is 13.1.1.3 and must be 13.4.3.11"),
        ("13.2.2", "13.0.96", "13.4.3.11", "nvidia-cuda-runtime is 13.0.96 and must be 13.2.86.*"),
        ("13.0.3", "13.0.96", "13.4.3.11", "cuda-toolkit is 13.0.3 and must be 13.2.2"),
    ],
)
def test_a_library_that_was_replaced_under_pytorch_is_named(tmp_path, monkeypatch, toolkit, runtime, cublas, named):
    pins = 'cuda-toolkit[cudart]==13.2.2; platform_system != "Plan 9"', "nvidia-cublas==13.4.3.11", "nvidia-absent==1"
    install(tmp_path, "torch", "2.16.0", *pins, 'nvidia-cublas==1; extra == "unasked"')
    extras = 'nvidia-cuda-runtime==13.2.86.*; extra == "cudart"', 'nvidia-cublas==13.4.1.3; extra == "cublas"'
    install(tmp_path, "cuda-toolkit", toolkit, *extras)
    for name, version in {"nvidia-cuda-runtime": runtime, "nvidia-cublas": cublas, "cupy-cuda13x": "14.2"}.items():
        install(tmp_path, name, version)
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/version.py").write_text("cuda = '13.2'")
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    torch = doctor._packages(Installation.read())[-1]
    assert (torch.part, torch.ok, torch.stops_measuring) == ("PyTorch", not named, False)
    assert named in torch.detail
    assert torch.remedy.endswith('[cuda13]" torch==2.16.0`') == bool(named)

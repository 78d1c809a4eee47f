import os
import socket
from pathlib import Path

import pytest

from gemmscope.runner.ranks import chosen_gpu, output_path
from gemmscope.runs import store


@pytest.fixture(autouse=True)
def no_launcher(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("SLURM_", "OMPI_", "PMI_", "MPI_")) or name in (
            "RANK",
            "LOCAL_RANK",
            "CUDA_VISIBLE_DEVICES",
        ):
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("variables", "visible", "gpu"),
    [
        ({}, 8, 0),
        ({"LOCAL_RANK": "5"}, 8, 5),
        ({"SLURM_LOCALID": "3"}, 8, 3),
        ({"SLURM_LOCALID": "3"}, 1, 0),
        ({"SLURM_LOCALID": "0", "LOCAL_RANK": "6"}, 8, 6),
        ({"MPI_LOCALRANKID": "2", "PMI_RANK": "10"}, 8, 2),
        ({"MPI_LOCALRANKID": "2", "SLURM_LOCALID": "0"}, 8, 2),
        ({"LOCAL_RANK": "-1"}, 8, 0),
    ],
)
def test_a_process_takes_its_local_ranks_gpu(monkeypatch, variables, visible, gpu):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert chosen_gpu(None, visible) == gpu


@pytest.mark.parametrize(("flags", "gpu", "uuid"), [([], 1, "test-b"), (["--gpu", 0], 0, "test-a")])
def test_a_rank_measures_its_gpu_and_writes_its_own_file(cli, fake_gpu, monkeypatch, tmp_path, flags, gpu, uuid):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("RANK", "9")
    assert cli("gemm", "cublas:f16:64", *flags, "-o", tmp_path / "{host}/{gpu}-{rank}-{pid}.json")[0] == 0
    assert store.load(tmp_path / socket.gethostname() / f"{gpu}-9-{os.getpid()}.json").conditions.card.uuid == uuid


def test_a_rank_of_mpich_or_intel_mpi_inside_a_slurm_job_names_its_file(monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "0")
    monkeypatch.setenv("PMI_RANK", "10")
    assert output_path(Path("{rank}.json"), 0) == Path("10.json")


def test_a_gpu_is_numbered_as_on_its_host(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "6")
    assert output_path(Path("{gpu}.json"), 0) == Path("6.json")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("SLURM_LOCALID", "3")
    assert output_path(Path("{gpu}.json"), 0) == Path("3.json")


def test_ranks_that_would_share_a_file_are_warned(monkeypatch, capsys):
    monkeypatch.setenv("SLURM_PROCID", "1")
    assert output_path(Path("{hostname}.json"), 0) == Path("{hostname}.json")
    warned = capsys.readouterr().err
    assert "{hostname} stays" in warned and "every rank writes to" in warned

import os
import stat

import pytest

from gemmscope.core import paths
from gemmscope.runs import saved, store
from tests.example_runs import sweep


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(*files):
    return [stat.S_IMODE(file.stat().st_mode) for file in files]


def as_an_earlier_version_left_it(data):
    (data / "runs").mkdir(parents=True)
    store.save(sweep(), data / "runs/old.json")
    assert modes(data, data / "runs", data / "runs/old.json") == [0o755, 0o755, 0o644]


def test_a_saved_run_is_private_also_after_renaming(user_data_dir):
    run_id = saved.keep(sweep())
    files = user_data_dir, user_data_dir / "runs", user_data_dir / f"runs/{run_id}.json"
    assert modes(*files) == [0o700, 0o700, 0o600]
    saved.rename(run_id, "named")
    assert modes(*files) == [0o700, 0o700, 0o600]


@pytest.mark.parametrize("use", [saved.entries, lambda: saved.load("old"), lambda: saved.keep(sweep(minute=5))])
def test_any_use_makes_existing_runs_private(user_data_dir, use):
    as_an_earlier_version_left_it(user_data_dir)
    use()
    assert modes(user_data_dir, user_data_dir / "runs", user_data_dir / "runs/old.json") == [0o700, 0o700, 0o600]


def test_a_named_folder_that_holds_other_things_keeps_their_modes(user_data_dir):
    as_an_earlier_version_left_it(user_data_dir)
    store.save(sweep(), shared := user_data_dir / "for-the-team.json")
    (user_data_dir / "runs/link.json").symlink_to(shared)
    saved.entries()
    assert modes(user_data_dir, shared, user_data_dir / "runs") == [0o755, 0o644, 0o700]


def test_the_default_folders_become_private_whatever_they_hold(tmp_path, monkeypatch):
    for kind in ("DATA", "CACHE"):
        monkeypatch.delenv(f"GEMMSCOPE_{kind}_DIR", raising=False)
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / kind))
        (tmp_path / kind / "gemmscope/other").mkdir(parents=True)
    assert modes(paths.make_data_dir(), paths.cache_dir(), tmp_path / "DATA") == [0o700, 0o700, 0o755]


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o002, 0o664), (0o077, 0o600)])
def test_a_file_that_the_user_names_follows_the_umask(tmp_path, umask, mode):
    os.umask(umask)
    store.save(sweep(), tmp_path / "run.json")
    assert modes(tmp_path / "run.json") == [mode]

import itertools
import json
import time

import pytest

from gemmscope.core.base import Refusal
from gemmscope.runs import saved, store
from tests.example_runs import HOSTILE, ONE_OF_EACH, every_recorded_run, sweep


@every_recorded_run
def test_a_run_is_saved_whole_and_listed_without_its_samples(path, monkeypatch):
    run = store.load(path)
    run_id = saved.keep(run)
    assert saved.load(run_id) == run == saved.load(path.stem)
    monkeypatch.delattr(store, "load")
    (entry,) = saved.entries()
    assert (entry.id, entry.command, entry.problem) == (run_id, run.command, "")


def test_a_name_changes_neither_the_link_nor_the_file():
    run_id = saved.keep(sweep())
    saved.rename(run_id, HOSTILE)
    assert saved.keep(sweep()) == run_id
    assert [(entry.id, entry.name) for entry in saved.entries()] == [(run_id, HOSTILE)]
    assert [path.name for path in saved.folder().iterdir()] == [f"{run_id}.json"]
    with pytest.raises(Refusal, match="at most 200"):
        saved.rename(run_id, "x" * 201)


def test_the_newest_comes_first_and_a_deleted_run_is_gone():
    ids = [saved.keep(sweep(minute=minute)) for minute in (2, 1, 3)]
    saved.delete(ids[0])
    assert [entry.id for entry in saved.entries()] == [ids[2], ids[1]]
    with pytest.raises(Refusal, match="it was deleted"):
        saved.load(ids[0])


@pytest.mark.parametrize(
    "run_id", ["../outside", "{folder}/outside", "..\\outside", "a\0b", "x" * 5000, "\ud800"], ids=range(6)
)
def test_an_id_leads_nowhere_but_into_the_folder(run_id, user_data_dir):
    saved.keep(sweep())
    store.save(sweep(), user_data_dir / "outside.json")
    run_id = run_id.format(folder=user_data_dir)
    with pytest.raises(Refusal, match="there is no run"):
        saved.load(run_id)
    saved.delete(run_id)
    assert (user_data_dir / "outside.json").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (store.dumps(sweep())[:-200], "damaged or not a run file"),
        (b"", "damaged or not a run file"),
        (b"\xff\xfe{", "damaged or not a run file"),
        (b"[" * 100_000, "damaged or not a run file"),
        (store.dumps(sweep()).replace(b'"format":2', b'"format":3'), "newer.*format 3.*upgrade"),
        (store.dumps(sweep()).replace(b'"sweep"', b'"os.system"'), "no experiment 'os.system'"),
        (store.dumps(sweep()).replace(b"2026-01-02T00:00:00Z", b"0001-01-01T00:00:00+23:00"), "created"),
    ],
    ids=range(7),
)
def test_a_bad_file_gets_a_message_and_spoils_nothing(content, cause):
    good = saved.keep(sweep())
    (saved.folder() / "bad.json").write_bytes(content)
    assert [(entry.id, bool(entry.problem)) for entry in saved.entries()] == [(good, False), ("bad", True)]
    with pytest.raises(Refusal, match=f"cannot open bad.json: .*{cause}"):
        saved.load("bad")


def test_a_run_that_an_editor_saved_again_is_the_same_run():
    edited = json.dumps(json.loads(store.dumps(sweep())), indent=2, sort_keys=True).replace("\n", "\r\n")
    assert saved.id_of(store.loads(edited.encode("utf-8-sig"))) == saved.id_of(sweep())


def test_a_write_that_fails_leaves_the_old_file(monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    run_id = saved.keep(sweep())
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(Refusal, match=r"No space left.*GEMMSCOPE_DATA_DIR"):
        saved.rename(run_id, "new")
    assert saved.load(run_id) == sweep() and len(list(saved.folder().iterdir())) == 1


@pytest.mark.parametrize("questions", [ONE_OF_EACH, ["advise"]], ids=["mixed", "advice"])
def test_a_thousand_runs_list_in_a_second(questions):
    copies = [saved.folder() / f"{saved.keep(store.load(ONE_OF_EACH[name]))}.json" for name in questions]
    for number, path in zip(range(1000 - len(copies)), itertools.cycle(copies)):
        (saved.folder() / f"{number}.json").hardlink_to(path)

    def seconds():
        saved._entry.cache_clear()
        started = time.process_time()
        entries = saved.entries()
        assert len(entries) == 1000 and not any(entry.problem for entry in entries)
        return time.process_time() - started

    # Other work on the machine can double the time.
    assert any(seconds() < 1 for _ in range(20))


@pytest.mark.parametrize("source", [*ONE_OF_EACH, "bench with families"])
def test_a_run_of_any_kind_lists_in_a_millisecond(source):
    run = store.load(ONE_OF_EACH[source.split()[0]])
    if "families" in source:
        run = run.model_copy(update={"spec": run.spec.drawn(1)})
    path = saved.folder() / f"{saved.keep(run)}.json"

    def seconds_each(batch):
        (folder := path.with_name(str(batch))).mkdir()
        for number in range(20):
            (folder / f"{number}.json").hardlink_to(path)
        started = time.process_time()
        assert [entry.command for entry in saved.entries(folder)] == [run.command] * 20
        return (time.process_time() - started) / 20

    # Other work on the machine only adds to a time, and can double it for seconds, so one quiet batch settles it.
    assert any(seconds_each(batch) < 0.001 for batch in range(1000))


def test_an_id_with_a_dot_opens_on_the_command_line(cli):
    saved.folder().mkdir(parents=True)
    store.save(sweep(), saved.folder() / "driver-580.65.json")
    status, out, _ = cli("compare", "driver-580.65", "driver-580.65")
    assert status == 0 and "no measurable difference from A at 3 points" in out

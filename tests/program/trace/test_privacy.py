"""A traced program's arguments and the user's folders reach nothing that is drawn or exported."""

import json

import pytest

from gemmscope import catalog
from gemmscope.core import paths
from gemmscope.core.run import Failure
from gemmscope.program.advise.spec import AdviseRun, AdviseSpec
from gemmscope.program.record import programs
from gemmscope.program.shapes.spec import FileSource
from gemmscope.program.trace.spec import TraceSpec
from gemmscope.runs import perfetto, report, saved, store
from tests.fakes import traces

PRIVATE = ("/home/jsmith/secret-project/train.py", "--hf-token", "hf_SECRET", "--key=SECRET", "--steps", "20")


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("/home/jsmith/train.py --lr 3e-4 --bias=-.5 -n2 -v", "train.py --lr 3e-4 --bias=-.5 -n2 -v"),
        ("train.py --token SECRET --key=SECRET -pSECRET -p=SECRET", "train.py --token ... --key=... -p... -p=..."),
        ("train.py lr=0.1 key=SECRET U0VDUkVU= 0x1F 1.2.3.4 SECRET.py", "train.py lr=0.1 ... ... ... ... ..."),
        ("torchrun --nproc-per-node 2 /home/jsmith/train.py SECRET.py", "torchrun --nproc-per-node 2 train.py ..."),
        ("env KEY=/SECRET.py https://host/SECRET.py job.py", "env ... ... job.py"),
        ("mpirun -np 2 /bin/sh -c SECRET", "mpirun -np 2 sh -c ..."),
        ("/home/jsmith/venv/bin/python -m package.train SECRET", "python -m package.train ..."),
    ],
)
def test_a_run_stores_the_script_the_flags_and_plain_numbers(typed, shown):
    spec = programs._spec(typed.split(), False, 0, 0)
    assert " ".join([spec.script, *spec.script_arguments]) == shown
    assert spec.safe() == spec


def earlier_runs():
    run = traces.program([("cublas:bf16:8192x50257x768", 900), (None, 50)])
    run = run.model_copy(update={"spec": TraceSpec(script=PRIVATE[0], script_arguments=PRIVATE[1:])})
    advice = AdviseRun.without_replays(AdviseSpec.of_trace(run)).model_copy(update={"spec": AdviseSpec.of_trace(run)})
    return [store.dumps(one, whole=True) for one in (run, advice)]


@pytest.mark.parametrize("content", earlier_runs(), ids=["trace", "advice"])
def test_an_earlier_run_opens_whole_and_shows_no_more_than_a_new_one(content):
    run = store.loads(content)
    assert b"hf_SECRET" in content and store.dumps(run, whole=True) == content
    summary = catalog.figures_for(run).summary(run)
    assert summary.command.endswith("train.py --hf-token ... --key=... --steps 20")
    saved.keep(run)
    exports = [report.of_run(run).html, perfetto.to_trace(run), store.dumps(run).decode(), repr(saved.entries())]
    for exported in (*exports, summary.title, summary.verdict):
        assert not any(word in exported for word in ("SECRET", "jsmith", "secret-project"))


def test_a_file_that_was_read_is_named_without_its_folders():
    run = traces.run(traces.loop(4))
    spec = AdviseSpec(source=FileSource(file="/home/jsmith/profile.json"), traced=run)
    assert spec.arguments() == ["profile.json"]
    assert json.loads(spec.safe().model_dump_json())["source"]["file"] == "profile.json"
    assert paths.shown("logs/cublas.log") == "logs/cublas.log"


def test_a_failure_names_no_home(monkeypatch):
    monkeypatch.setenv("HOME", "/scratch/jsmith")
    message = 'File "/scratch/jsmith/k.py", /nfs/home/bob/env/x.py, /root/y.py and /usr/include/root/z.h'
    assert Failure(subject="", message=message).message == 'File "~/k.py", ~/env/x.py, ~/y.py and /usr/include/root/z.h'

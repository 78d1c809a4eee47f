"""Seeded edits to a run of each question: whatever is left opens or is refused, quickly, and starts nothing."""

import contextlib
import json
import random
import time

import pytest

from gemmscope.core.base import Refusal
from gemmscope.questions.compare import matching
from gemmscope.runs import perfetto, report, saved, store
from tests.example_runs import HOSTILE, ONE_OF_EACH, every_question, sweep
from tests.fakes import traces
from tests.program.read.writing import lt_call

NUMBERS = [0, -1, 1, 1023, 2**31 - 1, 2**52, 10**30, 10**400, 1e-320, 1e308, float("nan")]
TEXTS = ["", HOSTILE, "$(touch pwned)", "\0\x1b[2J", "x" * 5000]
EDITS = 12


def edited(content, generator):
    """One value is replaced, at a random depth, mostly by another of its type so that the file still opens."""
    document = node = json.loads(content)
    key = generator.choice(["results", "results", "results", "spec", "spec", *document])
    while isinstance(node[key], dict | list) and node[key] and generator.random() < 0.92:
        node = node[key]
        key = generator.choice(list(node) if isinstance(node, dict) else range(len(node)))
    old = node[key]
    if isinstance(old, list):
        node[key] = generator.choice([[], old[:1], old[1:], old[::-1], old * 2])
    else:
        node[key] = generator.choice(TEXTS if isinstance(old, str) else NUMBERS)
    return json.dumps(document).encode()


@pytest.fixture
def nothing_starts(monkeypatch):
    """A failure from pytest is no Exception, so nothing on the way can swallow it."""
    for name in ("subprocess.Popen", "os.system", "gemmscope.runner.worker.Worker.call"):
        monkeypatch.setattr(name, lambda *arguments, name=name, **options: pytest.fail(f"{name} was called"))


@every_question
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.slow
def test_an_edited_run_opens_or_is_refused(path, nothing_starts):
    content, generator, opened = path.read_bytes(), random.Random(path.stem), 0
    original = store.loads(content)
    while opened < EDITS:
        try:
            run = store.loads(edited(content, generator))
        except Refusal:
            continue
        opened += 1
        started = time.process_time()
        assert saved.load(saved.keep(run)).results == run.results
        assert "<img src=x" not in report.of_run(run).html
        with contextlib.suppress(Refusal):
            perfetto.to_trace(run)
        with contextlib.suppress(Refusal):
            comparison = matching.compare(original, run)
            # An edit can rename every point. Then nothing is compared, and the comparison must not pass.
            assert comparison.differences or not comparison.passes
        assert time.process_time() - started < 10
    assert not any(entry.problem for entry in saved.entries())


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("report trace.json --csv", "'=[2J"),
        ("compare trace.json trace.json --csv", "'=[2J"),
        ("compare trace.json empty.json", "FAIL: B lacks"),
        ("shapes lt.log --list", "order x[2J"),
    ],
)
def test_a_files_text_cannot_command_the_terminal(cli, tmp_path, monkeypatch, command, shown):
    monkeypatch.chdir(tmp_path)
    named = traces.FUNCTIONS["no"].model_copy(update={"name": "\x1b=\x1b[2J"})
    run = traces.run([("no", 0, 0, 1)], script="x\x1b[2J", functions=[named])
    store.save(run, tmp_path / "trace.json")
    store.save(run.model_copy(update={"results": ()}), tmp_path / "empty.json")
    (tmp_path / "lt.log").write_text(lt_call() + lt_call(attributes="order=x\x1b[2J"))
    said = "".join(cli(*command.split())[1:])
    assert shown in said and "\x1b" not in said


@pytest.mark.parametrize(
    ("key", "cause"), [(b'"block":[256', "at most 1,024 threads"), (b'"blocks_per_sm":32', "1024")]
)
def test_a_number_that_would_make_drawing_endless_is_refused(key, cause):
    with pytest.raises(Refusal, match=cause):
        store.loads(store.dumps(sweep()).replace(key, key + b"0" * 12))


@pytest.mark.parametrize(
    ("experiment", "rows", "most"),
    [("gemm", "results", 64), ("modes", "results", 32), ("arrange", "results", 5), ("arrange", "trials", 16)],
)
def test_more_rows_than_a_chart_can_label_are_refused(experiment, rows, most):
    document = json.loads(ONE_OF_EACH[experiment].read_bytes())
    holder = document if rows == "results" else document["results"][0]
    holder[rows] = holder[rows][:1] * most
    assert store.loads(json.dumps(document).encode()).results
    holder[rows].append(holder[rows][0])
    with pytest.raises(Refusal, match=f"{rows}: give at most {most}"):
        store.loads(json.dumps(document).encode())

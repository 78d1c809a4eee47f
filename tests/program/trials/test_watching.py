import pytest

from gemmscope.program.trials import agent, events, reading
from tests.program.trials.running import PROGRAMS, run

pytest.importorskip("torch")
pytestmark = [pytest.mark.torch, pytest.mark.xdist_group("watched")]

WATCHED = PROGRAMS / "watched.py"


def place(comment):
    lines = WATCHED.read_text().splitlines()
    return next(f"watched.py:{number}" for number, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))


@pytest.fixture(scope="module")
def alone():
    return run(None, WATCHED)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    # A variable that the user's shell has must not start a trial.
    return folder, run(folder, WATCHED, **{agent.TRY_VARIABLE: "60"})


def test_the_program_computes_compiles_and_prints_what_it_does_alone(alone, watched):
    _, done = watched
    assert alone.returncode == 0, alone.stderr
    assert (done.returncode, done.stdout, done.stderr) == (0, alone.stdout, alone.stderr)


def test_the_step_is_the_optimizers_and_is_timed(watched):
    folder, _ = watched
    assert events.last(events.leading(events.by_process(folder)), "found")["step"] == f"Adam.step() at {place('step')}"
    assert reading.untraced_step(folder).steps >= 2


def test_the_programs_own_profiler_works_while_ours_runs(alone, tmp_path):
    assert run(tmp_path, WATCHED, "profile").stdout == f"True\n{alone.stdout}"

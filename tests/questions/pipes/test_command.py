import io

import pandas as pd
import pytest

from gemmscope.questions.pipes.spec import PipesSpec
from gemmscope.runs import store


def test_the_command_prints_csv_and_writes_a_run_that_names_it(cli, fake_gpu, tmp_path):
    status, out, _ = cli("pipes", "Pairs", "DMMA", "dfma", "--csv", "-o", tmp_path / "run.json")
    [row] = pd.read_csv(io.StringIO(out)).to_dict("records")
    assert (status, row["first"], row["second"], row["verdict"]) == (0, "dmma", "dfma", "shared")
    assert store.load(tmp_path / "run.json").command == "gemmscope pipes pairs dmma dfma"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["hmma"], "start with one of rates, mix, pairs"),
        (["rates", "ffma);"], "there is no instruction 'ffma);'"),
        (["rates", "ffma", "FFMA"], "named twice"),
        (["pairs", "ffma"], "at least two"),
        (["mix", "ffma", "hmma"], "mix needs one MMA"),
    ],
)
def test_bad_input_names_its_cause(cli, arguments, cause):
    status, out, error = cli("pipes", *arguments)
    assert (status, out) == (2, "")
    assert cause in error


@pytest.mark.parametrize("words", [["rates"], ["mix"], ["mix", "wgmma", "imad"], ["pairs", "shfl", "hmma"]])
def test_a_spec_gives_back_its_arguments(words):
    assert PipesSpec.parse(words[0], words[1:]).arguments() == words

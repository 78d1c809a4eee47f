import pytest

from gemmscope.runs import store


def test_a_method_that_cannot_express_the_permutation_costs_only_itself(cli, fake_gpu, tmp_path):
    status, out, error = cli("shuffle", "Random", "--axis", "BOTH", "--seed", 7, "-o", tmp_path / "run.json")
    assert status == 0
    assert "For permuting rows and columns at random, f16 MMA" in out
    assert "movmatrix cannot express this permutation" in error
    assert store.load(tmp_path / "run.json").command == "gemmscope shuffle random --axis both --seed 7"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sort"], "'reverse', 'rotate', 'transpose' or 'random'"),
        (["transpose", "--axis", "rows"], "takes no axis"),
        (["reverse", "--seed", "1"], "only a random permutation takes a seed"),
        (["random", "--seed", "-1"], "greater than or equal to 0"),
    ],
)
def test_bad_input_names_its_cause(cli, arguments, cause):
    status, out, error = cli("shuffle", *arguments)
    assert (status, out) == (2, "")
    assert cause in error

from gemmscope.program.trials.plan import still_possible

PLAN = {
    "event": "plan",
    "remedies": [{"remedy": "tf32", "lowers_precision": True}, {"remedy": "fused_optimizer"}, {"remedy": "compile"}],
}


def reports(*trials):
    found = [PLAN]
    for remedy, series, outcome in trials:
        trial = {"remedy": remedy, "series": series}
        found += [trial | {"event": "trying"}, trial | {"event": "trial", "outcome": outcome}]
    return found


def test_it_counts_down_to_the_last_trial_where_all_are_kept():
    first = [(remedy, "everything", "kept") for remedy in ("tf32", "fused_optimizer", "compile")]
    second = [(remedy, "same_precision", "kept") for remedy in ("fused_optimizer", "hybrid", "compile")]
    every = [*first, *second, ("cuda_graphs", "everything", "kept"), ("cuda_graphs", "same_precision", "kept")]
    assert [len(still_possible(reports(*every[:count]))) for count in range(9)] == [8, 7, 6, 5, 4, 3, 2, 1, 0]


def test_there_is_no_second_series_once_the_lower_precisions_are_dropped():
    assert still_possible(reports(("tf32", "everything", "nan"))) == ["fused_optimizer", "compile", "cuda_graphs"]


def test_bf16_may_be_tried_again_after_the_second_series_of_tf32():
    both = PLAN | {"remedies": [*PLAN["remedies"], {"remedy": "bf16", "lowers_precision": True}]}
    assert still_possible([both])[-3:] == ["cuda_graphs", "cuda_graphs", "again"]
    assert "again" not in still_possible([both, {"event": "trial", "remedy": "bf16", "outcome": "kept"}])


def test_a_precision_that_gained_nothing_may_be_the_last_trial():
    so_far = reports(("tf32", "everything", "slower"), ("compile", "everything", "kept"))
    assert still_possible(so_far) == ["cuda_graphs", "again"]
    assert still_possible([*so_far, {"event": "trying", "remedy": "tf32", "again": True}]) == []

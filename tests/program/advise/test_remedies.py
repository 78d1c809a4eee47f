import pytest

from gemmscope.core.gemm import Gemm
from gemmscope.core.paths import RECORDED_DIR
from gemmscope.program.advise import figures
from gemmscope.program.advise import verdict as advice
from gemmscope.program.advise.measure import has_points
from gemmscope.program.advise.remedies.every import REMEDIES
from gemmscope.program.advise.remedies.linear_layers import WeightLayout
from gemmscope.program.advise.remedies.precision import Fp8
from gemmscope.program.advise.spec import AdviseRun, AdviseSpec
from gemmscope.program.advise.text import as_text
from gemmscope.program.read import cublaslt_log
from gemmscope.program.trace.called import Called
from gemmscope.program.trace.spec import SAME_INPUTS, SHARED_INPUT
from gemmscope.program.trials.results import StepTime, Trial, Trials
from gemmscope.runs import store
from tests.fakes import advise as replays
from tests.fakes.advised import advised, changes_of
from tests.program.advise import programs as p
from tests.program.advise.programs import gemm, program

RESNET = [(p.TO_NHWC, 130), (p.CONVOLUTION, 300), (p.BATCH_NORM, 350), (p.ADD, 200)] * 8
LAYER = gemm("bf16:8192x3072x768")
TINY = [gemm("bf16:64x256x256"), (p.ADD_BF16, 2), gemm("bf16:64x256x512"), (p.CAST, 2)] * 10


def kinds(run):
    return [change.kind for change in changes_of(run)]


def test_each_remedy_has_its_own_key_and_supersedes_only_others_that_exist():
    keys = [remedy.key for remedy in REMEDIES]
    assert len(set(keys)) == len(keys)
    assert {key for remedy in REMEDIES for key in remedy.supersedes} <= set(keys)


def test_convolutions_in_nchw_get_leads_that_are_marked_as_not_measured():
    run = program(RESNET)
    assert kinds(run) == ["channels_last", "bf16", "compile"]
    assert advice.verdict(advice.of_run(run)) == (
        "Use channels_last in train.py: 3.84 ms of its 7.86 ms step (49%) go to layout conversions and batch norm in "
        "NCHW. The saving is not measured."
    )
    table = figures.table_of(advice.of_run(run))
    assert set(table["evidence"]) == {"none"} and table["saved_ms_per_step"].isna().all()


def test_the_gemms_inside_a_convolution_get_no_advice():
    inside = gemm("f32:64x3137x256:layout=NN:batch=128:broadcast=a")
    run = program([*RESNET, inside, inside])
    assert kinds(run) == ["channels_last", "bf16", "compile"] and not has_points(AdviseSpec.of_trace(run))


@pytest.mark.parametrize(("kernel", "found"), [(p.FOREACH, ["fused_optimizer"]), (p.FUSED_ADAM, ["nothing"])])
def test_an_optimizer_is_fused_once(kernel, found):
    assert kinds(program([LAYER, (p.FLASH, 100), (kernel, 20), (kernel, 20)])) == found


def test_fp32_layers_in_a_16_bit_model_are_charged_with_their_casts():
    adapter = gemm("f32:8192x16x768")
    run = advised(program([LAYER, (p.CAST, 30), (p.ADD, 20), adapter, (p.CAST, 30), LAYER, (p.ADD_BF16, 9)]))
    first = changes_of(run)[0]
    assert (first.kind, first.evidence) == ("fp32_islands", "none") and "bf16" not in kinds(run)
    assert first.at_stake_us == pytest.approx(80 + adapter[1], rel=0.001)


def test_an_fp32_model_is_offered_autocast_and_one_line_for_the_gemms_that_hybrid_takes():
    run = advised(program([gemm("f32:4096"), gemm("f32:65536x4096x128"), (p.ADD, 100)]))
    changes = {change.kind: change for change in changes_of(run)}
    assert list(changes) == ["tf32", "bf16", "hybrid"] and {it.evidence for it in changes.values()} == {"replay"}
    assert changes["hybrid"].how.startswith("gemmscope.use_hybrid()")
    assert changes["hybrid"].gemms == (Gemm.parse("cublas:f32:4096"),), "it leaves a short K to cuBLAS"
    assert "hybrid" not in kinds(program([gemm("f32:4096")], capability=(8, 6)))


def test_fp8_is_offered_for_large_layers_alone_and_behind_what_is_sure(monkeypatch):
    usual = replays.time_us
    monkeypatch.setattr(replays, "time_us", lambda it, pace: usual(it, pace) / (2 if it.dtype == "fp8" else 1))
    large = gemm("bf16:8192x4096x4096:layout=NN")
    optimizer, fp8 = changes_of(advised(program([large, LAYER, (p.FOREACH, 50)])))
    assert (optimizer.kind, fp8.kind, fp8.saved_us) == ("fused_optimizer", "fp8", pytest.approx(large[1] / 2, rel=0.01))
    assert fp8.saving.endswith("less the casts to FP8") and fp8.step_ms_after is None


def test_experts_stay_grouped_in_fp8():
    call = Called(Gemm.parse("cublas:bf16:32768x2048x2048:groups=32:layout=NN"), 1)
    assert str(Fp8().variant(call, None)) == "cublas:fp8:32768x2048x2048:groups=32:loop=yes:scaling=tensor"


@pytest.mark.parametrize(
    ("notation", "kind"),
    [("bf16:4096x1024x2048", "weight_layout"), ("bf16:4096x1024x2048:epilogue=bias", "unfuse_bias")],
)
def test_a_slow_kernel_is_tried_in_another_layout_and_without_its_bias(monkeypatch, notation, kind):
    def is_slow(it):
        return it.epilogue == "bias" if kind == "unfuse_bias" else it.layout == "NT"

    usual, slow = replays.time_us, gemm(notation, slower=4)
    monkeypatch.setattr(replays, "time_us", lambda it, pace: usual(it, pace) * (4 if is_slow(it) else 1))
    (change,) = changes_of(advised(program([slow, (p.FLASH, 10)])))
    assert (change.kind, change.saved_us) == (kind, pytest.approx(0.75 * slow[1], rel=0.01))


def test_a_bias_that_has_a_kernel_of_its_own_is_fused():
    change = changes_of(advised(program([LAYER, (p.BROADCAST_ADD, 40)])))[0]
    assert (change.kind, change.saved_us) == ("fuse_bias", pytest.approx(40, rel=0.01))
    assert "fuse_bias" not in kinds(program([LAYER, (p.ADD_BF16, 40)])), "a residual is no bias"


@pytest.mark.parametrize(
    ("call", "one"),
    [
        (gemm("bf16:1x1024x1024:batch=4096:broadcast=b"), "4096x1024x1024"),
        (gemm("bf16:8x16x1024:batch=4096:broadcast=a"), "8x65536x1024"),
        (gemm("bf16:1x1024x1024:batch=4096", SHARED_INPUT), "4096x1024x1024"),
    ],
)
def test_a_batch_that_shares_its_weight_becomes_one_gemm(call, one):
    batch = (call[0], 900)
    change = changes_of(advised(program([batch, (p.FLASH, 10)])))[0]
    one_us = replays.time_us(f"cublas:bf16:{one}")
    assert (change.kind, change.saved_us) == ("shared_operand", pytest.approx(900 - one_us, rel=0.01))


def experts(rows_of):
    def step(number):
        one = ([p.WAIT, (p.INDEX, 9), gemm(f"bf16:{rows}x2048x1024"), (p.INDEX, 9)] for rows in rows_of(number))
        return [LAYER, *(work for expert in one for work in expert)]

    return program(step, gap_us=20)


def test_a_loop_over_ragged_experts_gets_a_grouped_gemm_and_neither_graphs_nor_padding():
    run = experts(lambda number: [2001 + 7 * expert + number for expert in range(16)])
    assert kinds(run) == ["grouped_gemm"]
    assert advice.verdict(advice.of_run(run)).endswith("First run the loop over the experts as one grouped GEMM.")


def test_batches_of_uneven_length_are_no_experts():
    assert "grouped_gemm" not in kinds(experts(lambda _: [rows for rows in (512, 640, 768, 896) for _ in range(6)]))


def test_a_decode_loop_gets_a_static_cache_and_no_graphs():
    token = [gemm("bf16:1x2048x2048"), (p.CAT, 3), (p.FLASH, 5), gemm("bf16:1x8192x2048"), (p.ADD_BF16, 2)] * 8
    found = kinds(program([*token, p.WAIT], gap_us=15))
    assert found[0] == "static_cache" and not {"cuda_graphs", "compile"} & set(found)


def test_a_model_that_reads_short_inputs_is_no_decode_loop():
    layer = [gemm("bf16:64x2048x2048"), (p.CAT, 3), (p.FLASH, 5), gemm("bf16:64x8192x2048"), (p.ADD_BF16, 2)]
    assert kinds(program(layer * 8, gap_us=15))[0] == "cuda_graphs"


def test_batching_comes_first_where_it_saves_most_launches_and_graphs_do_not_apply():
    step = [*[gemm("f64:56")] * 100, ("cupy_add__float64", 5)]
    assert kinds(advised(program(step, gap_us=20))) == ["batch", "cuda_graphs"]


@pytest.mark.parametrize(
    ("step", "obstacle"),
    [
        (TINY, ""),
        ([*TINY[:5], p.WAIT, *TINY[5:]], "waits for the GPU, in aten::item at train.py:31"),
        (lambda number: [*TINY, *[(p.INDEX, 2)] * (number % 3)], "the same kernels and sizes in each step"),
        ([(name if isinstance(name, tuple) else "cupy_add__float32", us) for name, us in TINY], "CuPy cannot capture"),
    ],
)
def test_cuda_graphs_are_advised_only_where_they_can_hold_the_step(step, obstacle):
    first = changes_of(program(step, gap_us=30))[0]
    assert first.frees_host and ("CUDA graphs" in first.title) == (not obstacle) and obstacle in first.detail


def test_attention_that_is_spelled_out_is_found():
    scores, values = gemm("bf16:1024x1024x64:batch=96"), gemm("bf16:1024x64x1024:batch=96:layout=NN")
    change = changes_of(program([LAYER, scores, (p.CAST, 100), (p.SOFTMAX, 200), values]))[0]
    assert (change.kind, change.at_stake_us) == ("fused_attention", pytest.approx(300 + scores[1] + values[1], 0.001))


def test_only_a_product_of_a_matrix_with_itself_gets_syrk():
    def remarks(b):
        matrix = "[type=R_64F rows=4096 cols=9000 ld=4096]"
        line = f"cublasLtDDDMatmul A=0X7F0000001000 Adesc={matrix} B={b} Bdesc={matrix} D=0X7F0000900000 "
        line += "Ddesc=[type=R_64F rows=4096 cols=4096 ld=4096] computeDesc=[computeType=COMPUTE_64F transb=OP_T]"
        return cublaslt_log.replay_of(line.encode(), 132).remarks

    assert (remarks("0X7F0000001000"), remarks("0X7F0000201000")) == ((SAME_INPUTS,), ())
    for said, found in (((SAME_INPUTS,), ["syrk"]), ((), ["nothing"])):
        assert kinds(program([gemm("f64:4096x4096x9000:layout=TN", *said), ("cupy_exp__float64", 9)])) == found


def test_a_matrix_times_itself_has_no_weight_to_transpose():
    for remarks, count in (((), 1), ((SAME_INPUTS,), 0)):
        slow = program([gemm("f64:4096", *remarks, slower=40), ("cupy_exp__float64", 9)])
        assert len(list(WeightLayout().choices(advice.of_run(slow).program))) == count


@pytest.mark.parametrize(("first", "found"), [("potrf_kernel", "triangular_solve"), ("sytrd_kernel", "solver")])
def test_a_solver_that_takes_the_time_is_named(first, found):
    assert kinds(program([(first, 2000), ("getrf_pivot", 8000), ("cupy_exp__float64", 900)])) == [found]


def test_another_makers_gpu_gets_no_advice_for_nvidias():
    step = [gemm("f32:1024x1025x1024"), (p.ADD, 9), (p.FOREACH, 9)] * 12
    run = program(step, gap_us=200, name="AMD Instinct MI300X")
    text = " ".join(part for change in changes_of(run) for part in (change.title, *change.paragraphs))
    assert not has_points(AdviseSpec.of_trace(run)) and "fewer and larger kernels" in text
    assert not any(word in text for word in ("TF32", "CUDA graph", "hybrid", "Pad"))


def test_trials_take_the_place_of_the_leads_that_they_tried():
    def trial(remedy, outcome, before_ms, after_ms, *on):
        after = StepTime(ms=after_ms, steps=4)
        return Trial(remedy=remedy, title=remedy, outcome=outcome, before_ms=before_ms, after=after, on=on)

    tried = (
        trial("bf16", "kept", 8, 7, "bf16"),
        trial("channels_last", "kept", 7, 4, "bf16", "channels_last"),
        trial("cudnn_benchmark", "slower", 4, 5),
        Trial(remedy="compile", title="torch.compile", outcome="not_reached"),
    )
    trials = Trials(step="SGD.step()", baseline=StepTime(ms=8, steps=4), trials=tried)
    run = AdviseRun.without_replays(AdviseSpec.of_trace(program(RESNET)).model_copy(update={"trials": trials}))
    rows = figures.table(run)[["change", "saved_ms_per_step", "step_ms_after", "evidence"]].fillna(0)
    assert rows.to_numpy().tolist() == [
        ["Use bf16", 1, 7, "trial"],
        ["Use channels_last", 3, 4, "trial"],
        ["Use torch.compile", 0, 0, "none"],
        ["Not kept: cudnn_benchmark (4.00 → 5.00 ms, slower)", 0, 0, "trial"],
    ]
    assert figures.verdict(run).startswith("train.py: a step goes from 8.00 to 4.00 ms")
    assert "\n1. Use torch.compile: " in as_text(advice.of_run(run))


def test_an_odd_size_that_costs_fp32_nothing_is_named_once_a_lower_precision_was_tried(monkeypatch):
    monkeypatch.setattr(replays, "time_us", lambda gemm, pace="burst": 1700)
    run = advised(program([gemm("f32:8192x10003x512"), (p.ADD, 20)]))
    assert "pad" not in kinds(run)
    after = StepTime(ms=2, steps=4)
    bf16 = Trial(remedy="bf16", title="bf16", outcome="slower", lowers_precision=True, before_ms=1.7, after=after)
    trials = Trials(step="SGD.step()", baseline=StepTime(ms=1.7, steps=4), trials=(bf16,))
    tried = run.model_copy(update={"spec": run.spec.model_copy(update={"trials": trials})})
    (pad,) = (change for change in changes_of(tried) if change.kind == "pad")
    assert (pad.action, pad.evidence) == ("pad 10003 to 10048", "none")
    assert "costs little in FP32" in pad.detail and "slow kernels" not in pad.detail


@pytest.mark.parametrize(("shape", "remedy"), [("8192x30522x512", "pad"), ("4096:offset=1", "align")])
def test_without_a_replay_unaligned_rows_are_blamed_only_on_tensor_cores(shape, remedy):
    assert remedy in kinds(program([gemm(f"bf16:{shape}"), (p.ADD_BF16, 20)]))
    assert remedy not in kinds(program([gemm(f"f32:{shape}"), (p.ADD, 20)]))


def test_padding_names_the_time_of_gemms_without_shapes_that_may_gain_too():
    odd = gemm("bf16:8192x50257x768")
    with_xla, without = (changes_of(advised(program([odd, *more])))[0] for more in ([("gemm_fusion_dot_7", 4000)], []))
    assert "not known, take 4.00 ms" in with_xla.detail and "not known" not in without.detail


def test_gemms_that_overlap_put_no_more_at_stake_than_they_take_of_the_step():
    advised = advice.advise(AdviseSpec.of_trace(store.load(RECORDED_DIR / "trace-native.json")))
    (syrk,) = (change for change in advised.changes if change.kind == "syrk")
    assert len(syrk.gemms) == 2 and syrk.at_stake_us == pytest.approx(advised.program.account.parts["gemm"].us)

import io

import pandas as pd
import pytest

import gemmscope
from gemmscope import catalog
from gemmscope.program.account import kinds, text
from gemmscope.program.account.ledger import account_of
from gemmscope.program.advise import verdict
from gemmscope.program.advise.spec import AdviseRun, AdviseSpec
from gemmscope.program.trace.spec import Function, Origin
from gemmscope.program.trace.verdict import verdict as trace_verdict
from gemmscope.program.trials.results import StepTime, Trial, Trials
from gemmscope.runs import report, saved, store
from tests.example_runs import released
from tests.fakes import traces
from tests.program.account.timelines import ADAM, ADD, GEMM, NCCL, NORM, TRAINING, Program

NATIVE = "at::native::vectorized_elementwise_kernel<4, at::native::{}>(int)"


@pytest.mark.parametrize(
    ("name", "origin", "kind"),
    [
        ("triton_poi_fused__to_copy_add_bmm_cat_7", Origin(), "elementwise"),
        ("triton_poi_fused__to_copy_t_10", Origin(), "cast_and_copy"),
        ("triton_red_fused_add_mean_pow_rsqrt_13", Origin(), "normalization"),
        ("triton_tem_fused_addmm_gelu_0", Origin("triton_tem_fused_addmm_gelu_0"), "gemm"),
        ("triton_tem_fused_flex_attention_1", Origin(), "attention"),
        ("sm90_xmma_wgrad_indexed_implicit_gemm_f32f32_tf32f32", Origin(), "convolution"),
        ("cutlass::Kernel<cutlass_80_tensorop_s1688gemm_nn>", Origin(), "gemm"),
        ("cutlass::Kernel<cutlass_80_tensorop_s1688gemm_nn>", Origin("aten::convolution"), "convolution"),
        ("cutlass::Kernel<cutlass_80_tensorop_s1688gemm_nn>", Origin("aten::linalg_solve"), "solver"),
        ("cudnn::engines_precompiled::nchwToNhwcKernel<float>", Origin("aten::convolution"), "cast_and_copy"),
        ("cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma", Origin(), "attention"),
        ("cudnn::bn_bw_1C11_kernel_new<float>", Origin(), "normalization"),
        (NATIVE.format("bfloat16_copy_kernel_cuda"), Origin(), "cast_and_copy"),
        (NATIVE.format("templates::cuda::normal_and_transform"), Origin(), "elementwise"),
        (NATIVE.format("CUDAFunctor_add<float>"), Origin("aten::add_", phase="optimizer"), "optimizer"),
        (NATIVE.format("pow_tensor_scalar_kernel_impl"), Origin("aten::rms_norm"), "normalization"),
        ("fbgemm_gpu::permute_2D_data_kernel<int>", Origin(), "cast_and_copy"),
        ("loop_add_fusion_3", Origin(), "elementwise"),
        ("gemm_fusion_dot_12", Origin(), "gemm"),
        ("getrf_pivot<getrf_params_<double>>", Origin(), "solver"),
        ("cusparse::csrmm_alg2_kernel<float>", Origin("aten::addmm"), "other"),
        ("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", Origin(phase="optimizer"), "communication"),
        ("cacheEvictKernel", Origin(), "other"),
        ("my_stencil(float*)", Origin(), "other"),
    ],
)
def test_a_kernel_is_classified_by_its_operator_and_otherwise_by_its_name(name, origin, kind):
    assert kinds.of_kernel(Function(name=name, registers=32), origin).kind == kind


@pytest.mark.parametrize(
    ("name", "routine", "expected"),
    [
        (GEMM, "cusolverDnDgetrf", ("solver", "lu")),
        (GEMM, "cublasDtrsm", ("solver", "triangular")),
        ("dgetrf_kernel", "MAGMA", ("solver", "lu")),
        (GEMM, "cuDNN", ("convolution", "")),
        ("sm90_xmma_syrk_u_f64f64", "cublasDsyrk", ("gemm", "")),
    ],
)
def test_a_kernel_inside_a_library_routine_has_its_kind(name, routine, expected):
    assert kinds.of_kernel(Function(name=name, registers=32), Origin(), routine) == expected


def test_overlap_counts_once_and_communication_has_only_what_nothing_hides():
    program = Program()
    for _ in range(5):
        program.beside(NCCL, 300, stream=9)
        program.beside(ADD, 40)
        program.launch([(GEMM, 100)]).pause(209).copy("h2d", 30)
        program.pause(60)
    account = program.account()
    times = {kind: round(part.us, 3) for kind, part in account.parts.items() if part.us}
    assert times == {"gemm": 80, "elementwise": 20, "communication": 200, "transfer": 30, "idle": 70}
    assert (account.step_us, account.tensor_share) == pytest.approx((400, 0.2))
    assert "Of 300 µs of communication, 200 µs overlaps no other work" in text.idle(account)


def test_idle_time_has_its_causes_and_a_wait_its_line():
    program = Program()
    for _ in range(5):
        program.loading(4000)
        program.launch([(NORM, 100)]).pause(19).launch([(GEMM, 100)]).wait(Origin("aten::item", line="train.py:31"))
        program.pause(699).launch([(ADD, 100)]).pause(2999).launch([(ADAM, 100)])
    account = program.account()
    causes = {"data_loading": 4000, "launches": 21, "waits": 700, "host": 3000, "queued": 0}
    assert account.idle == pytest.approx(causes)
    assert account.waits[["line", "count"]].to_numpy().tolist() == [["train.py:31", 1]]
    assert "700 µs after the host waited for the GPU (most in item at train.py:31)" in text.idle(account)


@pytest.mark.parametrize(("kernel", "cause"), [(GEMM, "data_loading"), ("getrf_pivot", "host")])
def test_a_long_gap_before_an_upload_is_data_loading_except_inside_a_solver(kernel, cause):
    program = Program()
    for _ in range(5):
        program.launch([(NORM, 100), (kernel, 100)]).pause(3000).copy("h2d", 30)
        program.launch([(kernel, 100)])
    assert program.account().idle[cause] == pytest.approx(3000, rel=0.01)


@pytest.mark.parametrize(("size", "held_us", "loading_us"), [(2**15, 4200, 0), (2**26, 0, 4600)])
def test_an_upload_that_waits_longer_than_its_staging_is_held_up_and_no_data_loading(size, held_us, loading_us):
    program = Program()
    for _ in range(5):
        program.launch([(NORM, 100), (GEMM, 100)]).pause(4599).copy("h2d", 3, size, pageable=True, queued=4200)
        program.launch([(ADAM, 100)])
    idle = program.account().idle
    assert (idle["queued"], idle["data_loading"]) == pytest.approx((held_us, loading_us))


def test_the_gaps_between_queued_kernels_are_not_laid_to_a_wait():
    program = Program(ahead=900)
    for _ in range(5):
        program.launch([(NORM, 100)]).pause(49).launch([(GEMM, 100)]).pause(49).launch([(ADAM, 100)])
        program.wait(Origin("aten::item"), length=390)
        program.pause(199)
    idle = program.account().idle
    assert (idle["waits"], idle["launches"]) == pytest.approx((200, 100))


def test_the_host_is_not_blamed_while_another_process_has_the_gpu():
    program = Program(ahead=2500)
    for _ in range(12):
        program.launch([(NORM, 100), (GEMM, 100)]).pause(1999).launch([(ADD, 100), (ADAM, 100)])
    advice = verdict.of_run(program.run())
    assert (advice.account.idle["queued"], advice.account.idle["host"]) == pytest.approx((2000, 0))
    assert "another process on the GPU" in text.idle(advice.account)
    assert advice.changes[0].kind == "shared_gpu" and "bound by the host" not in verdict.verdict(advice)


def test_the_rate_of_a_step_counts_each_gemm_once():
    account = account_of(traces.program([("cublas:bf16:4096", 249), (None, 249)], steps=6))
    flop = 2 * 4096**3
    assert (account.tflops, account.parts["gemm"].tflops) == pytest.approx((flop / 500e6, flop / 249e6))
    assert account.peak.precision == "BF16" and account.rated_share == 1


def test_a_kernel_with_tensor_instructions_is_a_matrix_kernel_whatever_its_name():
    run = traces.program([("cublas:bf16:4096", 250), (None, 750)], steps=6)
    gemm = run.results[0].functions[0]
    functions = (gemm, gemm.model_copy(update={"name": "smooth(half*)", "library": ""}))
    account = account_of(
        run.model_copy(update={"results": (run.results[0].model_copy(update={"functions": functions}),)})
    )
    assert account.share("other") > 0.7 and "at least" in text.rate(account)
    assert "FLOPs are known for 25% of the matrix kernels' time" in text.rate(account)


@pytest.mark.parametrize(
    ("gap_us", "ending"), [(0.01, "25% of the step"), (500, "12% of the step, and 25% of the whole trace's GPU time")]
)
def test_the_steps_tensor_core_share_comes_with_the_traces_where_they_differ(gap_us, ending):
    run = traces.program([("cublas:bf16:4096", 249), (None, 750)], steps=6, gap_us=gap_us)
    assert text.sentence(account_of(run), "train.py").endswith(f". Tensor-core kernels take {ending}")
    assert "spent 25% of its" in trace_verdict(run)


def test_a_step_that_was_also_timed_without_the_recorder_loses_idle_time_only():
    program = Program()
    for _ in range(4):
        program.pause(899).marked("steps", [(GEMM, 100)], kind="steady")
    account = account_of(program.run(), untraced_us=400)
    assert (account.recorded_us, account.parts["gemm"].us, account.parts["idle"].us) == pytest.approx((1000, 100, 300))


def test_report_prints_the_account_of_a_released_run_and_refuses_other_runs(cli):
    status, output, _ = cli("report", saved.keep(released("advise-train")), "--account")
    rows = pd.read_csv(io.StringIO(output))
    assert status == 0 and list(rows)[:3] == ["kind", "ms_per_step", "share_percent"]
    assert list(rows["kind"]) == list(kinds.KINDS) and rows["share_percent"].sum() == pytest.approx(100, abs=0.01)
    assert cli("report", "gemm-cublas", "--account")[0] == 2


def steps_of(tmp_path, name, step, count, as_advice):
    run = Program().launch(step, count).run()
    store.save(AdviseRun.without_replays(AdviseSpec.of_trace(run)) if as_advice else run, tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize(("first_as_advice", "as_advice"), [(False, False), (True, True), (False, True)])
def test_compare_judges_the_step_and_names_the_kinds_that_moved(tmp_path, first_as_advice, as_advice):
    before = steps_of(tmp_path, "a.json", [(GEMM, 20_000), (NORM, 3000), (ADD, 51_000)], 8, first_as_advice)
    longer = steps_of(tmp_path, "b.json", [(GEMM, 20_000), (NORM, 3000), (ADD, 51_000)], 30, as_advice)
    after = steps_of(tmp_path, "c.json", [(GEMM, 20_000), (NORM, 6000), (ADD, 25_000)], 20, as_advice)
    assert gemmscope.compare(before, after).verdict == (
        "PASS: a step takes 74.0 ms in A and 51.0 ms in B, 31% shorter. "
        "By kind: elementwise −26.0 ms and normalization +3.00 ms."
    )
    assert gemmscope.compare(after, before).verdict.startswith("FAIL: a step takes 51.0 ms in A and 74.0 ms in B")
    assert gemmscope.compare(before, longer).verdict.endswith("74.0 ms in B, no measurable difference.")


def test_the_waterfall_leads_through_the_trials_to_the_verdicts_figure():
    kept = [
        Trial(remedy=name, title=name, outcome="kept", on=on, before_ms=before, after=StepTime(ms=after, steps=4))
        for name, on, before, after in [("tf32", ["tf32"], 3.0, 2.0), ("compile", ["tf32", "compile"], 2.1, 1.5)]
    ]
    spec = AdviseSpec.of_trace(Program().launch(TRAINING, 5).run())
    trials = Trials(baseline=StepTime(ms=3, steps=4), trials=kept)
    summary = catalog.summary(AdviseRun.without_replays(spec.model_copy(update={"trials": trials})))
    words = [note.text for note in summary.figures()["savings"].layout.annotations if not note.name]
    assert words == ["<b>3.00 ms</b>", "<b>−1.00 ms</b>", "<b>−600 µs</b>", "<b>1.50 ms</b> · 2.00×"]
    assert summary.headlines[-1] == ("With the changes", "1.50 ms", "2.00× as fast, measured")


def test_a_host_bound_verdict_has_no_saving_of_gpu_time_under_it():
    run = released("advise-train")
    trace = run.spec.traced.results[0]
    slow = trace.model_copy(update={"start_ns": tuple(4 * start for start in trace.start_ns), "copies": ()})
    traced = run.spec.traced.model_copy(update={"results": (slow,)})
    summary = catalog.summary(run.model_copy(update={"spec": run.spec.model_copy(update={"traced": traced})}))
    assert "bound by the host" in summary.verdict and summary.headlines[-1].label == "At stake"


def test_the_report_of_a_bare_trace_leads_with_its_advice():
    run = Program().launch([(GEMM, 500), *[(ADAM, 100)] * 8], 5).run()
    page, problems = report.of_run(run)
    assert not problems and "<h1>Use a fused optimizer in train.py" in page
    assert [chart.name for chart in catalog.summary(run).main] == ["account", "savings"]

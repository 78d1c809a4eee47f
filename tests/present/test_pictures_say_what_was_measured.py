"""Whatever changes the meaning of a result stands in its verdict, its title and its labels."""

import pytest

from gemmscope import catalog
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.operation import Operation
from gemmscope.core.run import Failure
from gemmscope.core.stream import StreamSpec
from gemmscope.core.wording import capitalised, qualifiers, streams_name
from gemmscope.program.read import files
from gemmscope.program.shapes.spec import FileSource, ShapeResult
from gemmscope.questions.overlap.spec import OverlapSpec
from gemmscope.questions.sweep import figures as sweep
from gemmscope.runs import saved
from tests.example_runs import released
from tests.fakes import made_up, overlap

OTHER = StreamSpec.parse("simt:f32:1024")


def words_of(notation):
    specs = [StreamSpec.parse(notation), OTHER]
    summary = catalog.summary(made_up.run(OverlapSpec(streams=specs), [overlap.result(specs)]))
    return summary.verdict, summary.title, summary.main[0].draw().layout.yaxis.ticktext[2]


@pytest.mark.parametrize(
    ("plain", "keys"),
    [
        ("wgmma:f16:1024", "repeat=34 priority=high order=2 delay=50 green=32 stream=legacy sms=66 blocks=1 slim=yes"),
        ("cublas:f16:1024", "layout=TN batch=2 lda=1025 mode=pedantic epilogue=gelu offset=1"),
        ("h2d:1MiB", "host=pageable"),
    ],
)
def test_a_key_of_a_stream_changes_the_verdict_the_title_and_the_label(plain, keys):
    usual = words_of(plain)
    for key in keys.split():
        assert all(said != plainly for said, plainly in zip(words_of(f"{plain}:{key}"), usual, strict=True)), key


@pytest.mark.parametrize("work", [Gemm.parse("cublas:f16:64"), Operation(kernel="h2d", size=64)])
def test_no_key_can_be_left_out_of_a_name(work):
    plain = StreamSpec(work=work)
    changed = [plain.model_copy(update={key: 77}) for key in StreamSpec.notation_keys()]
    changed += [plain.model_copy(update={"work": work.model_copy(update={key: 77})}) for key in work.notation_keys()]
    assert len({streams_name([stream]) for stream in [plain, *changed]}) == 1 + len(changed)


def test_the_recorded_partition_is_named_and_only_where_it_applied():
    summary = catalog.summary(saved.load("overlap-sharing-split"))
    assert "wgmma f16 (5 times, SM partition of 32)" in summary.verdict
    serial, _, together, other = summary.main[0].draw().layout.yaxis.ticktext
    assert "partition" not in serial and "partition" in together and "on 100 SMs" in other


def test_the_best_arrangement_names_the_repeats_that_it_was_found_with():
    run = released("arrange-f64-f32-small")
    assert all(qualifiers(stream)[0] in catalog.summary(run).verdict for stream in run.results[0].asked.streams)


@pytest.mark.parametrize("name", ["gemm-cublas", "sweep-triton", "modes-f16-4096", "shapes-gpt2"])
def test_special_inputs_stand_in_the_verdict_and_the_title(name):
    run = saved.load(name)
    spec = run.spec.model_copy(update={"method": Method(l2="cold", fill="zeros")})
    summary = catalog.summary(run.model_copy(update={"spec": spec}))
    assert summary.verdict.endswith("Measured with a cold L2 and zero inputs.") and "zero inputs" in summary.title
    assert "Measured with" not in catalog.summary(run).verdict


def shapes_run(table, refused=()):
    source = FileSource(file="mine.csv")
    spec = files.read(table.encode(), source).spec(source, Method())
    measured = (shape.gemm for shape in spec.shapes if shape.name not in refused)
    failures = [
        Failure(subject=str(shape.gemm), message="too large", refused=True)
        for shape in spec.shapes
        if shape.name in refused
    ]
    return made_up.run(spec, [ShapeResult(timing=made_up.timing(gemm, 100)) for gemm in measured], failures=failures)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("a,x,1,1\nb,0,1,1\nc,,1,1\nd,1,?,1", "Skipped: 4 rows of mine.csv"),
        ("head,384,128,128", "No result for 1 shape with 75% of the FLOP, head (f16 384×128×128): too large"),
    ],
)
def test_what_own_shapes_left_out_stands_beside_the_verdict_and_in_the_chart(rows, said):
    summary = catalog.summary(shapes_run(f"name,m,n,k\nkept,128,128,128\n{rows}", refused=["head"]))
    assert summary.cautions[0] == said
    assert said in summary.main[0].draw().layout.annotations[-1].text


def test_a_series_that_a_view_lacks_is_named():
    run = saved.load("sweep-square-h100")
    results = tuple(timing for timing in run.results if (timing.gemm.kernel, timing.gemm.dtype) != ("cublas", "f32"))
    (caution, *_) = sweep.summary(run.model_copy(update={"results": results}), "Ratio to cuBLAS").cautions
    assert "of hybrid f32 and simt f32: no cuBLAS series" in caution


def test_the_tiles_of_a_mix_agree_with_its_verdict():
    separate = catalog.summary(released("pipes-mix-hmma-ffma", "0.2.0"))
    assert f"the first costs it {separate.headlines[0].note.split()[-1]}" in separate.verdict
    shared = catalog.summary(released("pipes-mix-dmma-dfma"))
    assert shared.headlines[1] == ("Best mix", "None", "no better than taking turns")


def test_a_csv_holds_what_the_page_shows():
    table = sweep.table(saved.load("sweep-square-h100")).set_index("gemm")
    ours, cublas = table.loc["simt:f32:4096"], table.loc["cublas:f32:4096"]
    assert ours["ratio_to_cublas"] == pytest.approx(ours["tflops"] / cublas["tflops"], abs=1e-3)
    assert ours["flop_per_byte"] == pytest.approx(2 * 4096 / 12, rel=1e-3)
    run = saved.load("modes-f64-1024")
    assert catalog.figures_for(run).table(run).loc[0, ["dtype", "m", "n", "k"]].tolist() == ["f64", 1024, 1024, 1024]


def test_microseconds_are_not_capitalized():
    assert (capitalised("µs"), capitalised("speed-up")) == ("µs", "Speed-up")

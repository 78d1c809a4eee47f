"""Operators, modules, lines and FLOPs from PyTorch's profiler, and the forms that its files take."""

import collections
import gzip
import json

import pandas as pd
import pyarrow
import pytest

from gemmscope import catalog
from gemmscope.program.account import table
from gemmscope.program.account.ledger import account_of
from gemmscope.program.read import files, operators
from gemmscope.runs import store
from tests.program.read.test_traces import BF16, NONE, W, X, call, profile, scalar, typed


def tensor(*sizes):
    return list(sizes), [1] * len(sizes), BF16, ""


def numbers(value):
    return [], [], "ScalarList", value


def trace_of(*events):
    return files.read_trace(profile(*events), "p.json")


QUERY, IMAGES, FILTERS = tensor(2, 8, 128, 64), tensor(4, 3, 32, 32), tensor(16, 3, 3, 3)
STRIDED = [numbers("[2, 2]"), numbers("[1, 1]"), numbers("[1, 1]"), scalar(False), numbers("[0, 0]"), scalar(1)]
ATTENTION, CONVOLUTION = 4 * 2 * 8 * 128 * 128 * 64, 2 * 4 * 16 * 16 * 16 * 27


@pytest.mark.parametrize(
    ("operator", "inputs", "kind", "flop"),
    [
        ("_scaled_dot_product_flash_attention", [*[QUERY] * 3, scalar(0), scalar(False)], "attention", ATTENTION),
        ("_scaled_dot_product_cudnn_attention", [*[QUERY] * 3, *[NONE] * 3, scalar(True)], "attention", ATTENTION / 2),
        (
            "_scaled_dot_product_flash_attention_backward",
            [*[QUERY] * 5, *[NONE] * 6, scalar(False)],
            "attention",
            2.5 * ATTENTION,
        ),
        ("convolution", [IMAGES, FILTERS, NONE, *STRIDED], "convolution", CONVOLUTION),
        (
            "convolution_backward",
            [tensor(4, 16, 16, 16), IMAGES, FILTERS, NONE, *STRIDED, numbers("[False, True, True]")],
            "convolution",
            CONVOLUTION,
        ),
        ("_grouped_mm", [tensor(512, 64), tensor(8, 64, 96), tensor(8)], "gemm", 2 * 512 * 64 * 96),
        ("_grouped_mm", [tensor(64, 512), tensor(512, 96), tensor(8)], "gemm", 2 * 512 * 64 * 96),
    ],
)
def test_an_operators_shapes_give_its_flops_once_for_all_its_kernels(operator, inputs, kind, flop):
    *host, kernel = call(1, operator, *inputs, kernel="first")
    part = account_of(trace_of(host, [kernel, kernel | {"name": "second", "ts": 110, "dur": 1}])).parts[kind]
    assert (part.flop, part.rated_us) == (flop, 5)


def test_inductors_gemm_has_a_rate_whatever_its_buffers_look_like():
    name = "triton_tem_fused_addmm_gelu_0"
    _, operator, kernel = call(1, "", tensor(96), tensor(4, 16, 32), tensor(96, 32), tensor(4, 16, 96), kernel=name)
    assert account_of(trace_of([operator | {"name": name}, kernel])).parts["gemm"].flop == 2 * 64 * 96 * 32


def test_a_backward_kernel_has_the_module_and_line_of_its_forward_call():
    def around(name, category, number, **more):
        return {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": 100 * number - 9, "dur": 50} | more

    forward, backward, numbered = call(1, "mm", X, W), call(2, "mm", X, W), {"Sequence number": 7}
    forward[1]["args"] |= numbered
    frames = ["/home/me/model.py(12): forward", "nn.Module: Adapter_3", "torch/nn/modules/linear.py(125): forward"]
    stack = [around(name, "python_function", 1, dur=50 - depth) for depth, name in enumerate(frames)]
    run = trace_of(
        stack, forward, [around("autograd::engine::evaluate_function: Mm", "cpu_op", 2, args=numbered)], backward
    )
    rows = table.owners(account_of(run))[["what", "module", "line"]].to_numpy().tolist()
    assert sorted(rows) == [["mm", "Adapter_*", "model.py:12"], ["mm (backward)", "Adapter_*", "model.py:12"]]
    assert catalog.summary(run).table().frame["Called by"].tolist() == ["model.py:12 Adapter_*"]


@pytest.mark.parametrize(
    ("matrix", "kernel"), [(([64, 32], [], BF16, ""), "some_kernel"), (X, "cusparse::csrmm_alg2_kernel<float>")]
)
def test_a_sparse_product_is_no_dense_gemm(matrix, kernel):
    run = trace_of(call(1, "mm", matrix, W, kernel=kernel))
    assert not run.results[0].gemms and account_of(run).tflops is None


@pytest.mark.parametrize("header", [{}, {"deviceProperties": []}, {"deviceProperties": [{"id": 3, "name": "Other"}]}])
def test_a_trace_that_does_not_describe_its_gpu_opens(header):
    run = files.read_trace(json.dumps(header | {"traceEvents": call(1, "mm", X, W)}).encode(), "p.json")
    assert run.conditions.card.name == "unknown GPU" and account_of(run).share("gemm") == 1


def test_another_makers_gpu_gets_its_times_and_shapes_and_no_word_of_nvidias_hardware(cli, tmp_path):
    large = typed(([4096, 4099], [4099, 1]), "float"), typed(([4099, 4096], [4096, 1]), "float")
    content = profile(call(1, "mm", *large, kernel="Cijk_Alik")).replace(b"Some GPU", b"AMD Instinct MI300X")
    (tmp_path / "p.json").write_bytes(content)
    summary = catalog.summary(files.read_trace(content, "p.json"))
    shown = " ".join([cli("advise", tmp_path / "p.json")[1], summary.text(), str(summary.headlines)])
    shown += summary.figures()["account"].to_json()
    assert "4096×4096×4099" in shown and not any(word in shown for word in ("CUDA cores", "ensor cores", "TF32"))


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, lambda content: pyarrow.compress(content, "zstd", asbytes=True)]
)
@pytest.mark.parametrize("form", ["object", "bare array", "run"])
def test_report_opens_what_advise_opens(cli, tmp_path, pack, form):
    events = call(1, "mm", X, W)
    content = {
        "object": profile(events),
        "bare array": json.dumps(events).encode(),
        "run": store.dumps(trace_of(events)),
    }
    (tmp_path / "p").write_bytes(pack(content[form]))
    assert cli("report", tmp_path / "p", "--account")[1].splitlines()[1].startswith("gemm,0.004,100.0")


def test_report_says_what_to_do_with_a_file_that_only_lists_gemms(cli, tmp_path):
    (tmp_path / "shapes.csv").write_text("m,n,k\n64,64,64\n")
    status, _, errors = cli("report", tmp_path / "shapes.csv")
    assert status == 2 and "gemmscope advise" in errors and "damaged" not in errors


@pytest.mark.torch
def test_a_real_profile_agrees_with_pytorchs_own_count_of_flops(tmp_path):
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    layers = [torch.nn.Conv2d(3, 8, 5, stride=2, dilation=2), torch.nn.ConvTranspose2d(8, 4, 3, stride=2)]
    model = torch.nn.Sequential(*layers, torch.nn.Flatten(2), torch.nn.Conv1d(4, 6, 3, padding=1))
    optimizer = torch.optim.SGD(model.parameters())

    def closure():
        model(torch.ones(2, 3, 31, 29)).sum().backward()

    with FlopCounterMode(display=False) as counter:
        closure()
    with torch.profiler.profile(record_shapes=True, with_stack=True) as recorded:
        optimizer.step(closure)
    recorded.export_chrome_trace(str(tmp_path / "p.json"))
    document = json.loads((tmp_path / "p.json").read_text(), strict=False)
    events = [event for event in document["traceEvents"] if event.get("cat") == "cpu_op"]
    events = [event for event in events if event["name"].startswith("aten::convolution")] + [
        max(events, key=lambda event: event["ts"])
    ]
    times = [document["baseTimeNanoseconds"] + round(1000 * event["ts"]) + 1 for event in events]
    launches = pd.DataFrame({"launched_ns": times, "thread": [event["tid"] for event in events], "length": 1})
    *convolutions, update = operators.origins((tmp_path / "p.json").read_bytes(), launches)
    assert sum(origin.flop for origin in convolutions) == counter.get_total_flops()
    assert [(origin.phase, origin.module.rpartition(".")[2]) for origin in convolutions[2:4]] == [
        ("", "Conv1d_0"),
        ("backward", "Conv1d_0"),
    ]
    assert update.phase == "optimizer"


@pytest.mark.torch
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpointed_blocks_products_keep_their_own_modules(tmp_path, reentrant):
    torch = pytest.importorskip("torch")
    from torch.utils.checkpoint import checkpoint

    blocks = [torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(3)), torch.nn.Tanh()) for _ in range(2)]
    with torch.profiler.profile(record_shapes=True, with_stack=True) as recorded:
        values = torch.ones(4, 8, requires_grad=True)
        for block in blocks:
            values = checkpoint(block, values, use_reentrant=reentrant)
        values.sum().backward()
    recorded.export_chrome_trace(str(tmp_path / "p.json"))
    document = json.loads((tmp_path / "p.json").read_text(), strict=False)
    # On a GPU the backward pass has a thread of its own, whose modules the agent does not see.
    began = min(event["ts"] for event in document["traceEvents"] if event.get("name", "").startswith("autograd::"))
    events = [
        event for event in document["traceEvents"] if event.get("cat") != "python_function" or event["ts"] < began
    ]
    products = [event for event in events if event.get("name") in ("aten::mm", "aten::addmm")]
    times = [document["baseTimeNanoseconds"] + round(1000 * event["ts"]) + 1 for event in products]
    launches = pd.DataFrame({"launched_ns": times, "thread": [event["tid"] for event in products], "length": 1})
    found = operators.origins(json.dumps(document | {"traceEvents": events}).encode(), launches)
    # Each layer's forward product, the same again, and two gradients.
    assert collections.Counter(origin.module.rpartition(".")[2] for origin in found) == {
        f"Linear_{number}": 4 for number in range(6)
    }

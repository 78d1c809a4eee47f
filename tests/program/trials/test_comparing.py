"""A remedy's figure is that of its arithmetic, whatever random numbers the model draws."""

import random

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

from gemmscope.program.trials.agent import device  # noqa: E402
from gemmscope.program.trials.agent.comparing import Comparison  # noqa: E402
from gemmscope.program.trials.agent.randomness import Steadied  # noqa: E402
from gemmscope.program.trials.agent.remedies import BF16, CHANNELS_LAST, COMPILE  # noqa: E402


def attention(net, x):
    return functional.scaled_dot_product_attention(x, x, x.contiguous(), dropout_p=0.5)


def in_a_layer(net, x):
    x = x.flatten(0, 1)
    return net.attention(x, x, x, need_weights=False)[0]


def stochastic_depth(net, x):
    return x * (0.9 + torch.rand(*x.shape[:-1], 1, dtype=x.dtype, device=x.device)).floor_()


NOISES = {
    "nn.Dropout": lambda net, x: net.dropout(x),
    "F.dropout": lambda net, x: functional.dropout(x, 0.5, training=net.training),
    "torch.dropout_": lambda net, x: torch.dropout_(x, 0.5, True),
    "Dropout2d": lambda net, x: functional.dropout2d(x, 0.5),
    "dropout_p": attention,
    "MultiheadAttention": in_a_layer,
    "GRU": lambda net, x: net.gru(x.flatten(0, 1).float())[0],
    "a mask by hand": lambda net, x: x * torch.empty_like(x).bernoulli_(0.5),
    "a VAE's sample": lambda net, x: x + torch.randn_like(x),
    "noise in the input's type": lambda net, x: x + torch.rand(x.shape, dtype=x.dtype, device=x.device),
    "a mask by a threshold": lambda net, x: x * (torch.rand_like(x) > 0.5),
    "stochastic depth by rounding down": stochastic_depth,
    "an exponential by inversion": lambda net, x: x - (1 - torch.rand_like(x)).log(),
    "random patches": lambda net, x: x.gather(-1, torch.rand_like(x).topk(4).indices),
    "a truncated normal": lambda net, x: x + nn.init.trunc_normal_(torch.empty_like(x)),
    "Python's and NumPy's": lambda net, x: x * (1 + random.random() + np.random.rand()),
}


class Net(nn.Module):
    def __init__(self, noise):
        super().__init__()
        self.noise, self.remedies = noise, ()
        self.convolution, self.norm, self.dropout = nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), nn.Dropout(0.5)
        self.attention, self.gru = nn.MultiheadAttention(16, 2, dropout=0.5), nn.GRU(16, 16, 2, dropout=0.5)

    def forward(self, x):
        with torch.autocast(device.TYPE, torch.bfloat16, enabled=BF16 in self.remedies):
            x = self.norm(self.convolution(x))
            layout = torch.channels_last if CHANNELS_LAST in self.remedies else torch.contiguous_format
            return self.noise(self, x.contiguous(memory_format=layout)).float()


def prepared(noise, before, on, compiles=False):
    torch.manual_seed(0)
    # This also imports numpy.random, as a program's first steps would have.
    np.random.seed(0)
    net, x = Net(noise).to(device.TYPE), torch.randn(8, 4, 16, 16, device=device.TYPE)
    model = torch.compile(net, backend="eager") if compiles else net

    def compare():
        def switch(chosen):
            net.remedies = tuple(chosen)

        comparison = Comparison(model, ((x,), {}), switch, compiles)
        comparison.prepare(before, on, None)
        switch(on)
        return comparison

    return model, x, compare


def moved(noise, before, on):
    model, x, compare = prepared(noise, before, on)
    return compare().finish(model(x))


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_another_layout_moves_nothing_and_bf16_only_by_its_rounding(noise):
    assert moved(noise, (), [CHANNELS_LAST]).output_change < 1e-3
    in_bf16 = moved(noise, [CHANNELS_LAST], [CHANNELS_LAST, BF16])
    assert 1e-4 < in_bf16.output_change < 3e-2 and 1e-4 < in_bf16.total_output_change < 3e-2


@pytest.mark.parametrize("name", ["Dropout2d", "dropout_p", "MultiheadAttention", "GRU"])
def test_dropout_is_off_also_where_the_cpu_would_draw_the_same_mask(name):
    model, x, _ = prepared(NOISES[name], (), ())
    with Steadied():
        assert torch.allclose(model(x), model(x), atol=1e-5)
    assert not torch.allclose(model(x), model(x), atol=1e-5)


def test_noise_keeps_its_dtype_and_what_the_program_writes_into_it():
    with Steadied():
        noise = torch.rand(64, dtype=torch.bfloat16, device=device.TYPE)
        assert (noise + 1).dtype == noise.expand(2, 64).dtype == noise.to_sparse().dtype == torch.bfloat16
        noise[:8].zero_()
        noise[8:16] = 3
        assert (noise + 1)[:16].tolist() == [1] * 8 + [4] * 8
        noise.mul_(torch.zeros_like(noise, dtype=torch.float32))
        assert not (noise * 2).any()


def test_noise_can_be_viewed_in_its_own_layout():
    x = torch.zeros(2, 3, 4, 5, dtype=torch.bfloat16, device=device.TYPE).to(memory_format=torch.channels_last)
    with Steadied():
        noise = x.normal_()
        assert torch.equal(noise.permute(0, 2, 3, 1).view(-1)[:3], noise[0, :, 0, 0])


def test_the_program_computes_what_it_would_have():
    def noise(net, x):
        return NOISES["Python's and NumPy's"](net, net.dropout(x))

    def step(compared):
        model, x, compare = prepared(noise, (), ())
        random.seed(0)
        if compared:
            compare()
        return model(x), model.norm.running_mean, model.norm.num_batches_tracked

    assert all(map(torch.equal, step(compared=True), step(compared=False)))


def test_compiled_dropout_has_no_figure_and_the_total_is_of_the_other_remedies():
    found = moved(NOISES["nn.Dropout"], [BF16], [BF16, COMPILE])
    assert (found.output_change, found.uncompared) == (None, "compiled")
    assert found.total_output_change == pytest.approx(moved(NOISES["nn.Dropout"], (), [BF16]).output_change)
    assert moved(NOISES["nn.Dropout"], [COMPILE], [COMPILE, BF16]) == found
    assert moved(NOISES["nn.Dropout"], (), [COMPILE]).total_output_change is None
    assert moved(lambda net, x: x, (), [COMPILE]) == (0, 0, False, "")


def test_random_numbers_that_cannot_be_held_equal_leave_no_figure():
    assert moved(lambda net, x: functional.rrelu(x, training=True), (), [BF16]) == (None, None, False, "random")
    own = np.random.default_rng(0)
    assert moved(lambda net, x: x * (1 + own.random()), (), [CHANNELS_LAST]) == (None, None, False, "noise")


def test_a_program_that_compiles_itself_is_not_compiled_again():
    model, x, compare = prepared(NOISES["nn.Dropout"], (), [BF16], compiles=True)
    output = model(x)
    with torch._dynamo.config.patch(error_on_recompile=True):
        assert 1e-4 < compare().finish(output).output_change < 3e-2


def test_nan_is_found_in_the_programs_own_call_although_it_has_no_figure():
    model, x, compare = prepared(NOISES["nn.Dropout"], (), [COMPILE])
    assert compare().finish(model(x) * float("nan")) is None

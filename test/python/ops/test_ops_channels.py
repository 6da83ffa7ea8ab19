"""Group, instance and batch norm, and RMS and layer norm over other dimensions."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import FLOATS, Poisoned, dtype_id, random
from tensor_support import LAYOUTS, assert_near, check_training, image, order_of

import normc
from normc import ops

ACTIVATIONS = {
    None: lambda y: y,
    "relu": F.relu,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda y: F.gelu(y, approximate="tanh"),
}


def over_channels(norm):
    return lambda x, w, b: norm(x.movedim(1, -1), w, b).movedim(-1, 1)


NORMS = {
    "group": (
        lambda x, w, b, **options: ops.group_norm(x, 4, w, b, **options),
        lambda x, w, b: F.group_norm(x, 4, w, b),
    ),
    "instance": (
        lambda x, w, b, **options: ops.instance_norm(x, weight=w, bias=b, **options),
        lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
    ),
    "batch": (
        lambda x, w, b, **options: ops.batch_norm(x, None, None, w, b, True, **options),
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True),
    ),
    "layer": (
        lambda x, w, b, **options: ops.layer_norm(x, w, b, dim=1, **options),
        over_channels(lambda x, w, b: F.layer_norm(x, w.shape, w, b)),
    ),
    "rms": (
        lambda x, w, b, **options: ops.rms_norm(x, w + b, dim=1, **options),
        over_channels(lambda x, w, b: F.rms_norm(x, w.shape, w + b, 1e-6)),
    ),
}
CENTRED = ["group", "instance", "batch", "layer"]


def parameters(x, dtype=None):
    return random(2, x.shape[1], dtype=dtype or x.dtype, device=x.device, seed=3)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3, 12, 37), (2, 32, 16, 24), (2, 8, 3, 5, 7)], ids=str)
@pytest.mark.parametrize("norm", NORMS)
def test_values_gradients_and_memory_formats(backend, norm, shape, layout):
    x = image(*shape, layout=layout, device=backend.device)
    y, dx, *_ = check_training(*NORMS[norm], x, *parameters(x))
    assert order_of(y) == order_of(dx) == order_of(x)


@pytest.mark.parametrize("norm", ["group", "batch", "layer"])
def test_two_dimensions(backend, norm):
    x = image(50, 24, device=backend.device)
    check_training(*NORMS[norm], x, *parameters(x))


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
@pytest.mark.parametrize("norm", CENTRED)
def test_each_dtype_is_rounded_once(backend, norm, dtype, layout):
    x = image(2, 16, 8, 24, layout=layout, dtype=dtype, device=backend.device)
    y, *_ = check_training(*NORMS[norm], x, *parameters(x))
    assert y.dtype == dtype


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.bfloat16], ids=dtype_id)
def test_a_narrow_input_takes_float32_parameters(backend, dtype):
    x = image(2, 16, 8, 8, dtype=dtype, device=backend.device)
    weight, bias = parameters(x, torch.float32)
    y = ops.group_norm(x, 4, weight, bias)
    assert y.dtype == dtype
    assert_near(y, F.group_norm(x.double(), 4, weight.double(), bias.double()))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("norm", NORMS)
def test_an_activation_is_fused_and_keeps_a_nan(norm, activation):
    (ours, formula), x = NORMS[norm], image(2, 8, 6, 5)
    check_training(
        lambda *given: ours(*given, activation=activation),
        lambda *given: ACTIVATIONS[activation](formula(*given)),
        x,
        *parameters(x),
    )
    x[1, 2, 3, 4] = torch.nan
    y = ours(x, *parameters(x), activation=activation)
    assert torch.equal(y.isnan(), formula(x, *parameters(x)).isnan())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_residual_is_added_before_the_activation(backend, layout):
    x = image(4, 8, 6, 8, layout=layout, device=backend.device)
    check_training(
        lambda x, w, b, r: NORMS["batch"][0](x, w, b, activation="relu", residual=r),
        lambda x, w, b, r: F.relu(NORMS["batch"][1](x, w, b) + r),
        x,
        *parameters(x),
        image(*x.shape, device=backend.device, seed=5),
    )


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("name", ["batch_norm", "instance_norm"])
def test_running_statistics_are_updated_and_then_used(backend, name, layout):
    x = image(3, 8, 10, 12, layout=layout, device=backend.device)
    weight, bias = parameters(x)
    running = [bias.clone(), weight.square() + 0.5]
    wide = [each.double() for each in running]
    for trains in (True, True, False):
        check_training(
            lambda x, w, b, own=trains: getattr(ops, name)(x, *running, w, b, own, 0.3),
            lambda x, w, b, own=trains: getattr(F, name)(x, *wide, w, b, own, 0.3),
            x,
            weight,
            bias,
        )
        for actual, expected in zip(running, wide, strict=True):
            assert_near(actual, expected)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("norm", CENTRED)
def test_the_result_goes_to_out_which_may_be_the_input(backend, norm, layout):
    (ours, formula), x = NORMS[norm], image(2, 8, 48, 64, layout=layout, device=backend.device)
    expected, out = formula(x.double(), *parameters(x).double()), Poisoned(x)
    assert ours(x, *parameters(x), out=out.tensor) is out.tensor
    assert_near(out.checked(), expected)
    assert_near(ours(x, *parameters(x), out=x), expected)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("shape", [(2, 12, 7, 9), (1, 4, 390, 377)], ids=str)
@pytest.mark.parametrize("norm", CENTRED)
def test_a_constant_input_gives_the_bias(backend, norm, shape, layout):
    x = image(*shape, layout=layout, device=backend.device).fill_(1234.567)
    weight, bias = parameters(x)
    assert torch.equal(NORMS[norm][0](x, weight, bias), bias[:, None, None].expand(shape))


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("shape", [(2, 64, 12, 12), (1, 8, 300, 256)], ids=str)
@pytest.mark.parametrize("norm", CENTRED[:3])
def test_a_mean_of_1000_deviations_costs_only_its_own_rounding(backend, norm, shape, layout):
    x = image(*shape, layout=layout, device=backend.device).copy_(random(*shape) + 1000)
    weight, bias = torch.ones_like(x[0, :, 0, 0]), torch.zeros_like(x[0, :, 0, 0])
    y = NORMS[norm][0](x, weight, bias).double()
    expected = NORMS[norm][1](x.double(), weight.double(), bias.double())
    # Floats near 1000 lie 2**-14 apart.
    assert (y - expected).abs().max() < 2 * 2**-14


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_group_of_a_hundred_million_elements(device, layout):
    tile = image(1, 4, 25, 1000, layout=layout, device=device) + 100
    shape = (1, 4, 25_000, 1000)
    x = torch.empty_like(
        tile.new_empty(1).expand(shape),
        memory_format=torch.channels_last if layout == "channels_last" else torch.contiguous_format,
    )
    x.unflatten(2, (1000, 25)).copy_(tile[:, :, None])
    expected = F.group_norm(tile.double(), 1)
    assert (ops.group_norm(x, 1, out=x)[:, :, -25:] - expected).abs().max() < 2 * 2**-17


@pytest.mark.parametrize("shape", [(0, 8, 4), (2, 8, 0)], ids=str)
def test_an_empty_input_gives_zero_gradients_and_leaves_the_statistics(backend, shape):
    x = torch.empty(shape, device=backend.device, requires_grad=True)
    weight, bias = (each.requires_grad_() for each in parameters(x))
    running = torch.ones(2, 8, device=backend.device)
    y = ops.batch_norm(x, *running, weight, bias, True) + ops.group_norm(x, 2, weight, bias)
    y.sum().backward()
    assert y.shape == x.grad.shape == shape
    assert not weight.grad.any() and not bias.grad.any()
    assert (running == 1).all()


def test_several_dimensions_take_a_weight_in_their_order():
    x, weight = image(3, 4, 5, 6), random(6, 4, seed=1)
    check_training(
        lambda x, w: ops.rms_norm(x, w, dim=(-1, 1)),
        lambda x, w: F.rms_norm(x.permute(0, 2, 3, 1), (6, 4), w, 1e-6).permute(0, 3, 1, 2),
        x,
        weight,
    )
    _, rstd = ops.rms_norm(x, dim=1, return_rstd=True)
    assert_near(rstd, (x.double().square().mean(1, keepdim=True) + 1e-6).rsqrt())


def test_numpy_arrays_keep_their_layout():
    x = image(2, 8, 5, 6, layout="channels_last")
    y = ops.group_norm(x.numpy(), 2, activation="silu")
    assert isinstance(y, np.ndarray) and y.strides == x.numpy().strides
    assert_near(torch.from_numpy(y), F.silu(F.group_norm(x.double(), 2)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.group_norm(x, 3), "8 channels cannot be split into 3 groups"),
        (lambda x: ops.group_norm(x, 0), "cannot be split into 0 groups"),
        (lambda x: ops.group_norm(x[0, 0], 1), "needs a batch and a channel dimension"),
        (lambda x: ops.group_norm(x, 2, x[0, 0]), r"'weight' has shape \(4,\)"),
        (lambda x: ops.batch_norm(x, None, None, training=True, eps=-1.0), "eps"),
        (lambda x: ops.group_norm(x[:1, :, :1], 8), "more than 1 value"),
        (lambda x: ops.group_norm(x.int(), 2), "'x'"),
        (lambda x: ops.group_norm(x, 2, activation="tanh"), "'activation' must be"),
        (lambda x: ops.batch_norm(x, None, None), "running_mean and running_var must be given"),
        (lambda x: ops.batch_norm(x[:1, :, :1], None, None, training=True), "more than 1 value"),
        (lambda x: ops.batch_norm(x, None, None, training=True, residual=x[0]), "'residual'"),
        (lambda x: ops.instance_norm(x[:, :, :1]), "more than 1 value"),
        (lambda x: ops.rms_norm(x, dim=3), "'dim' is 3"),
        (lambda x: ops.layer_norm(x, dim=(1, -2)), "dimension 1 is given twice"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(normc.ArgumentError, match=message):
        call(random(2, 8, 4))

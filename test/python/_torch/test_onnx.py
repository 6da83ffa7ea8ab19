"""Both of PyTorch's ONNX exporters, checked by running the model in ONNX Runtime."""

import pytest
import torch
from harness import FLOATS, assert_right, dtype_id, random, reference_rstd
from ops_support import assert_rows_right, formula
from user_kernels import new_rms_norm

import normc
from normc import nn, ops

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
both_exporters = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "legacy"])


class Wrapped(torch.nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, torch.nn.ModuleList(modules)

    def forward(self, x):
        return self.function(x)


@pytest.fixture
def through_onnx(tmp_path):
    def run(model, example, x, dynamo):
        """Exports with a dynamic first axis, and returns ONNX Runtime's results for `x`."""
        path = tmp_path / "model.onnx"
        if isinstance(model, torch.export.ExportedProgram):
            options = {}
        elif dynamo:
            options = {"dynamic_shapes": [{0: torch.export.Dim("rows")}]}
        else:
            options = {"dynamic_axes": {"x": {0: "rows"}}}
        torch.onnx.export(
            model, (example,), path, input_names=["x"], dynamo=dynamo, verbose=False, **options
        )
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return [torch.from_numpy(y) for y in session.run(None, {"x": x.numpy()})]

    return run


@both_exporters
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_the_modules_give_the_same_values(through_onnx, dynamo, dtype):
    modules = [
        kind(shape, zero_centered_gamma=centred, dtype=dtype, eps=0.125, sm_margin=int(centred))
        for kind in (nn.RMSNorm, nn.LayerNorm)
        for shape, centred in [(24, False), ((4, 24), True)]
    ]
    model = Wrapped(lambda x: tuple(module(x) for module in modules), *modules).eval()
    for seed, parameter in enumerate(model.parameters()):
        parameter.data = random(*parameter.shape, dtype=dtype, seed=seed)
    # Their squares overflow float16.
    x = random(5, 4, 24, dtype=dtype, seed=20) * 300
    for module, y in zip(modules, through_onnx(model, x[:2], x, dynamo), strict=True):
        assert y.dtype == dtype
        parameters = {name: value.double() for name, value in module.named_parameters()}
        options = {"centre": "bias" in parameters, "zero_centered": module.zero_centered_gamma}
        assert_rows_right(y, formula(x.double(), **parameters, **options, eps=0.125))


def test_a_zero_centred_weight_exports_with_fixed_shapes(tmp_path):
    module, x = nn.RMSNorm(24, zero_centered_gamma=True).eval(), random(2, 24)
    torch.onnx.export(module, (x,), tmp_path / "model.onnx", input_names=["x"], verbose=False)
    (y,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x.numpy()})
    assert_rows_right(torch.from_numpy(y), formula(x.double(), eps=1e-5))


@both_exporters
def test_the_functions_give_the_same_values(through_onnx, dynamo):
    weight, x = random(24, seed=1), random(5, 24, dtype=torch.float16) / 256

    def function(x):
        rounded, rstd = ops.rms_norm(x, weight, round_before_weight=True, return_rstd=True)
        given = ops.layer_norm(x, out=torch.empty_like(x))
        return rounded, rstd, given, ops.gemma_rmsnorm(x, weight), ops.simple_rms_norm(x)

    rounded, rstd, layer, gemma, simple = through_onnx(Wrapped(function).eval(), x[:2], x, dynamo)
    wide, weight = x.double(), weight.double()
    assert_right(rounded, formula(wide).half().double() * weight)
    assert_right(rstd, reference_rstd(x), width=24)
    assert_rows_right(layer, formula(wide, centre=True, eps=1e-5))
    assert_right(gemma, formula(wide, weight=weight, zero_centered=True))
    assert_right(simple, formula(wide, eps=1.6e-5))


@both_exporters
def test_a_distant_row_keeps_its_variance_and_a_tiny_eps_is_kept(through_onnx, dynamo):
    x = torch.tensor([[40000.0, 40001, 40002, 40003], [0, 0, 0, 0], [1e-6, 0, 0, 3e-6]])
    (y,) = through_onnx(nn.LayerNorm(4, eps=1e-12).eval(), x[:2], x, dynamo)
    assert_rows_right(y, formula(x.double(), centre=True, eps=1e-12))


def test_a_program_that_was_exported_before_is_converted(through_onnx):
    x = random(3, 8)
    (y,) = through_onnx(torch.export.export(nn.RMSNorm(8), (x,), strict=True), x, x, True)
    assert_right(y, formula(x.double(), eps=1e-5))


@both_exporters
def test_a_row_function_is_refused_though_it_has_the_name_of_a_norm(through_onnx, dynamo):
    x, kernel = random(3, 8), new_rms_norm()
    error = torch.onnx.OnnxExporterError if dynamo else normc.ArgumentError
    with pytest.raises(error, match=r"rms_norm\(\) cannot be exported to ONNX"):
        through_onnx(Wrapped(kernel).eval(), x, x, dynamo)


def run_bound(path, x, likes):
    """Binds the tensors' memory, because NumPy has no bfloat16."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    binding, results = session.io_binding(), [torch.full_like(y, torch.nan) for y in likes]
    codes = dict(zip(FLOATS, ["FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"], strict=True))

    def describe(t):
        return "cpu", 0, getattr(onnx.TensorProto, codes[t.dtype]), list(t.shape), t.data_ptr()

    binding.bind_input("x", *describe(x))
    for output, y in zip(session.get_outputs(), results, strict=True):
        binding.bind_output(output.name, *describe(y))
    session.run_with_iobinding(binding)
    return results


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
@pytest.mark.parametrize(("dynamo", "opset"), [(False, 14), (False, 17), (True, 18), (True, 23)])
def test_every_dtype_agrees_and_takes_the_norms_that_the_opset_has(dynamo, opset, dtype, tmp_path):
    if opset == 23 and torch.__version__ < "2.8":
        pytest.skip("this PyTorch has no opset 23")
    # The rows are so small that a wrong eps shows.
    x = (random(5, 4, 24, dtype=torch.float64) * 2.0**-12).to(dtype)
    cases = [(ops.layer_norm, {"eps": 2.0**-20}), (ops.rms_norm, {"eps": 2.0**-20})]
    for seed, own in enumerate(FLOATS):
        weight, bias = (random(24, dtype=own, seed=seed + i) for i in (1, 11))
        shared = {"weight": weight, "eps": 2.0 ** -(21 + 3 * seed), "zero_centered": seed % 2 == 1}
        cases += [(ops.layer_norm, shared | {"bias": bias}), (ops.rms_norm, shared)]
    cases += [
        (norm, {"weight": random(4, 24, dtype=dtype, seed=9), "eps": 2.0**-19})
        for norm in (ops.layer_norm, ops.rms_norm)
    ]
    model = Wrapped(lambda x: tuple(norm(x, **options) for norm, options in cases)).eval()
    path = tmp_path / "model.onnx"
    torch.onnx.export(
        model, (x,), path, input_names=["x"], dynamo=dynamo, opset_version=opset, verbose=False
    )
    onnx.checker.check_model(path, full_check=True)
    kinds = [node.op_type for node in onnx.load(path).graph.node]
    assert kinds.count("LayerNormalization") == (6 if opset >= 17 else 0)
    assert kinds.count("RMSNormalization") == (6 if opset >= 23 else 0)
    for (norm, options), y in zip(cases, run_bound(path, x, [x] * len(cases)), strict=True):
        wide = {k: v.double() if torch.is_tensor(v) else v for k, v in options.items()}
        assert_rows_right(y, formula(x.double(), centre=norm is ops.layer_norm, **wide))


@both_exporters
def test_a_float64_parameter_may_be_zero_centred(through_onnx, dynamo):
    x = random(3, 8, dtype=torch.float64)
    module = nn.LayerNorm(8, eps=0.25, dtype=x.dtype, zero_centered_gamma=True).eval()
    (y,) = through_onnx(module, x[:2], x, dynamo)
    assert_rows_right(y, formula(x, centre=True, eps=0.25))


@both_exporters
@pytest.mark.parametrize("eps", [1e-8, 1e-12, 1e-20])
def test_an_rms_norm_keeps_a_tiny_eps(through_onnx, dynamo, eps):
    x = random(3, 8) * torch.tensor([[1], [0], [eps**0.5]])
    (y,) = through_onnx(nn.RMSNorm(8, eps=eps).eval(), x[:2], x, dynamo)
    assert_right(y, formula(x.double(), eps=eps))


@both_exporters
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
def test_heads_roundings_and_out_in_every_dtype(dynamo, dtype, tmp_path):
    x, weight = random(5, 4, 24, dtype=dtype), random(4, 24, dtype=dtype, seed=1)

    def function(x):
        rounded = ops.rms_norm(x, weight[0], 0.25, round_before_weight=True)
        heads = ops.grouped_rms_norm(x.flatten(1), weight.flatten(), 24, 0.25)
        layer = normc._core._library.LAYER_NORM(x, weight, None, 0.25)
        return rounded, heads, layer, ops.rms_norm(x, eps=0.25, out=torch.empty_like(x))

    path = tmp_path / "model.onnx"
    model = Wrapped(function).eval()
    torch.onnx.export(model, (x,), path, input_names=["x"], dynamo=dynamo, verbose=False)
    rounded, heads, layer, given = run_bound(path, x, function(x))
    unit, weight = formula(x.double(), eps=0.25), weight.double()
    assert_right(rounded, unit.to(dtype).double() * weight[0])
    assert_right(heads, (unit * weight).flatten(1))
    assert_rows_right(layer, formula(x.double(), centre=True, eps=0.25) * weight)
    assert_right(given, unit)

"""Rows that do not start on a vector, which a GPU peels."""

import subprocess

import pytest
import torch
from autograd_support import ADD_RMS_NORM, LAYER_NORM, RMS_NORM, Formula, check_gradients, leaves
from harness import Poisoned, assert_right, check_rms_norm, dtype_id, operands, random
from harness import reference_rms_norm as reference
from user_kernels import new_rms_norm, unit_rows

from normc import Schedule

DTYPES = [torch.bfloat16, torch.float32]

POSITIONS = Formula("""
    def f(x, weight):
        v = nl.widen(x) * weight
        return (v - nl.max(v) + nl.min(v)).to(x.dtype)
""")


@pytest.mark.parametrize("width", [33, 39, 65, 100, 127, 1002, 4099], ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_id)
def test_every_head_is_right(backend, dtype, width):
    check_rms_norm(new_rms_norm(), *operands(backend, 11, width, dtype=dtype))


@pytest.mark.parametrize(("rows", "width"), [(1, 33), (5, 130), (301, 65), (43, 1001), (19, 4099)])
@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_id)
def test_a_weight_gradient_gathers_each_column_from_every_head(backend, dtype, rows, width):
    check_gradients(LAYER_NORM, *leaves(backend, (rows, width), (width,), (width,), dtype=dtype))


@pytest.mark.parametrize("width", [71, 91, 135, 9002, 12001], ids=str)
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=dtype_id)
def test_narrowed_vectors_and_late_weights_are_right(backend, dtype, width):
    shapes = (9, width), (9, width), (width,), (width,)
    x, residual, weight, bias = (t.detach() for t in leaves(backend, *shapes, dtype=dtype))
    y = LAYER_NORM.reference(x.double(), weight.double(), bias.double())
    terms = (y - bias).abs() + bias.abs() + weight.abs()
    assert_right(LAYER_NORM.kernel(x, weight, bias), y, magnitude=terms)
    expected = ADD_RMS_NORM.reference(x.double(), residual.double(), weight.double())
    for actual, right in zip(ADD_RMS_NORM.kernel(x, residual, weight), expected, strict=True):
        assert_right(actual, right)


def test_a_long_row_is_stored_before_all_its_weights_are_loaded(sh):
    operands = ["x=f16[?,12001]", "weight=f16[12001]", "bias=f16[12001]"]
    code = sh.succeeds("compile", "layer_norm", *operands, "--target", "sm_90").stdout
    assert code.index("st.global.v4") < code.rindex("ld.global.v4")


def test_padding_counts_in_no_reduction(backend):
    check_gradients(POSITIONS, *leaves(backend, (9, 77), (77,)))


def test_operands_of_two_sizes_share_a_head(backend):
    x, weight = leaves(backend, (21, 203), (203,), dtype=torch.bfloat16)
    residual = random(21, 203, device=backend.device, seed=7).requires_grad_()
    check_gradients(ADD_RMS_NORM, x, residual, weight)


def test_a_weight_for_each_sample_has_its_own_alignment(backend):
    check_gradients(RMS_NORM, *leaves(backend, (3, 5, 67), (3, 1, 67), dtype=torch.float16))


def test_widths_that_share_a_general_variant(backend, monkeypatch):
    formula = Formula(LAYER_NORM.source.replace("0.25", "0.375"))
    with monkeypatch.context() as patch:  # The CPU compiles soonest, and uses up the same widths.
        patch.setenv("NORMC_TARGET", "cpu")
        for width in range(2, 132, 2):
            ones = torch.ones(2, width, dtype=torch.half, requires_grad=True)
            formula.kernel(ones, ones[0]).backward(ones)
    for width in [33, 39, 225, 230, 247, 255]:
        check_gradients(formula, *leaves(backend, (27, width), (width,), dtype=torch.half))


def test_rows_in_place_leave_their_neighbours_alone(backend):
    x, weight = operands(backend, 9, 131, dtype=torch.float16)
    before, inner = x.clone(), x[:, :101]
    new_rms_norm()(inner, weight[:101], out=inner)
    assert_right(inner, reference(before[:, :101], weight[:101]))
    assert torch.equal(x[:, 101:], before[:, 101:])


@pytest.mark.parametrize("vector_width", [1, 2, 4, 8, 16])
def test_any_pinned_vector_is_right(backend, vector_width):
    x, weight = operands(backend, 9, 515, dtype=torch.bfloat16)
    check_rms_norm(new_rms_norm(), x, weight, schedule=Schedule(vector_width=vector_width))


def test_a_pinned_backward_whose_sums_would_not_fit_peeled_is_right(backend):
    schedule = Schedule(num_warps=16)
    check_gradients(LAYER_NORM, *leaves(backend, (19, 1601), (1601,)), _backward_schedule=schedule)


def test_a_kernel_with_one_stride_is_right(backend):
    x, _ = operands(backend, 9, 301, dtype=torch.float16)
    out = Poisoned(x)
    unit_rows[(9,)](x, out.tensor, 301, 301, 1e-6)
    assert_right(out.checked(), reference(x))


@pytest.mark.parametrize(
    ("arguments", "is_peeled"),
    [
        (["x=bf16[?,4099]"], True),
        (["x=bf16[?,4099]", "weight=bf16[4099]", "--backward"], True),
        (["x=bf16[?,4099]:[4101,1]"], False),
    ],
    ids=["forward", "backward", "other strides"],
)
def test_rows_that_are_misaligned_alike_move_in_vectors(normc_cli, arguments, is_peeled):
    command = [normc_cli, "compile", "rms_norm", *arguments, "--target", "sm_90"]
    ptx = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert ("ld.global.v4" in ptx) == ("st.global.v4" in ptx) == is_peeled

"""Declares the builtins that rearrange tiles, and others that only Triton's kernels need."""

from __future__ import annotations

from typing import Any, TypeAlias

from normc._core._constants import dtype
from normc.language._declarations import _seal

_Value: TypeAlias = Any


class PropagateNan:
    """Whether `maximum`, `minimum` and `clamp` give NaN if an operand is one."""

    NONE = "NONE"
    ALL = "ALL"


def reshape(input: _Value, *shape: _Value, can_reorder: bool = False) -> _Value:
    """Returns the same elements in another shape, always in row-major order."""


def view(input: _Value, *shape: _Value) -> _Value:
    """Returns the same elements in another shape, as `reshape` does."""


def ravel(x: _Value, can_reorder: bool = False) -> _Value:
    """Returns the elements along one axis."""


def permute(input: _Value, *dims: _Value) -> _Value:
    """Returns the tile with its axes in this order."""


def trans(input: _Value, *dims: _Value) -> _Value:
    """Reorders the axes, as `permute` does. With no order it exchanges the last two."""


def broadcast(input: _Value, other: _Value) -> _Value:
    """Returns both tiles, broadcast to their common shape."""


def split(a: _Value) -> _Value:
    """Returns the two parts of a tile whose last axis has two elements."""


def join(a: _Value, b: _Value) -> _Value:
    """Stacks two tiles along a new last axis."""


def interleave(a: _Value, b: _Value) -> _Value:
    """Returns the elements of two tiles alternately, along the last axis."""


def cat(input: _Value, other: _Value, can_reorder: bool = False) -> _Value:
    """Returns two 1-D tiles of one length, one after the other."""


def flip(x: _Value, dim: int | None = None) -> _Value:
    """Reverses an axis, by default the last."""


def gather(src: _Value, index: _Value, axis: int) -> _Value:
    """Returns the elements at `index` along an axis, as `torch.gather` does."""


def reduce(input: _Value, axis: int | None, combine_fn: _Value, keep_dims: bool = False) -> _Value:
    """Combines a tile, or a tuple of them, along an axis with an associative helper."""


def associative_scan(input: _Value, axis: int, combine_fn: _Value, reverse: bool = False) -> _Value:
    """Returns the inclusive prefix scan along an axis, with an associative helper."""


def cumsum(
    input: _Value, axis: int = 0, reverse: bool = False, dtype: dtype | None = None
) -> _Value:
    """Returns the running sums along an axis."""


def cumprod(input: _Value, axis: int = 0, reverse: bool = False) -> _Value:
    """Returns the running products along an axis."""


def xor_sum(input: _Value, axis: int | None = None, keep_dims: bool = False) -> _Value:
    """Combines integers with `^`."""


def softmax(
    x: _Value, dim: int | None = None, keep_dims: bool = False, ieee_rounding: bool = False
) -> _Value:
    """Returns the softmax along an axis. As in Triton, any but the first needs `keep_dims`."""


def sort(x: _Value, dim: int | None = None, descending: bool = False) -> _Value:
    """Sorts along an axis, by default the last."""


def bitonic_merge(x: _Value, dim: int | None = None, descending: bool = False) -> _Value:
    """Sorts a bitonic sequence along an axis: one that rises and then falls."""


def topk(x: _Value, k: int, dim: int | None = None) -> _Value:
    """Returns the `k` largest elements along an axis, from the largest down."""


def add_rn(x: _Value, y: _Value) -> _Value:
    """Returns a sum that is never fused with a product."""


def sub_rn(x: _Value, y: _Value) -> _Value:
    """Returns a difference that is never fused with a product."""


def mul_rn(x: _Value, y: _Value) -> _Value:
    """Returns a product that is never fused with a sum."""


def div_rn(x: _Value, y: _Value) -> _Value:
    """Returns the correctly rounded quotient."""


def rcp_rn(x: _Value) -> _Value:
    """Returns the correctly rounded reciprocal."""


def copysign(x: _Value, y: _Value) -> _Value:
    """Returns `x` with the sign of `y`."""


def trunc(x: _Value) -> _Value:
    """Rounds towards zero."""


def isnan(x: _Value) -> _Value:
    """Returns whether `x` is a NaN."""


def isinf(x: _Value) -> _Value:
    """Returns whether `x` is infinite."""


def pointer_type(element_ty: dtype) -> _Value:
    """Returns the type to cast a pointer or an address to."""


def max_constancy(input: _Value, values: _Value) -> _Value:
    """Returns `input`. The hint has no effect."""


def inline_asm_elementwise(
    asm: str, constraints: str, args: _Value, dtype: _Value, is_pure: bool, pack: int
) -> _Value:
    """Applies PTX to `pack` elements at a time, on an NVIDIA GPU or in its simulator."""


def gdc_wait() -> None:
    """Has no effect: a kernel has waited for the one ahead before its first access."""


def gdc_launch_dependents() -> None:
    """Has no effect: a kernel releases the next one as it ends."""


_seal(globals())

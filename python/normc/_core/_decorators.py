"""The decorators. None reads or compiles anything before the first call."""

import functools
import inspect
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import overload

from normc._core import _registry
from normc._core._captures import Decorated, Form
from normc._core._errors import ArgumentError
from normc._native import Kernel

_IGNORED_OPTIONS = frozenset(
    ["debug", "do_not_specialize_on_alignment", "launch_metadata", "noinline", "repr", "version"]
)


@overload
def jit(function: Callable[..., object], /) -> Kernel: ...
@overload
def jit(
    *, do_not_specialize: Iterable[str | int] | None = None, **options: object
) -> Callable[[Callable[..., object]], Kernel]: ...
def jit(
    function: Callable[..., object] | None = None,
    /,
    *,
    do_not_specialize: Iterable[str | int] | None = None,
    **options: object,
) -> object:
    """Makes a pointer-level kernel, as `triton.jit` does, or a helper for such kernels.

    Launch it as `kernel[grid](...)`. The grid is a tuple of one to three program counts. It may
    also be a function that takes a dict of the arguments, and returns that tuple. A launch also
    takes `schedule=` and the hint `num_warps=`. The kernel has no derived backward.

    Args:
        do_not_specialize: The parameters, by name or index, whose values and alignment must
            never cause a compile.
        options: Triton's other options, which have no effect.
    """
    if unknown := options.keys() - _IGNORED_OPTIONS:
        raise ArgumentError(f"jit() has no option {min(unknown)!r}")

    def decorate(function: Callable[..., object]) -> Kernel:
        return make_kernel(Decorated(_check(function), Form.POINTERS, do_not_specialize or ()))

    return decorate if function is None else decorate(function)


def rowwise(function: Callable[..., object]) -> Kernel:
    """Compiles a function of one row into kernels, for its forward and its backward.

    The result is a row function. Its body uses `normc.language`, and sees the last axis of each
    tensor. The other axes broadcast.

    A call returns new tensors, or fills those given as `out=`. It also takes `schedule=` and
    the hint `num_warps=`.
    """
    return make_kernel(Decorated(_check(function), Form.ROWS))


def fuse(function: Callable[..., object]) -> Kernel:
    """Compiles a function in plain PyTorch into fused kernels, for its forward and its backward.

    The result is a tensor function. It takes whole tensors, and may reduce over any dimensions.
    normc reads the function's source, so define it in a file or a notebook. The first call
    compiles it. Its attribute `__wrapped__` is the plain function.

    A call returns new tensors, or fills those given as `out=`. It also takes `schedule=`.
    """
    return make_kernel(Decorated(_check(function), Form.TENSORS))


def _check(function: Callable[..., object]) -> FunctionType:
    if (
        not isinstance(function, FunctionType)
        or function.__code__.co_name == "<lambda>"
        or inspect.iscoroutinefunction(function)
    ):
        raise ArgumentError(f"a kernel must be a function written with def, not {function!r}")
    return function


def make_kernel(decorated: Decorated) -> Kernel:
    kernel = Kernel(decorated.function.__name__, decorated)
    functools.update_wrapper(kernel, decorated.function)
    _registry.remember(kernel)
    return kernel

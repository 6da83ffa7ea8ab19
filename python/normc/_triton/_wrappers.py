"""What `autotune` and `heuristics` share, and `heuristics` itself."""

import abc
import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from normc._core._errors import ArgumentError
from normc._core._tuples import name_positional
from normc._native import Kernel

Arguments: TypeAlias = dict[str, Any]
"""The arguments of a launch, by name."""


class Wrapper(abc.ABC):
    """Adds arguments to each launch of a pointer-level kernel, or of another wrapper."""

    _arg_names: list[str] | None = None

    def __init__(self, fn: "Launchable") -> None:
        if not isinstance(fn, Kernel | Wrapper):
            raise ArgumentError(f"expected a @normc.jit kernel under this decorator, not {fn!r}")
        self.fn = fn
        self._kernel: Kernel = fn._kernel if isinstance(fn, Wrapper) else fn
        functools.update_wrapper(self, fn, updated=())  # type: ignore[arg-type]

    @property
    def arg_names(self) -> list[str]:
        # Dynamo cannot trace the lock of a cached_property.
        if self._arg_names is None:
            self._arg_names = self._kernel.arg_names
        return self._arg_names

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return functools.partial(self._launch, grid)

    def _name(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        return {**name_positional(self.arg_names, args), **kwargs}

    def _launch(self, grid: Any, /, *args: Any, **kwargs: Any) -> None:
        self._kernel[grid](*args, **self._complete(grid, args, kwargs))

    @abc.abstractmethod
    def _complete(self, grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        """Does all that comes before the kernel's launch, and returns the keywords for that."""

    def _complete_inside(self, grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        return self.fn._complete(grid, args, kwargs) if isinstance(self.fn, Wrapper) else kwargs


Launchable: TypeAlias = Kernel | Wrapper


class Heuristics(Wrapper):
    """The kernel that `heuristics` returns. Launch it as `kernel[grid](...)`."""

    def __init__(self, fn: Launchable, values: Mapping[str, Callable[[Arguments], Any]]) -> None:
        super().__init__(fn)
        self.values = dict(values)

    def __reduce__(self) -> tuple[object, ...]:
        return Heuristics, (self.fn, self.values)

    def _complete(self, grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        named = self._name(args, kwargs)
        for name, compute in self.values.items():
            named[name] = kwargs[name] = compute(named)
        return self._complete_inside(grid, args, kwargs)


def heuristics(values: Mapping[str, Callable[[Arguments], Any]]) -> Callable[[Launchable], Wrapper]:
    """Computes some arguments of each launch from the others, as `triton.heuristics` does.

    Args:
        values: For each such argument's name, a function that takes a dict of the arguments.
    """
    return lambda fn: Heuristics(fn, values)

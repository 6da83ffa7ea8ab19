"""Learns what a forward reads of its layer, and writes the function that reads that again.

That function runs before each launch. It returns the layer's tensors and floats, which are the
kernel's operands, or None if anything else is not as it was.
"""

import copy
import enum
import inspect
import sys
from collections.abc import Callable
from types import FrameType, MethodType
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules import batchnorm
from torch.nn.modules import module as module_globals
from torch.nn.utils import parametrize

from normc._patch._layout import Unfit, stock_forward
from normc._patch._values import are_one_tensor

Reader: TypeAlias = Callable[[Module], tuple[Any, ...] | None]

_PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.device, enum.Enum)
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_TRUSTED = sys.stdlib_module_names | {"normc", "torch"}
_ABSENT = object()


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list | set | frozenset):
        return all(map(_is_plain, value))
    return _is_plain(list(value.items())) if isinstance(value, dict) else isinstance(value, _PLAIN)


class Reads:
    """The reads of a run of a forward. Each thing is read from the layer once."""

    def __init__(self, module: Module, passes_floats: bool) -> None:
        self.module = module
        self.operands: dict[str, Any] = {}
        """The layer's own tensors and floats, by their variable in the reader."""
        self.places: dict[tuple[int, str], str] = {}
        """The variable of each attribute that was read, by its owner's `id` and its name."""
        self._lent: list[tuple[object, object]] = []
        self._passes_floats = passes_floats
        self._lines: list[str] = []
        self._constants: dict[str, Any] = {}
        self._variables: dict[str, tuple[str, Any]] = {}
        self.require(f"type(m) is {self._name(type(module))}")

    def write_reader(self) -> Reader:
        body = [*self._lines, f"return ({''.join(f'{name}, ' for name in self.operands)})"]
        text = "".join(f"\n  {line}" for line in body)
        scope = dict(self._constants)
        exec(
            f"def read(m):\n try:{text}\n except (AttributeError, KeyError):\n  return None", scope
        )
        reader: Reader = scope["read"]
        return reader

    def stand_in(self, substitute: Callable[[str], Any]) -> Any:
        """Returns a layer that has `substitute(variable)` in place of each operand."""
        return _StandIn(self, self.module, "m", substitute)

    def require(self, condition: str) -> None:
        if (line := f"if not ({condition}): return None") not in self._lines:
            self._lines.append(line)

    def lend(self, value: object) -> object:
        """Returns a copy of a plain value, such as a list, for `check_unchanged` to look at."""
        self._lent.append((twin := copy.deepcopy(value), value))
        return twin

    def check_unchanged(self) -> None:
        if any(twin is not value and twin != value for twin, value in self._lent):
            raise Unfit("its forward changes the module")

    def watch(self, frame: FrameType, event: str, argument: object) -> None:
        """A profile function. It sees the state outside the layer that a forward depends on."""
        if event != "call":
            return
        code, scope = frame.f_code, frame.f_globals
        home = str(scope.get("__name__"))
        if home.startswith("torch.distributed"):
            raise Unfit("its forward depends on the process group")
        if home.partition(".")[0] not in _TRUSTED:
            for name in code.co_names:
                if isinstance(value := scope.get(name, _ABSENT), _PLAIN):
                    self._require_equal(f"{self._name(scope)}[{name!r}]", value)

    def read(self, owner: Any, variable: str, name: str) -> tuple[str, Any]:
        """Returns the variable and the value of an attribute, and requires what it must."""
        source = f"getattr({variable}, {name!r}, {self._name(_ABSENT)})"
        for table in "_parameters", "_buffers", "_modules":
            if isinstance(owner, Module) and name in vars(owner)[table]:
                source = f"{variable}.{table}[{name!r}]"  # `Module.__getattr__` is slow.
        if source not in self._variables:
            value, own = getattr(owner, name, _ABSENT), f"v{len(self._variables)}"
            self._variables[source], self.places[id(owner), name] = (own, value), own
            self._lines.append(f"{own} = {source}")
            self._require_like(own, value, owner, name)
        return self._variables[source]

    def read_momentum(self, owner: Any, variable: str) -> tuple[str, Any]:
        """With a momentum of None, a batch norm reads its count into Python. The reader does so
        in its place, and the forward is shown the momentum that it would have computed."""
        own, momentum = self.read(owner, variable, "momentum")
        names = "training", "track_running_stats", "num_batches_tracked"
        if momentum is None:
            (_, trains), (_, tracks), (count, tensor) = (
                self.read(owner, variable, n) for n in names
            )
            if trains and tracks and tensor is not None:
                own = f"momentum_{count}"
                if own not in self.operands:
                    self.require(f"not {count}.is_meta")
                    self._lines.append(f"{own} = 1 / (float({count}) + 1)")
                    self.operands[own] = CumulativeMomentum(count)
        return own, momentum

    def require_no_hooks(self, module: Module, variable: str) -> None:
        """A held module is traced through, so the call of it that would run them is gone."""
        name = type(module).__name__
        hooks = [f"{variable}.{hook}" for hook in _HOOKS]
        hooks += [f"{self._name(module_globals)}._global{hook}" for hook in _HOOKS]
        has_hooks = any(
            getattr(module, hook) or getattr(module_globals, f"_global{hook}") for hook in _HOOKS
        )
        is_wrapped = has_hooks or "forward" in vars(module)
        test = f"{' or '.join(hooks)} or 'forward' in {variable}.__dict__"
        self.require(test if is_wrapped else f"not ({test})")
        if is_wrapped:
            raise Unfit(f"the {name} that it holds has a hook, or a forward of its own")

    def _name(self, constant: object) -> str:
        self._constants[f"c{id(constant)}"] = constant
        return f"c{id(constant)}"

    def _require_equal(self, variable: str, value: object) -> None:
        if value is None or isinstance(value, bool):
            self.require(f"{variable} is {value}")
        else:
            kind, known = self._name(type(value)), self._name(copy.deepcopy(value))
            self.require(f"type({variable}) is {kind} and {variable} == {known}")

    def _require_like(self, variable: str, value: Any, owner: object, name: str) -> None:
        same_type = f"type({variable}) is {self._name(type(value))}"
        if isinstance(value, Tensor):
            dtype = self._name(value.dtype)
            self.require(f"{same_type} and {variable}.dtype is {dtype}")
            self.require(f"{variable}.ndim == {value.ndim}")
            self.operands[variable] = value
        elif type(value) is float and self._passes_floats:
            self.require(same_type)
            self.operands[variable] = value
        elif name == "_modules":
            self.require(f"tuple({variable}) == {self._name(tuple(value))}")
        elif _is_plain(value):
            self._require_equal(variable, value)
        elif inspect.ismethod(value) and value.__self__ is owner:
            self.require(f"{variable}.__func__ is {self._name(value.__func__)}")
        elif _has_attributes(value):
            self.require(same_type)
        else:
            self.require(f"{variable} is {self._name(value)}")
            if isinstance(value, tuple | list | dict | set):
                raise Unfit(f"its forward reads '{name}', which holds more than plain values")


class CumulativeMomentum:
    """The operand that is `1 / (count + 1)`."""

    def __init__(self, count: str) -> None:
        self.count = count
        """The variable of `num_batches_tracked`."""


def _has_attributes(value: object) -> bool:
    """Whether it is a held module or a configuration, whose attributes are read in their turn."""
    is_opaque = callable(value) or inspect.ismodule(value) or isinstance(value, dict)
    return isinstance(value, Module) or (hasattr(value, "__dict__") and not is_opaque)


class _StandIn:
    """Passes for a module, `super()` included, or for an object that one holds."""

    def __init__(
        self, reads: Reads, real: object, variable: str, substitute: Callable[[str], Any]
    ) -> None:
        object.__setattr__(self, "state", (reads, real, variable, substitute))

    def __getattribute__(self, name: str) -> Any:
        reads, real, variable, substitute = object.__getattribute__(self, "state")
        if name == "__class__":
            return type(real)
        member = getattr(type(real), name, None)
        if isinstance(member, property) and not parametrize.is_parametrized(real, name):
            return member.__get__(self)
        if name == "momentum" and isinstance(real, batchnorm._BatchNorm):
            own, value = reads.read_momentum(real, variable)
        else:
            own, value = reads.read(real, variable, name)
        if own in reads.operands:
            return substitute(own)
        if value is _ABSENT:
            raise AttributeError(f"'{type(real).__name__}' object has no attribute '{name}'")
        if name == "_modules":
            return {key: getattr(self, key) for key in value}
        if inspect.ismethod(value) and value.__self__ is real:
            return MethodType(value.__func__, self)
        if _is_plain(value):
            return reads.lend(value)
        return _StandIn(reads, value, own, substitute) if _has_attributes(value) else value

    def __setattr__(self, name: str, value: object) -> None:
        # `self.count += 1` changes a tensor in place, and then sets it again.
        if not are_one_tensor(value, getattr(self, name, None)):
            raise Unfit("its forward changes the module")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        reads, real, variable, _ = object.__getattribute__(self, "state")
        reads.require_no_hooks(real, variable)
        return stock_forward(type(real))(self, *args, **kwargs)

    def __iter__(self) -> Any:
        return type(object.__getattribute__(self, "state")[1]).__iter__(self)

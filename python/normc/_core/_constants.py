"""The two kinds of compile-time value that Python has no type for."""

import dataclasses
import operator
from typing import Any


def _on_values(name: str) -> Any:
    return lambda self, other: getattr(operator, name)(self.value, getattr(other, "value", other))


def _reflected(name: str) -> Any:
    return lambda self, other: getattr(operator, name)(other, self.value)


@dataclasses.dataclass(frozen=True, eq=False)
class constexpr:
    """Annotates a parameter whose value is compiled into the kernel, or wraps such a value."""

    value: Any

    __add__, __radd__ = _on_values("add"), _reflected("add")
    __sub__, __rsub__ = _on_values("sub"), _reflected("sub")
    __mul__, __rmul__ = _on_values("mul"), _reflected("mul")
    __mod__, __rmod__ = _on_values("mod"), _reflected("mod")
    __truediv__, __rtruediv__ = _on_values("truediv"), _reflected("truediv")
    __floordiv__, __rfloordiv__ = _on_values("floordiv"), _reflected("floordiv")
    __lt__, __le__, __gt__, __ge__ = map(_on_values, ["lt", "le", "gt", "ge"])

    def __eq__(self, other: object) -> bool:
        return bool(self.value == getattr(other, "value", other))

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)


@dataclasses.dataclass(frozen=True)
class dtype:
    """An element type. It can also be an argument of a kernel, or a global that one reads."""

    name: str

    def __repr__(self) -> str:
        return f"nl.{self.name}"

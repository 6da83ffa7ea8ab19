"""Kernels, their source and their arguments. It imports no framework, and no other folder."""

from types import FunctionType
from typing import Any

from normc import _native

__all__ = ["_native", "publish"]


def publish(namespace: dict[str, Any]) -> None:
    """Makes a public package the `__module__` of all it exports, which is what a pickle names."""
    for name in namespace["__all__"]:
        if isinstance(value := namespace[name], type | FunctionType):
            value.__module__ = namespace["__name__"]

"""Runs the code that teaches PyTorch about normc as soon as both are imported, in either order."""

import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_hooks: dict[str, list[Callable[[], object]]] = {}
"""By the name of the module that they wait for."""


def after_import(name: str, hook: Callable[[], object]) -> None:
    if sys.modules.get(name) is not None:
        _run(hook)
        return
    if not _hooks:
        sys.meta_path.insert(0, _Finder())
    _hooks.setdefault(name, []).append(hook)


def _run(hook: Callable[[], object]) -> None:
    try:
        hook()
    except Exception as error:  # With a PyTorch that is too old, eager calls must still work.
        message = f"this PyTorch cannot compile or export calls of normc: {error!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)


class _Finder:
    """Finds a module as the other finders would, and wraps its loader."""

    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another hook of this kind would send the search back here.
        if name not in _hooks or name in self._searching:
            return None
        self._searching.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            loader: Any = _Loader(spec)
            spec.loader = loader
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        # The import system does this only after the return, but a hook needs it now.
        parent, _, child = self._spec.name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)
        for hook in _hooks[self._spec.name]:
            _run(hook)

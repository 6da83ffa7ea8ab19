"""The names that a kernel can use, usually imported as `nl`.

The compiler reads a kernel's source and never runs it, so these functions only document the
language. Calling one from Python raises `normc.Error`.
"""

import typing as _typing

from normc import _core
from normc._core._constants import constexpr as constexpr
from normc._core._constants import dtype as dtype
from normc.language import _builtins, _tiles
from normc.language import extra as extra
from normc.language import math as math
from normc.language._builtins import *  # noqa: F403
from normc.language._tiles import *  # noqa: F403

# A type checker cannot read a computed list, and would take it for an empty one.
if not _typing.TYPE_CHECKING:
    __all__ = ["constexpr", "extra", "math"] + [
        name
        for name, value in (vars(_builtins) | vars(_tiles)).items()
        if getattr(value, "__module__", None)
        in (_builtins.__name__, _tiles.__name__, dtype.__module__)
        and not name.startswith("_")
    ]
    _core.publish(globals())

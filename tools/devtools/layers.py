"""Checks that the C++ sources include only what their layer may depend on."""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

_LLVM = ("llvm", "mlir", "lld")
_DEVICES = ("runtime/Devices", "support", "normc")
_LAUNCH = ("runtime/Launch", *_DEVICES)
_ARTIFACT = ("runtime/Artifact", *_LAUNCH)
_TILE = ("compiler/Tile", "dialects", "support", *_LLVM)
_SCHEDULE = ("runtime/Schedule", "compiler", "llvm", "support")
_JIT = ("runtime/Jit", *_SCHEDULE, *_ARTIFACT)
_AOT = ("runtime/Aot", *_JIT)
# What each folder may include. The first that holds a file counts. `normc` is the C API's headers.
ALLOWED = {
    "support": ("support", "normc/dlpack.h"),
    "dialects": ("dialects", *_LLVM),
    "compiler/Tile": _TILE,
    "compiler/Norm": ("compiler/Norm", *_TILE),
    "compiler": ("compiler", "dialects", "support", *_LLVM),
    "runtime/include": ("normc",),
    "runtime/Devices": _DEVICES,
    "runtime/Launch": _LAUNCH,
    "runtime/Artifact": _ARTIFACT,
    "runtime/Schedule": _SCHEDULE,
    "runtime/Jit": _JIT,
    "runtime/Aot": _AOT,
    "runtime/Api": ("runtime/Api", *_AOT),
    "python": ("python", "support", "normc"),
    "tools/normc": ("tools/normc", "support", "normc"),
    "tools/normc-opt": ("compiler", "dialects", *_LLVM),
}
_PRODUCT = ("compiler", "dialects", "python", "runtime", "support")
_KNOWN = (*_PRODUCT, *_LLVM, "normc", "test", "tools")


def _lies_in(path: Path, folders: Iterable[str]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def find_faults(source: Path) -> Iterator[str]:
    """`source` is relative to the root of the checkout."""
    layer = next((layer for layer in ALLOWED if source.is_relative_to(layer)), None)
    if layer is None:
        if _lies_in(source, _PRODUCT):
            yield f"{source}: its folder is no layer; add it to {Path(__file__).name}"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        match = re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)
        header = Path(match[1] if match else "")
        if ".." in header.parts or (
            _lies_in(header, _KNOWN) and not _lies_in(header, ALLOWED[layer])
        ):
            yield f"{source}:{number}: {layer} may not depend on {header}"


if __name__ == "__main__":
    faults = [fault for name in sys.argv[1:] for fault in find_faults(Path(name))]
    sys.exit("\n".join(faults) or 0)

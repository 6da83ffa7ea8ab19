"""The lint step's check of the direction of dependencies."""

from pathlib import Path

import pytest

from tools.devtools.layers import find_faults


@pytest.mark.parametrize(
    ("source", "header", "is_allowed"),
    [
        ("runtime/Jit/A.cpp", '"compiler/Driver/Compiler.h"', True),
        ("runtime/Launch/A.cpp", "<vector>", True),
        ("runtime/Launch/A.cpp", '"runtime/Schedule/Scheduler.h"', False),
        ("compiler/Norm/A.cpp", '"compiler/Tile/Analysis/Flow.h"', True),
        ("compiler/Tile/A.cpp", '"compiler/Norm/Adjoints.h"', False),
        ("runtime/Launch/A.cpp", "<llvm/ADT/StringRef.h>", False),
        ("compiler/Driver/A.h", '"../../runtime/Devices/Gpu.h"', False),
        ("tools/normc/A.cpp", '"runtime/Launch/View.h"', False),
        ("runtime/New/A.cpp", "<vector>", False),
    ],
)
def test_an_include_must_point_down(tmp_path, monkeypatch, source, header, is_allowed):
    monkeypatch.chdir(tmp_path)
    Path(source).parent.mkdir(parents=True)
    Path(source).write_text(f"#include {header}\n")
    assert len(list(find_faults(Path(source)))) == (not is_allowed)

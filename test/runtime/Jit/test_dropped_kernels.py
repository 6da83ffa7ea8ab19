"""A process that keeps defining and dropping kernels does not grow."""

import gc
import importlib.util
import linecache
import runpy
import weakref

import numpy as np
import pytest
from harness import run_python

import normc

TEXT = "import normc\n@normc.rowwise\ndef f{i}(x): return x * {i}\n"
X = np.ones((2, 8), np.float32)

MEASURE = f"""
    import ctypes, gc, sys
    import numpy as np
    import normc

    TEXT, x = {TEXT!r}, np.ones((2, 8), np.float32)

    class Heap(ctypes.Structure):
        _fields_ = [("counts", ctypes.c_size_t * 10)]

    def measure_after(numbers):
        for i in numbers:
            assert (make(i)(x) == i).all()
        gc.collect()
        describe_heap = ctypes.CDLL(None).mallinfo2
        describe_heap.restype = Heap
        code = [line for line in open("/proc/self/maps") if " r-xp " in line]
        return len(code), describe_heap().counts[7]

    before, after = measure_after(range(30)), measure_after(range(30, 90))
    print(*(b - a for a, b in zip(before, after)))
"""


def assert_flat(make, **environment):
    mappings, heap_bytes = map(int, run_python(make, MEASURE, **environment).split())
    assert mappings == 0
    assert heap_bytes < 60 * 1000  # A variant takes over 10,000.


@pytest.mark.parametrize("target", ["cpu", "sim:sm_90"])
def test_compiled_code_goes_with_its_kernel(target):
    make = "def make(i): return getattr(normc.parse(TEXT.format(i=i)), f'f{i}')"
    assert_flat(make, NORMC_TARGET=target)


def test_a_rebound_constant_frees_the_code_for_the_old_one():
    make = """
        import normc

        @normc.rowwise
        def scaled(x):
            return x * factor

        def make(i):
            globals()["factor"] = i
            return scaled
    """
    assert_flat(make)


def test_an_artifacts_code_goes_with_its_kernel(sh):
    sh.succeeds("compile", "k.py:copy", "x=f32[?,8]", "-o", "copy.normc")

    def count_mappings():
        gc.collect()
        with open("/proc/self/maps") as maps:
            return maps.read().count("memfd:normc")

    before = count_mappings()
    first, second = (normc.load(sh / "copy.normc").copy for _ in range(2))
    first(X), second(X)
    del first
    assert count_mappings() > before
    np.testing.assert_array_equal(second(X), X)
    del second
    assert count_mappings() == before


def test_kernels_that_mean_the_same_share_code_while_one_lives():
    first, second = (normc.parse(TEXT.format(i=77)).f77 for _ in range(2))
    first(X)
    before = normc.stats()
    second(X)
    del first
    gc.collect()
    assert (second(X) == 77).all()
    assert normc.stats() == before


def test_the_text_of_old_files_is_not_kept(tmp_path):
    for i in range(30):
        (tmp_path / f"{i}.py").write_text(TEXT.format(i=i))
        runpy.run_path(str(tmp_path / f"{i}.py"))
    assert sum(name.startswith(str(tmp_path)) for name in linecache.cache) <= 8


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_a_converted_triton_kernel_is_not_kept(tmp_path):
    path, scope = tmp_path / "k.py", {"__name__": "k"}
    path.write_text("import triton\n@triton.jit\ndef k(p):\n    triton.language.store(p, 1)\n")
    exec(compile(path.read_text(), path, "exec"), scope)
    scope["k"] = normc.from_triton(scope["k"])
    scope["k"][(1,)](X.copy())
    function = weakref.ref(scope["k"].__wrapped__)
    del scope
    gc.collect()
    assert function() is None

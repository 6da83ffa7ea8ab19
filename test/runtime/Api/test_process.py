"""normc as a guest in a process: import, fork, exit, and other libraries."""

import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from harness import CHECK_IN_CHILD, run_python

import normc


def test_import_loads_no_driver_or_framework_and_starts_no_thread():
    script = """
        import os, sys
        import normc

        @normc.rowwise
        def negate(x):
            return -x

        assert not {"torch", "numpy"} & set(sys.modules)
        assert "libcuda" not in (maps := open("/proc/self/maps").read()) and "amdhip" not in maps
        assert len(os.listdir("/proc/self/task")) == 1
    """
    run_python(script)


def test_numpy_works_without_pytorch():
    run_python("import sys; sys.modules['torch'] = None", CHECK_IN_CHILD, "check()")


def test_no_program_is_needed_on_the_path(backend):
    output = run_python(CHECK_IN_CHILD, "check(); report()", PATH="", NORMC_TARGET=backend.target)
    assert output == "1 0"


FORK = """
    import os, signal

    if os.fork() == 0:
        signal.alarm(120)
        check(1024, rows)
        check(512, rows)
        os._exit(0)
    assert os.wait()[1] == 0
    check(1024, rows)
"""


def test_a_child_forked_after_import_can_launch(backend):
    run_python(CHECK_IN_CHILD, "rows = 5", FORK, NORMC_TARGET=backend.target)


def test_a_child_forked_after_a_threaded_launch_can_launch():
    run_python(CHECK_IN_CHILD, "rows = 2048; check(1024, rows)", FORK)


@pytest.mark.parametrize("first", ["", "import normc"], ids=["in the child", "in the parent"])
def test_a_child_forked_after_pytorchs_threads_have_run_gets_its_own(first):
    script = """
        import os, signal, torch

        torch.set_num_threads(3)
        torch.ones(1 << 22).exp()
        if os.fork():
            assert os.wait()[1] == 0
            raise SystemExit
        signal.alarm(120)
    """
    count = "check(1024, 2048); print(len(os.listdir('/proc/self/task')) > 2, flush=True)"
    assert run_python(first, script, CHECK_IN_CHILD, count, "os._exit(0)") == "True"


@pytest.mark.parametrize("threads", [1, 3])
def test_a_new_thread_keeps_to_pytorchs_thread_count(threads):
    script = f"""
        import os, threading, torch

        def work():
            before = len(os.listdir("/proc/self/task"))
            check(1024, 2048)
            print(len(os.listdir("/proc/self/task")) - before)

        torch.set_num_threads({threads})
        threading.Thread(target=work).start()
    """
    assert run_python(CHECK_IN_CHILD, script, OMP_NUM_THREADS=2) == str(threads - 1)


def test_a_daemon_thread_may_still_be_launching_at_exit():
    script = """
        import threading

        x, running = np.ones((64, 1024), np.float32), threading.Event()

        def work():
            while True:
                normc.ops.rms_norm(x)
                running.set()

        threading.Thread(target=work, daemon=True).start()
        running.wait()
    """
    run_python(CHECK_IN_CHILD, script)


def test_a_missing_gpu_is_a_device_error():
    script = """
        try:
            check()
        except normc.DeviceError as error:
            print(error)
    """
    message = run_python(CHECK_IN_CHILD, script, NORMC_TARGET="cuda", CUDA_VISIBLE_DEVICES="")
    assert re.search("NVIDIA|CUDA|GPU", message)


@pytest.mark.gpu
def test_the_first_use_of_normc_may_be_in_a_graph_capture():
    script = """
        import torch
        import normc

        x = torch.zeros(5, 1024, device="cuda")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = normc.ops.rms_norm(x)
        x.normal_()
        graph.replay()
        expected = x.double() / (x.double().square().mean(-1, keepdim=True) + 1e-6).sqrt()
        torch.testing.assert_close(y.double(), expected, rtol=8 * 2.0**-23, atol=0)
    """
    run_python(script)


@pytest.mark.skipif(not shutil.which("nm"), reason="needs nm")
def test_the_library_exports_only_its_c_api():
    library = Path(normc.__file__).parent / "lib" / "libnormc.so"
    command = ["nm", "--dynamic", "--defined-only", "--format=posix", library]
    lines = subprocess.check_output(command, text=True).splitlines()
    names = [name for name, kind, *_ in map(str.split, lines) if kind != "A"]
    assert any(name.startswith("normc_launch") for name in names)
    assert [name for name in names if not name.startswith("normc_")] == []


USE_TRITON = """
    import triton
    import triton.language as tl
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def fill(out):
        tl.store(out, 1.0)

    source = triton.compiler.ASTSource(fill, {"out": "*fp32"})
    assert ".entry fill" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]
"""


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
@pytest.mark.parametrize("first", ["normc", "triton"])
def test_triton_and_its_llvm_work_in_the_same_process(tmp_path, first):
    parts = [CHECK_IN_CHILD + "\n    check(8)", USE_TRITON]
    parts = parts if first == "normc" else reversed(parts)
    output = run_python(*parts, "check(16); report()", TRITON_CACHE_DIR=tmp_path)
    assert output == "2 0"


def test_calls_from_python_leak_nothing():
    script = """
        import gc, resource, sys
        import torch
        import normc

        x, weight = torch.ones(2, 8), torch.ones(8)
        tracked, array = x.clone().requires_grad_(), x.numpy()

        def measure_after(rounds):
            for _ in range(rounds):
                normc.ops.rms_norm(x, weight, return_rstd=True)
                normc.ops.layer_norm(array)
                normc.ops.rms_norm(tracked, weight).backward(x)
                try:
                    normc.ops.rms_norm(x, out=weight)
                except normc.ArgumentError:
                    pass
            gc.collect()
            kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            return sys.getallocatedblocks(), kilobytes, sys.getrefcount(weight)

        before, after = measure_after(1000), measure_after(30_000)
        print(*(b - a for a, b in zip(before, after)))
    """
    blocks, kilobytes, references = map(int, run_python(script).split())
    assert blocks < 1000
    assert kilobytes < 900  # The least that malloc gives, 30,000 times, is more.
    assert references == 0


@pytest.mark.gpu
def test_calls_work_again_after_the_gpu_has_run_out_of_memory():
    row = torch.ones(1, 4096, device="cuda")
    with pytest.raises(torch.OutOfMemoryError):
        normc.ops.rms_norm(row.expand(2**26, 4096))
    torch.testing.assert_close(normc.ops.rms_norm(row, eps=3.0), row / 2)

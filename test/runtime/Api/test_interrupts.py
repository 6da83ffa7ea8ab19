"""Signals and other threads during a long compile."""

import signal
import subprocess
import time

import pytest
from harness import CHECK_IN_CHILD, run_python

from tools.bench.limits.sources import branches, norms

# `slow(n)` compiles for some 10 ms times n. Nothing here waits for the largest to end.
SLOW = """
    import os, signal, threading

    def slow(steps):
        body = "".join(f"    x = x * nl.rsqrt(nl.mean(x * x) + 1.{i}1)\\n" for i in range(steps))
        head = "import normc\\nimport normc.language as nl\\n@normc.rowwise\\ndef f(x):\\n"
        return normc.parse(f"{head}{body}    return x").f

    x = np.ones((2, 4096), np.float32)
    # A process in the background starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.mark.parametrize("target", ["cpu", "sim:sm_90"])
def test_ctrl_c_ends_a_compile_and_the_process_goes_on(target):
    script = """
        kernel = slow(3000)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            kernel(x)
        except KeyboardInterrupt:
            report()
        check()
    """
    assert run_python(CHECK_IN_CHILD, SLOW, script, NORMC_TARGET=target) == "0 0"


def test_an_interrupted_kernel_compiles_at_the_next_call():
    script = """
        kernel = slow(100)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.06)
        try:
            kernel(x)
        except KeyboardInterrupt:
            report()
        expected = 1.0
        for i in range(100):
            expected /= (expected**2 + float(f"1.{i}1")) ** 0.5
        np.testing.assert_allclose(kernel(x), expected, rtol=1e-4)
    """
    assert run_python(CHECK_IN_CHILD, SLOW, script) == "0 0"


def test_ctrl_c_ends_the_wait_for_another_threads_compile():
    script = """
        import time

        kernel = slow(3000)
        threading.Thread(target=kernel, args=(x,), daemon=True).start()
        time.sleep(0.2)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            kernel(x)
        except KeyboardInterrupt:
            report()
    """
    assert run_python(CHECK_IN_CHILD, SLOW, script) == "0 0"


def test_a_handler_that_does_not_raise_may_call_the_same_kernel():
    script = """
        kernel, results = slow(100), []
        signal.signal(signal.SIGALRM, lambda *_: results.append(kernel(x)))
        signal.setitimer(signal.ITIMER_REAL, 0.06)
        first = kernel(x)
        print(np.array_equal(first, *results))
    """
    assert run_python(CHECK_IN_CHILD, SLOW, script) == "True"


@pytest.mark.parametrize("steps", [20, 40, 60])
def test_another_thread_may_fork_while_the_main_one_compiles(steps):
    """The fork waits for the compile, and so meets the first launch."""
    script = """
        kernel, statuses = slow(steps), []

        def fork():
            if os.fork() == 0:
                signal.alarm(100)
                kernel(x)
                os._exit(0)
            statuses.append(os.wait()[1])

        (timer := threading.Timer(0.1, fork)).start()
        kernel(x)
        timer.join()
        print(statuses)
    """
    assert run_python(CHECK_IN_CHILD, SLOW, f"steps = {steps}", script) == "[0]"


@pytest.mark.parametrize(("source", "target"), [(branches(300), "cpu"), (norms(1500), "gfx942")])
def test_ctrl_c_ends_the_command_and_leaves_no_file(sh, source, target):
    (sh / "k.py").write_text(source.text)
    before = sh.snapshot()
    command = [sh.command, "compile", "k.py:f", *source.arguments, "--target", target]
    with subprocess.Popen(
        [*command, "-o", "k.normc"],
        cwd=sh.folder,
        env=sh.env,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    assert sh.snapshot() == before

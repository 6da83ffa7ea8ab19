"""Checks cases in a child process, so that a crash or a hang is a verdict like any other."""

import contextlib
import multiprocessing
import signal
import traceback
import warnings
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

import torch

from tools.differential.check import check
from tools.differential.targets import Target
from tools.differential.verdicts import AnyCase, Verdict

_CASES_A_PROCESS = 500
"""normc never frees the code that it has loaded."""

# A child starts with PyTorch imported, and with no GPU opened.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__])


def check_anything(case: AnyCase, target: Target) -> Verdict:
    """Shrinking makes programs that not even the reference can run."""
    try:
        return check(case, target)
    except Exception as error:
        return Verdict(case, type(error).__name__, traceback.format_exc())


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", ".*degrees of freedom")
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(check_anything(*connection.recv()))


class Worker:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._child: tuple[BaseProcess, Connection] | None = None
        self._served = 0

    def check(self, case: AnyCase, target: Target) -> Verdict:
        process, connection = self._child or self._start()
        connection.send((case, target))
        self._served += 1
        verdict, is_spent = Verdict(case, "hang", f"no answer in {self._timeout:g} s"), True
        try:
            if connection.poll(self._timeout):
                verdict = connection.recv()
                # After a fault, a GPU refuses all the work of that process.
                is_spent = "CUDA" in verdict.detail or verdict.fault.startswith("DeviceError")
        except (EOFError, ConnectionError):
            process.join()
            verdict = Verdict(case, "crash", f"the process ended with status {process.exitcode}")
        if is_spent or self._served == _CASES_A_PROCESS:
            self.close()
        return verdict

    def _start(self) -> tuple[BaseProcess, Connection]:
        ours, theirs = _CONTEXT.Pipe()
        process = _CONTEXT.Process(target=_serve, args=(theirs,), daemon=True)
        process.start()
        theirs.close()
        self._child, self._served = (process, ours), 0
        return process, ours

    def close(self) -> None:
        if self._child:
            process, connection = self._child
            process.kill()
            process.join()
            connection.close()
        self._child = None

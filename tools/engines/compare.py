"""Runs a launch under Triton's interpreter and under normc, and compares all of its memory."""

import os
from unittest import mock

import numpy as np

import normc

from .interpreter import Interpreter
from .memory import Memory
from .search import Launch
from .sources import Kernel
from .tolerance import find_fault


def compare(kernel: Kernel, launch: Launch, memory: Memory, target: str) -> tuple[str, str]:
    """Returns "agreed", "differed" or "refused", and the reason for the last two."""
    arguments = launch.make_arguments(memory)
    before = memory.used.copy()
    interpreter = Interpreter(memory)
    with interpreter.installed(kernel.trees):
        interpreter.launch(kernel.function, tuple(launch.grid), arguments)
    expected, results = memory.used.copy(), memory.list_results()
    memory.used[:] = before
    try:
        with mock.patch.dict(os.environ, NORMC_TARGET=target):
            normc.from_triton(kernel.function)[launch.grid](**arguments)
        actual = memory.used.copy()
    except normc.Error as error:
        line = next(iter(str(error).splitlines()))
        is_fault = "out-of-bounds" in line or "misaligned" in line
        return "differed" if is_fault else "refused", line.rpartition("/")[2]
    finally:
        memory.used[:] = before
    if fault := find_fault(actual, expected, results, interpreter.coarsest):
        return "differed", fault
    for _, places in results:
        actual[places] = expected[places]
    if not np.array_equal(actual, expected):
        return "differed", "it stores where Triton does not"
    return "agreed", ""

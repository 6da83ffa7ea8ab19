"""Host tensors that are sent to a GPU and back."""

import threading

import pytest
import torch
from harness import assert_right, random, reference_rms_norm

from normc import ops


@pytest.mark.gpu
def test_another_thread_may_write_between_the_rows_of_an_output(monkeypatch):
    monkeypatch.setenv("NORMC_TARGET", "hip" if torch.version.hip else "cuda")
    x, memory = random(256, 4096), torch.full((256, 4100), torch.nan)
    counter = memory.numpy()[0, -1:].view("int32")
    counter[:] = 0
    done, counted = threading.Event(), []

    def count():
        steps = 0
        while not done.wait(1e-5):
            counter[0] += 1
            steps += 1
        counted.append(steps)

    thread = threading.Thread(target=count)
    thread.start()
    try:
        for _ in range(20):
            ops.rms_norm(x, out=memory[:, :4096])
    finally:
        done.set()
        thread.join()
    assert counted[0] > 20
    assert counter[0] == counted[0]
    assert_right(memory[:, :4096], reference_rms_norm(x))

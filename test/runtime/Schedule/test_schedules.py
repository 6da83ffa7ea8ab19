"""Schedules that the caller pins."""

import dataclasses
import pickle

import pytest
import torch
from harness import check_rms_norm, operands, random
from user_kernels import new_rms_norm

import normc
from normc import Schedule


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"threads_per_row": 4, "rows_per_block": 32},
        {"threads_per_row": 32, "rows_per_block": 2},
        {"threads_per_row": 64, "rows_per_block": 1},
        {"threads_per_row": 128, "rows_per_block": 2},
        {"threads_per_row": 512},
        {"num_warps": 2},
        {"vector_width": 1},
        {"vector_width": 4},
    ],
    ids=lambda fields: ",".join(f"{name}={value}" for name, value in fields.items()),
)
def test_a_pinned_schedule_is_right(backend, fields):
    x, weight = operands(backend, 37, 1000, dtype=torch.bfloat16)
    check_rms_norm(new_rms_norm(), x, weight, schedule=Schedule(**fields))


def test_each_pinned_schedule_is_compiled_once(monkeypatch):
    monkeypatch.setenv("NORMC_TARGET", "sim:sm_90")
    kernel, x = new_rms_norm(), random(3, 1024)
    before = normc.stats().compiles
    for threads in [32, 64, 32, 64]:
        kernel(x, schedule=Schedule(threads_per_row=threads))
    assert normc.stats().compiles - before == 2


@pytest.mark.parametrize("num_warps", [None, 1, 32])
def test_any_hint_is_right(backend, num_warps):
    check_rms_norm(new_rms_norm(), *operands(backend, 5, 1000), num_warps=num_warps)


@pytest.mark.parametrize(
    "fields", [{"threads_per_row": 4096}, {"vector_width": 3}, {"num_warps": 64}], ids=str
)
def test_a_schedule_that_the_device_cannot_follow_is_an_error(monkeypatch, fields):
    monkeypatch.setenv("NORMC_TARGET", "sim:sm_90")
    with pytest.raises(normc.ArgumentError, match=next(iter(fields))):
        new_rms_norm()(random(3, 1024), schedule=Schedule(**fields))


@pytest.mark.parametrize("value", [0, -4, 2.0, "2", True])
def test_a_field_must_be_a_positive_integer(value):
    with pytest.raises(normc.ArgumentError, match="rows_per_block must be a positive integer"):
        Schedule(rows_per_block=value)


def test_a_schedule_is_an_immutable_value():
    schedule = Schedule(num_warps=4)
    assert {schedule, pickle.loads(pickle.dumps(schedule))} == {Schedule(num_warps=4)}
    with pytest.raises(dataclasses.FrozenInstanceError):
        schedule.num_warps = 8

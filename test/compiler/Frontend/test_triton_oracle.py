"""Promotion, division, casts and random numbers, against Triton on a GPU or in its interpreter."""

import os
import subprocess
import sys

import pytest
import torch

import normc

triton_oracle = pytest.importorskip("triton_oracle")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path, has_gpu = tmp_path_factory.mktemp("oracle") / "results.pt", torch.cuda.is_available()
    command = [sys.executable, triton_oracle.__file__, path, "cuda" if has_gpu else "cpu"]
    subprocess.run(
        command, env=os.environ | {"TRITON_INTERPRET": str(int(not has_gpu))}, check=True
    )
    return torch.load(path)


def test_results_and_dtypes_are_tritons(backend, expected):
    uniform = triton_oracle.run_uniform(normc.from_triton, backend.device)
    assert torch.equal(uniform, expected["uniform"])
    pairs = triton_oracle.pairs_for("cuda" if torch.cuda.is_available() else "cpu")
    actual = {p: triton_oracle.run_arithmetic(normc.from_triton, backend.device, *p) for p in pairs}
    wanted = {pair: expected[pair] for pair in pairs}
    # A GPU's float32 division and remainder are approximate, under both compilers.
    torch.testing.assert_close(actual, wanted, rtol=2**-21, atol=2**-17)


def test_random_integer_arithmetic_is_tritons(backend, expected, tmp_path):
    for seed in triton_oracle.SEEDS:
        actual = triton_oracle.run_integers(normc.from_triton, backend.device, seed, tmp_path)
        assert actual == expected[seed]

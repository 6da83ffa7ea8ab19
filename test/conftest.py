"""Fixtures that let one suite check the CPU, the simulator and a GPU."""

import dataclasses
import functools
import zlib
from pathlib import Path

import pytest
from cli_support import Shell


@dataclasses.dataclass(frozen=True)
class Backend:
    name: str
    """One of "cpu", "sim" and "cuda". As in PyTorch, the last is any vendor's GPU."""
    target: str
    """What `normc run --target` calls it."""
    device: str
    """The PyTorch device that tensors must be on."""
    lanes: int = 32
    """In a warp."""


# Tests take turns over the architectures of a wave size.
SIMULATED = {
    "sim": (32, ["sm_90"]),
    "wave64": (64, ["gfx90a", "gfx942", "gfx950"]),
    "wave32": (32, ["gfx1100", "gfx1201"]),
}


@functools.cache
def has_gpu():
    import torch

    return torch.cuda.is_available()


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU, and is skipped without one")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """An empty disk cache for each test, which its child processes inherit."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("NORMC_CACHE_DIR", str(folder))
    monkeypatch.setenv("NORMC_TUNING_FILE", str(folder.with_suffix(".json")))
    monkeypatch.delenv("NORMC_TARGET", raising=False)
    return folder


@pytest.fixture(scope="session")
def normc_cli():
    """The path of the command, which both a wheel and a build keep inside the package."""
    import normc

    path = Path(normc.__file__).parent / "bin" / "normc"
    assert path.is_file(), f"{path} has not been built"
    return path.resolve()


@pytest.fixture(params=["cpu", *SIMULATED, pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request, cache_dir, monkeypatch):
    """Runs a test once on each backend. Put its tensors on `backend.device`."""
    if request.param == "cpu":
        return Backend("cpu", "cpu", "cpu")
    if request.param == "cuda":
        import torch

        lanes = torch.cuda.get_device_properties(0).warp_size
        return Backend("cuda", "hip" if torch.version.hip else "cuda", "cuda", lanes)
    lanes, architectures = SIMULATED[request.param]
    target = "sim:" + architectures[zlib.crc32(request.node.name.encode()) % len(architectures)]
    monkeypatch.setenv("NORMC_TARGET", target)
    return Backend("sim", target, "cpu", lanes)


@pytest.fixture
def sh(normc_cli, tmp_path):
    return Shell(normc_cli, tmp_path)

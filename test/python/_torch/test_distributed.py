"""DTensor, DDP and FSDP2, in four processes over gloo. The cases are in *_cases.py."""

import json
from pathlib import Path

import pytest
import sharded_cases  # noqa: F401
import torch
from distributed_cases import CASES
from harness import run_python

pytestmark = pytest.mark.xdist_group("distributed")

# The ranks are forked after the imports, which would otherwise take most of the time. Here
# normc is imported after Dynamo, and in test_export.py before PyTorch.
SCRIPT = """
    import datetime, json, multiprocessing, os, traceback
    import torch._dynamo.backends.debugging, torch._inductor.compile_fx
    import torch.distributed as dist
    import sharded_cases
    from distributed_cases import CASES, RANKS, init_device_mesh

    def run(rank):
        store = dist.FileStore(os.environ["STORE"], RANKS)
        timeout = datetime.timedelta(seconds=120)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS, timeout=timeout)
        mesh = init_device_mesh("cpu", (RANKS,))
        # FSDP2 goes last, as an older PyTorch fails it on the CPU.
        for name, case in sorted(CASES.items(), key=lambda item: "fsdp" in item[0]):
            try:
                case(mesh)
                failure = None
            except BaseException:
                failure = traceback.format_exc()
            os.write(1, json.dumps([name, failure and failure[-3000:]]).encode() + b"\\n")
            if failure:  # The other ranks may be in any collective.
                return
        dist.barrier()

    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=run, args=(rank,)) for rank in range(RANKS)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    output = run_python(
        SCRIPT,
        STORE=folder / "store",
        NORMC_CACHE_DIR=folder / "cache",
        PYTHONPATH=Path(__file__).parent,
        GLOO_SOCKET_IFNAME="lo",
        CUDA_VISIBLE_DEVICES="",
        OMP_NUM_THREADS=1,
    )
    return [json.loads(line) for line in output.splitlines() if line.startswith('["')]


@pytest.mark.parametrize("case", CASES)
def test_on_every_rank(reports, case):
    if "fsdp" in case and not hasattr(torch.cpu.Stream, "record_event"):
        pytest.skip("this PyTorch's FSDP2 needs a GPU")
    outcomes = [failure for name, failure in reports if name == case]
    assert outcomes, "an earlier case has failed"
    assert outcomes == [None] * 4, next(filter(None, outcomes), "a rank has died")

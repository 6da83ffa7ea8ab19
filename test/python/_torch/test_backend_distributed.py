"""The backend for torch.compile under DDP and FSDP2, in two processes over gloo."""

import json

import torch
from harness import run_python

SCRIPT = """
    import copy, datetime, json, multiprocessing, os
    import torch, torch.distributed as dist
    from backend_support import Rewriting, scramble
    from tensor_support import assert_near, image
    from torch import nn
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution = nn.Conv2d(176, 176, 3, padding=1)
            self.norm = nn.GroupNorm(2, 176)

        def forward(self, x):
            return nn.functional.silu(self.norm(self.convolution(x)) + x)

    def replicate(model, backend):
        # Each block fills a bucket, so Dynamo hands the backend its graph in pieces.
        wrapped = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
        return backend.compile(wrapped, fullgraph=False)

    def shard(model, backend):
        mesh = init_device_mesh("cpu", (2,))
        for block in model:
            block.compile(backend=backend)
            fully_shard(block, mesh=mesh)
        return fully_shard(model, mesh=mesh)

    def run(rank):
        store, timeout = dist.FileStore(os.environ["STORE"], 2), datetime.timedelta(seconds=120)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timeout)
        for name in os.environ["WRAPPERS"].split():
            torch.manual_seed(0)
            torch.compiler.reset()
            model, backend = scramble(nn.Sequential(Block(), Block())), Rewriting()
            wide, x = copy.deepcopy(model).double(), image(4, 176, 3, 4)
            wrapped = {"replicate": replicate, "shard": shard}[name](model, backend)
            wrapped(x.chunk(2)[rank]).square().mean().backward()
            wide(x.double()).square().mean().backward()
            for ours, right in zip(model.parameters(), wide.parameters(), strict=True):
                gradient = ours.grad.full_tensor() if name == "shard" else ours.grad
                assert_near(gradient, right.grad)
            seen = [name, len(backend.modules) > 1, len(backend.taken), backend.reasons]
            os.write(1, json.dumps(seen).encode() + b"\\n")
        dist.barrier()

    ranks = [multiprocessing.get_context("fork").Process(target=run, args=(i,)) for i in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    raise SystemExit(any(rank.exitcode for rank in ranks))
"""


def test_gradients_are_averaged_over_the_ranks(tmp_path, request):
    # An older FSDP2 needs a GPU.
    wrappers = ["replicate", "shard"][: 1 + hasattr(torch.cpu.Stream, "record_event")]
    output = run_python(
        SCRIPT,
        STORE=tmp_path / "store",
        WRAPPERS=" ".join(wrappers),
        PYTHONPATH=request.config.rootpath / "test" / "common",
        GLOO_SOCKET_IFNAME="lo",
        CUDA_VISIBLE_DEVICES="",
        OMP_NUM_THREADS=1,
    )
    seen = [json.loads(line) for line in output.splitlines() if line.startswith('["')]
    assert [name for name, *_ in sorted(seen)] == sorted(wrappers * 2)
    for name, is_in_pieces, taken, reasons in seen:
        assert taken and not reasons
        assert is_in_pieces or name == "shard"

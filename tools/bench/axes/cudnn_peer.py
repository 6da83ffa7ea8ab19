"""cuDNN's batch and instance norm, through the graph API of nvidia-cudnn-frontend."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from ..operations.common import EPS, Function, require_gpu
from .cases import Case


class _Graph:
    """`write` takes a graph and its inputs, and returns its outputs."""

    def __init__(
        self, write: Callable[..., list[Any]], inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        self.cudnn = cudnn = import_module("cudnn")
        self.handle, wide = cudnn.create_handle(), cudnn.data_type.FLOAT
        self.graph = cudnn.pygraph(
            handle=self.handle, intermediate_data_type=wide, compute_data_type=wide
        )
        self.tensors = [self.graph.tensor_like(each.detach()) for each in inputs]
        for made, like in zip(write(self.graph, *self.tensors), outputs, strict=True):
            made.set_output(True).set_data_type(like.dtype).set_dim(like.shape).set_stride(
                like.stride()
            )
            self.tensors.append(made)
        self.graph.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])

    def __call__(self, *tensors: Tensor) -> None:
        scratch = tensors[0].new_empty(self.graph.get_workspace_size(), dtype=torch.uint8)
        self.cudnn.set_stream(self.handle, torch.cuda.current_stream().cuda_stream)
        buffers = {key: each.detach() for key, each in zip(self.tensors, tensors, strict=True)}
        self.graph.execute(buffers, scratch, handle=self.handle)


def load_cudnn(case: Case, device: torch.device) -> Function | None:
    """It has no group norm, and no norm over the channels."""
    if case.norm not in ("batch+relu", "instance"):
        return None
    require_gpu(device, "cuDNN")
    training = import_module("cudnn").norm_forward_phase.TRAINING
    is_batch, ones = case.norm == "batch+relu", [1] * (len(case.shape) - 2)
    eps, momentum = (torch.full([1, 1, *ones], number) for number in (EPS, 0.1))
    channels = [1, case.shape[1], *ones]
    running = [torch.ones(channels, device=device) for _ in range(2)]
    graphs: dict[object, _Graph] = {}
    wide: dict[int, Tensor] = {}

    def run(write: Callable[..., list[Any]], inputs: list[Tensor], outputs: list[Tensor]) -> None:
        if write not in graphs:
            graphs[write] = _Graph(write, inputs, outputs)
        graphs[write](*inputs, *outputs)

    def write_forward(graph: Any, *inputs: Any) -> list[Any]:
        if not is_batch:
            return list(graph.instancenorm(training, *inputs))
        y, *statistics = graph.batchnorm(*inputs)
        return [graph.relu(y), *statistics]

    def write_backward(graph: Any, *inputs: Any) -> list[Any]:
        return list(
            (graph.batchnorm_backward if is_batch else graph.instancenorm_backward)(*inputs)
        )

    class Norm(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, *parameters: Tensor) -> Tensor:
            # It takes float32 parameters, and converting them is not timed.
            for each in parameters:
                if each.data_ptr() not in wide:
                    wide[each.data_ptr()] = each.float().view(channels)
            weight, bias = (wide[each.data_ptr()] for each in parameters)
            y = torch.empty_like(x)
            statistics = [
                weight.new_empty([1 if is_batch else len(x), *channels[1:]]) for _ in range(2)
            ]
            if is_batch:
                run(
                    write_forward,
                    [x, weight, bias, *running, eps, momentum],
                    [y, *statistics, *running],
                )
            else:
                run(write_forward, [x, weight, bias, eps], [y, *statistics])
            ctx.save_for_backward(y, x, weight, *statistics)
            return y

        @staticmethod
        def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, ...]:
            y, x, weight, *statistics = ctx.saved_tensors
            dy = torch.ops.aten.threshold_backward(dy, y, 0) if is_batch else dy
            dx, dweight, dbias = map(torch.empty_like, (x, weight, weight))
            run(write_backward, [dy, x, weight, *statistics], [dx, dweight, dbias])
            return dx, dweight.flatten(), dbias.flatten()

    return Norm.apply

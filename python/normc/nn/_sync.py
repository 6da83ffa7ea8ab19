"""Batch norm over the samples of all ranks."""

import inspect
from typing import Any

import torch
import torch.distributed as dist

from normc._core import _interop, _library
from normc._core._errors import ArgumentError
from normc._torch import _collectives
from normc.nn._channels import _BatchNorm, _with_activation
from normc.ops._channels import check_batch_norm

_STOCK = torch.nn.modules.batchnorm._BatchNorm
_FORWARDS = _STOCK.forward, torch.nn.SyncBatchNorm.forward, _BatchNorm.forward


class SyncBatchNorm(_BatchNorm, torch.nn.SyncBatchNorm):
    """A `torch.nn.SyncBatchNorm` that runs on normc, on a GPU or on the CPU.

    It takes PyTorch's arguments, and `activation` and `residual` as `BatchNorm2d` does. The forward
    and the backward each make one collective call.
    """

    __init__ = _with_activation(torch.nn.SyncBatchNorm)

    def _normalise(
        self, x: torch.Tensor, statistics: tuple[Any, Any], momentum: float, residual: Any
    ) -> Any:
        group = self.process_group
        has_ranks = self.training and dist.is_initialized() and dist.get_world_size(group) > 1
        if not has_ranks or _interop.is_dtensor(x):  # A DTensor is the whole batch.
            return super()._normalise(x, statistics, momentum, residual)
        operands = *statistics, self.weight, self.bias
        check_batch_norm(x, *operands, self.activation, residual)
        (moments,) = _collectives.gather([_library.BATCH_MOMENTS(x)], [group or dist.group.WORLD])
        return _library.SYNC_BATCH_NORM(
            x, moments, *operands, float(momentum), float(self.eps), self.activation, residual
        )

    @classmethod
    def convert_sync_batchnorm(cls, module: torch.nn.Module, process_group: Any = None) -> Any:
        """Returns `module` with this class in place of each batch norm. Activations are kept."""
        for name, inner in module.named_modules():
            is_batch_norm = isinstance(inner, _STOCK)
            if is_batch_norm and inspect.unwrap(type(inner).forward) not in _FORWARDS:
                raise ArgumentError(
                    f"{name or 'the module'} is a {type(inner).__name__}, whose own forward would "
                    "be lost; use the converter of its library"
                )
        return cls._convert(module, process_group)

    @classmethod
    def _convert(cls, module: torch.nn.Module, process_group: Any) -> Any:
        if not isinstance(module, _STOCK):
            for name, child in module.named_children():
                module.add_module(name, cls._convert(child, process_group))
            return module
        names = "num_features", "eps", "momentum", "affine", "track_running_stats"
        converted = cls(
            *(getattr(module, name) for name in names),
            process_group,
            activation=module.activation if isinstance(module, _BatchNorm) else None,
        )
        for name in "weight", "bias", "running_mean", "running_var", "num_batches_tracked":
            setattr(converted, name, getattr(module, name))
        return converted.train(module.training)

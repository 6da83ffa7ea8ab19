"""Batch norm over the samples of all ranks."""

from typing import Any

import torch
import torch.distributed as dist

from normc._core import _library
from normc._torch import _collectives
from normc.nn._channels import _BatchNorm, _with_activation
from normc.ops._channels import check_batch_norm


class SyncBatchNorm(_BatchNorm, torch.nn.SyncBatchNorm):
    """`torch.nn.SyncBatchNorm`, on any device. It takes one collective each way."""

    __init__ = _with_activation(torch.nn.SyncBatchNorm)

    def _normalise(
        self, x: torch.Tensor, statistics: tuple[Any, Any], momentum: float, residual: Any
    ) -> Any:
        group = self.process_group
        if not (self.training and dist.is_initialized() and dist.get_world_size(group) > 1):
            return super()._normalise(x, statistics, momentum, residual)
        operands = *statistics, self.weight, self.bias
        check_batch_norm(x, *operands, self.activation, residual)
        (moments,) = _collectives.gather([_library.BATCH_MOMENTS(x)], [group or dist.group.WORLD])
        return _library.SYNC_BATCH_NORM(
            x, moments, *operands, float(momentum), float(self.eps), self.activation, residual
        )

    @classmethod
    def convert_sync_batchnorm(cls, module: torch.nn.Module, process_group: Any = None) -> Any:
        """Is PyTorch's, but gives modules of this class, and keeps their activations."""
        if not isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            for name, child in module.named_children():
                module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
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

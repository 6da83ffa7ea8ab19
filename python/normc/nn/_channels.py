"""PyTorch's group, instance and batch norm modules, which also take `activation=`."""

import functools
import inspect
from typing import Any

import torch
from torch.fx import Proxy

from normc import ops
from normc._core._errors import ArgumentError
from normc.nn._fx import record_call
from normc.ops._channels import check_activation


def _with_activation(stock: Any) -> Any:
    """Returns a constructor that shows PyTorch's parameters, which `skip_init` looks for."""

    def init(self: Any, *args: Any, activation: str | None = None, **kwargs: Any) -> None:
        check_activation(activation)
        super(_Activated, self).__init__(*args, **kwargs)
        self.activation = activation

    signature = inspect.signature(stock.__init__)
    parameters = [*signature.parameters.values(), inspect.signature(init).parameters["activation"]]
    vars(init)["__signature__"] = signature.replace(parameters=parameters)
    init.__name__ = "__init__"
    return init


def _read_statistics(norm: Any) -> tuple[Any, Any]:
    """A later call in training mode may overwrite them before this one's backward."""
    statistics = norm.running_mean, norm.running_var
    if norm.training or not torch.is_grad_enabled() or any(each is None for each in statistics):
        return statistics
    return statistics[0].clone(), statistics[1].clone()


class _Activated(torch.nn.Module):
    """Comes before PyTorch's class among the bases, and hands it every other argument."""

    activation: str | None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__ == __name__:
            cls.__init__ = _with_activation(cls.__bases__[-1])  # type: ignore[method-assign]

    def extra_repr(self) -> str:
        own = "" if self.activation is None else f", activation={self.activation!r}"
        return super().extra_repr() + own


def _keep_activation(parent: torch.nn.Module, name: str, new: torch.nn.Module | None) -> None:
    """Tools that freeze, fold or convert a norm put a plain norm or an identity in its place."""
    old = parent._modules.get(name)
    if not isinstance(old, _Activated) or old.activation is None or new is None:
        return
    is_plain_norm = hasattr(new, "eps") and not (new._modules or getattr(new, "activation", None))
    if is_plain_norm or isinstance(new, torch.nn.Identity):
        raise ArgumentError(
            f"a {type(new).__name__} in the place of '{name}' would drop its activation, "
            f"{old.activation}; give the activation a module of its own, and set the norm's "
            "`activation` to None first"
        )


torch.nn.modules.module.register_module_module_registration_hook(_keep_activation)


class GroupNorm(_Activated, torch.nn.GroupNorm):
    """A `torch.nn.GroupNorm` that runs on normc, and keeps the memory format of its input.

    It takes PyTorch's arguments, and the keyword `activation`: None, "relu", "silu", "gelu" or
    "gelu_tanh".
    """

    def forward(self, input: torch.Tensor) -> Any:
        if isinstance(input, Proxy):
            return record_call(self, input)
        return ops.group_norm(
            input, self.num_groups, self.weight, self.bias, self.eps, activation=self.activation
        )


class _InstanceNorm(_Activated, torch.nn.modules.instancenorm._InstanceNorm):
    def forward(self, input: torch.Tensor) -> Any:
        return record_call(self, input) if isinstance(input, Proxy) else super().forward(input)

    # PyTorch's `forward` checks the input, adds a missing batch dimension, and calls this.
    def _apply_instance_norm(self, input: torch.Tensor) -> Any:
        return ops.instance_norm(
            input,
            *_read_statistics(self),
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            float(self.momentum or 0),
            self.eps,
            activation=self.activation,
        )


class InstanceNorm1d(_InstanceNorm, torch.nn.InstanceNorm1d):
    """A `torch.nn.InstanceNorm1d` that runs on normc. It takes `activation` as `GroupNorm` does."""


class InstanceNorm2d(_InstanceNorm, torch.nn.InstanceNorm2d):
    """A `torch.nn.InstanceNorm2d` that runs on normc. It takes `activation` as `GroupNorm` does."""


class InstanceNorm3d(_InstanceNorm, torch.nn.InstanceNorm3d):
    """A `torch.nn.InstanceNorm3d` that runs on normc. It takes `activation` as `GroupNorm` does."""


class _BatchNorm(_Activated, torch.nn.modules.batchnorm._BatchNorm):
    @functools.cached_property
    def qconfig(self) -> Any:
        """PyTorch's conversions ask for this, and would then drop the activation in silence."""
        if self.activation is None:
            raise AttributeError("qconfig")
        raise ArgumentError(
            "PyTorch would drop this batch norm's activation; call convert_sync_batchnorm of "
            "normc.nn.SyncBatchNorm, or give the activation a module of its own"
        )

    def forward(self, input: torch.Tensor, residual: torch.Tensor | None = None) -> Any:
        """`residual` is added before the activation."""
        if isinstance(input, Proxy):
            return record_call(self, input, *([] if residual is None else [residual]))
        self._check_input_dim(input)  # type: ignore[no-untyped-call]
        momentum = float(self.momentum or 0)
        if self.training and self.track_running_stats and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if self.momentum is None:  # Every batch so far counts alike.
                momentum = 1 / float(self.num_batches_tracked)
        is_frozen = self.training and not self.track_running_stats
        statistics = (None, None) if is_frozen else _read_statistics(self)
        return self._normalise(input, statistics, momentum, residual)

    def _normalise(
        self, x: torch.Tensor, statistics: tuple[Any, Any], momentum: float, residual: Any
    ) -> Any:
        mean, variance = statistics
        return ops.batch_norm(
            x,
            mean,
            variance,
            self.weight,
            self.bias,
            self.training or (mean is None and variance is None),
            momentum,
            self.eps,
            activation=self.activation,
            residual=residual,
        )


class BatchNorm1d(_BatchNorm, torch.nn.BatchNorm1d):
    """A `torch.nn.BatchNorm1d` that runs on normc. It takes `activation` as `GroupNorm` does.

    Call it as `module(input, residual=None)`. `residual` is added before the activation.
    """


class BatchNorm2d(_BatchNorm, torch.nn.BatchNorm2d):
    """A `torch.nn.BatchNorm2d` that runs on normc. It takes `activation` as `GroupNorm` does.

    Call it as `module(input, residual=None)`. `residual` is added before the activation.
    """


class BatchNorm3d(_BatchNorm, torch.nn.BatchNorm3d):
    """A `torch.nn.BatchNorm3d` that runs on normc. It takes `activation` as `GroupNorm` does.

    Call it as `module(input, residual=None)`. `residual` is added before the activation.
    """

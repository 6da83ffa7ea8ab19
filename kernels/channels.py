import torch
import torch.nn.functional as F

import normc
import normc.language as nl


@normc.fuse
def _finish(y, x, activation):
    """Applies the activation, and gives the result the dtype and the memory format of x."""
    assert activation in (None, "relu", "silu", "gelu", "gelu_tanh"), "unknown activation"
    if activation == "relu":
        y = F.relu(y)
    elif activation == "silu":
        y = F.silu(y)
    elif activation is not None:
        y = F.gelu(y, approximate="none" if activation == "gelu" else "tanh")
    return torch.empty_like(x).copy_(y)


@normc.fuse
def group_norm(x, num_groups, weight=None, bias=None, eps=1e-5, activation=None):
    """Normalises each sample's groups of channels, over all their positions."""
    return _finish(F.group_norm(x, num_groups, weight, bias, eps), x, activation)


@normc.fuse
def instance_norm(
    x,
    running_mean=None,
    running_var=None,
    weight=None,
    bias=None,
    use_input_stats=True,
    momentum=0.1,
    eps=1e-5,
    activation=None,
):
    """Normalises each sample's channels, over all their positions."""
    y = F.instance_norm(x, running_mean, running_var, weight, bias, use_input_stats, momentum, eps)
    return _finish(y, x, activation)


@normc.fuse
def batch_norm(
    x,
    running_mean=None,
    running_var=None,
    weight=None,
    bias=None,
    training=False,
    momentum=0.1,
    eps: nl.nonnegative = 1e-5,
    activation=None,
    residual=None,
):
    """Normalises each channel over the batch, and adds the residual before the activation."""
    y = F.batch_norm(x, running_mean, running_var, weight, bias, training, momentum, eps)
    return _finish(y if residual is None else y + residual, x, activation)


@normc.fuse
def _widen(x):
    return x if x.dtype == torch.float64 else x.float()


@normc.fuse
def _along(parameter, x, dim):
    """Puts the dimensions of a weight or a bias where x has those that `dim` names."""
    dims = (dim,) if isinstance(dim, int) else dim
    assert parameter.dim() == len(dims), "a weight or a bias needs a dimension for each in dim"
    padded = _widen(parameter).reshape(*parameter.shape, *(1,) * (x.dim() - len(dims)))
    return padded.movedim(tuple(range(len(dims))), dims)


@normc.fuse
def rms_norm_over(
    x,
    weight=None,
    eps: nl.nonnegative = 1e-6,
    dim=-1,
    activation=None,
    zero_centered=False,
    round_before_weight=False,
    return_rstd=False,
):
    """Is rms_norm over any dimensions, with an activation."""
    rstd = torch.rsqrt(_widen(x).square().mean(dim, keepdim=True) + eps)
    y = x * rstd
    if weight is not None:
        scale = _along(weight, x, dim)
        y = (y.to(x.dtype) if round_before_weight else y) * (1 + scale if zero_centered else scale)
    y = _finish(y, x, activation)
    return (y, rstd) if return_rstd else y


@normc.fuse
def layer_norm_over(
    x,
    weight=None,
    bias=None,
    eps: nl.nonnegative = 1e-5,
    dim=-1,
    activation=None,
    zero_centered=False,
):
    """Is layer_norm over any dimensions, with an activation."""
    variance, mean = torch.var_mean(_widen(x), dim, correction=0, keepdim=True)
    y = (x - mean) * torch.rsqrt(variance + eps)
    if weight is not None:
        scale = _along(weight, x, dim)
        y = y * (1 + scale if zero_centered else scale)
    return _finish(y if bias is None else y + _along(bias, x, dim), x, activation)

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
def batch_moments(x):
    """Returns each channel's mean, then each one's variance, then the count of each."""
    count = torch.full((1,), x.numel() // x.shape[1], dtype=_widen(x).dtype, device=x.device)
    variance, mean = torch.var_mean(_widen(x), (0, *range(2, x.dim())), correction=0)
    return torch.cat((mean, variance, count))


@normc.fuse
def sync_batch_norm(
    x,
    moments,
    running_mean=None,
    running_var=None,
    weight=None,
    bias=None,
    momentum=0.1,
    eps: nl.nonnegative = 1e-5,
    activation=None,
    residual=None,
):
    """Is batch_norm in training, given a row of batch_moments for each part of the batch."""
    means, variances, counts = moments.split((x.shape[1], x.shape[1], 1), 1)
    means, variances = torch.where(counts > 0, means, 0), torch.where(counts > 0, variances, 0)
    total = counts.detach().sum()
    shares = counts.detach() / total.clamp_min(1)
    guess = (shares * means).sum(0)
    mean = guess + (shares * (means - guess)).sum(0)
    variance = (shares * (variances + (means - mean).square())).sum(0)
    if running_mean is not None:
        with torch.no_grad():
            running_mean.lerp_(torch.where(total > 0, mean, running_mean), momentum)
            unbiased = variance * total / (total - 1)
            running_var.lerp_(torch.where(total > 1, unbiased, running_var), momentum)
    y = (x - _along(mean, x, 1)) * _along(torch.rsqrt(variance + eps), x, 1)
    y = y if weight is None else y * _along(weight, x, 1)
    y = y if bias is None else y + _along(bias, x, 1)
    return _finish(y if residual is None else y + residual, x, activation)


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

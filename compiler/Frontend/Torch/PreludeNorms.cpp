// PyTorch's reductions and norms, in the language.

#include "compiler/Frontend/Torch/Prelude.h"

namespace normc::frontend::prelude {

const llvm::StringLiteral reductions = R"py(
@fuse
def sum(input, dim=None, keepdim=False, dtype=None):
    total = torch._sum(_cast(input, dtype), dim, keepdim)
    return total if dtype is None else torch._relabel(total, dtype)

@fuse
def mean(input, dim=None, keepdim=False, dtype=None):
    return torch._mean(_cast(input, dtype), dim, keepdim)

# The first of several extremes is taken, and gets all the gradient.
@fuse
def _pick(input, extreme, dim, keepdim):
    dim, count = torch._dim(dim, input.ndim), input.size(dim)
    place = arange(count).reshape(count, *(1,) * (input.ndim - 1 - dim))
    index = where((input == extreme) | (input != input), place, count).amin(dim, True)
    value = where(place == index, input, 0).sum(dim, keepdim)
    return torch._relabel(value, input.dtype), index.reshape(value.shape)

@fuse
def max(input, dim=None, keepdim=False):
    if isinstance(dim, torch.Tensor):
        return torch.maximum(input, dim)
    return input.amax() if dim is None else _pick(input, input.amax(dim, True), dim, keepdim)

@fuse
def min(input, dim=None, keepdim=False):
    if isinstance(dim, torch.Tensor):
        return torch.minimum(input, dim)
    return input.amin() if dim is None else _pick(input, input.amin(dim, True), dim, keepdim)

@fuse
def var_mean(input, dim=None, unbiased=None, keepdim=False, correction=None):
    if dim is True or dim is False:
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None or unbiased else 0
    squares = (input - input.mean(dim, True)).square().sum(dim, keepdim)
    freedom = torch._count(input, dim) - correction
    return squares / (python_max(freedom, 0) if correction else freedom), input.mean(dim, keepdim)

@fuse
def var(input, dim=None, unbiased=None, keepdim=False, correction=None):
    return var_mean(input, dim, unbiased, keepdim, correction)[0]

# At zero, PyTorch's norms have the gradient zero.
@fuse
def _root(total, exponent):
    return where(total == 0, 0, where(total == 0, 1, total) ** exponent)

@fuse
def std_mean(input, dim=None, unbiased=None, keepdim=False, correction=None):
    variance, average = var_mean(input, dim, unbiased, keepdim, correction)
    return _root(variance, 0.5), average

@fuse
def std(input, dim=None, unbiased=None, keepdim=False, correction=None):
    return std_mean(input, dim, unbiased, keepdim, correction)[0]

@fuse
def vector_norm(x, ord=2, dim=None, keepdim=False, dtype=None):
    x = _cast(x, dtype)
    torch._require(x.is_floating_point(), "a norm needs floats, but this is ", x)
    if ord == 2:
        return _root((x * x).sum(dim, keepdim), 0.5)
    if ord == 1:
        return x.abs().sum(dim, keepdim)
    if ord == 0:
        return torch._relabel(x != 0, x.dtype).sum(dim, keepdim)
    if abs(ord) == torch.inf:
        return x.abs().amax(dim, keepdim) if ord > 0 else x.abs().amin(dim, keepdim)
    powers = _root(x.abs(), ord) if ord > 0 else x.abs() ** ord
    return _root(powers.sum(dim, keepdim), 1 / ord)

@fuse
def norm(input, p=2, dim=None, keepdim=False, dtype=None):
    return vector_norm(input, 2 if p is None or p == "fro" else p, dim, keepdim, dtype)

@fuse
def linalg_norm(A, ord=None, dim=None, keepdim=False, dtype=None):
    torch._require(ord is None or isinstance(dim, int) or (dim is None and A.ndim == 1),
                   "the norms of matrices are not supported; use torch.linalg.vector_norm")
    return norm(A, ord, dim, keepdim, dtype)

@fuse
def _shift(input, dim):
    if torch._count(input, dim) == 0:
        return input
    return input - torch._constant(input.amax(dim, True))

@fuse
def softmax(input, dim, dtype=None):
    powers = _shift(_cast(input, dtype), dim).exp()
    return (powers / powers.sum(dim, True)).contiguous()

@fuse
def log_softmax(input, dim, dtype=None):
    shifted = _shift(_cast(input, dtype), dim)
    return (shifted - shifted.exp().sum(dim, True).log()).contiguous()

@fuse
def logsumexp(input, dim, keepdim=False):
    input = input if input.is_floating_point() else input.float()
    logarithm = _shift(input, dim).exp().sum(dim, keepdim).log()
    if torch._count(input, dim) == 0:
        return logarithm
    largest = torch._constant(input.amax(dim, keepdim))
    return where(largest.isinf(), largest, largest + logarithm)
)py";

const llvm::StringLiteral norms = R"py(
@fuse
def normalize(input, p=2.0, dim=1, eps=1e-12):
    return input / input.norm(p, dim, True).clamp_min(eps)

@fuse
def _scale(normed, weight, bias, shape):
    for each in (weight, bias):
        torch._require(each is None or each.numel() == python_prod(shape), "expected a weight or "
                       "a bias of ", python_prod(shape), " elements, but this is ", each)
    result = normed if weight is None else normed * weight.reshape(shape)
    return torch._relabel(result if bias is None else result + bias.reshape(shape), normed.dtype)

@fuse
def _last_dims(input, normalized_shape, weight, bias):
    shape = (normalized_shape,) if isinstance(normalized_shape, int) else normalized_shape
    torch._require(shape and input.shape[-len(shape):] == shape, "normalized_shape is ", shape,
                   ", but the input has the shape ", input.shape)
    for each in (weight, bias):
        torch._require(each is None or each.shape == shape, "normalized_shape is ", shape,
                       ", but a weight or a bias is ", each)
    return range(-len(shape), 0), shape

@fuse
def _standardise(input, dims, eps):
    variance, average = var_mean(input, dims, False, True)
    return (input - average) * (variance + eps).rsqrt(), variance, average

@fuse
def layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-5):
    dims, shape = _last_dims(input, normalized_shape, weight, bias)
    return _scale(_standardise(input, dims, eps)[0], weight, bias, shape).contiguous()

@fuse
def rms_norm(input, normalized_shape, weight=None, eps=None):
    dims, shape = _last_dims(input, normalized_shape, weight, None)
    if eps is None:
        eps = torch.finfo(torch.float64 if input.dtype == torch.float64 else torch.float32).eps
    normed = input * (input.square().mean(dims, True) + eps).rsqrt()
    return torch._format_as(_scale(normed, weight, None, shape), input)

@fuse
def _per_channel(input):
    torch._require(input.ndim >= 2, "expected at least 2 dimensions, but this is ", input)
    return (input.shape[1],) + (1,) * (input.ndim - 2)

@fuse
def group_norm(input, num_groups, weight=None, bias=None, eps=1e-5):
    shape = _per_channel(input)
    torch._require(num_groups > 0 and shape[0] % num_groups == 0, "the input's ", shape[0],
                   " channels cannot be split into ", num_groups, " groups")
    torch._require(input.numel() != num_groups, "expected more than 1 value for each group, but "
                   "the input has the shape ", input.shape)
    groups = input.unflatten(1, (num_groups, -1))
    normed = _standardise(groups, range(2, groups.ndim), eps)[0].flatten(1, 2)
    return torch._format_as(_scale(normed, weight, bias, shape), input)

@fuse
def _norm_channels(input, dims, running_mean, running_var, weight, bias, own, momentum, eps):
    shape = _per_channel(input)
    for each in (running_mean, running_var):
        torch._require(each is None or each.numel() == shape[0], "expected running statistics of ",
                       shape[0], " elements, but this is ", each)
        torch._require(each is not None or own, "running_mean and running_var must be given "
                       "unless the input's own statistics are used")
    torch._require((running_mean is None) == (running_var is None), "give both running_mean and "
                   "running_var, or neither")
    if not own:
        average = torch._constant(running_mean).reshape(shape)
        variance = torch._constant(running_var).reshape(shape)
        normed = torch._relabel((input - average) * (variance + eps).rsqrt(), input.dtype)
        return _scale(normed, weight, bias, shape)
    count = torch._count(input, dims) if dims else 1
    torch._require(count != 1, "expected more than 1 value for each channel when training, but "
                   "the input has the shape ", input.shape)
    normed, variance, average = _standardise(input, dims, eps)
    if running_mean is not None and input.numel():
        with torch.no_grad():
            running_mean.lerp_(average.mean(0).reshape_as(running_mean), momentum)
            unbiased = variance.mean(0).reshape_as(running_var) * (count / (count - 1))
            running_var.lerp_(unbiased, momentum)
    return _scale(normed, weight, bias, shape)

@fuse
def batch_norm(input, running_mean, running_var, weight=None, bias=None, training=False,
               momentum=0.1, eps=1e-5):
    if input.shape == (0,):
        return input.clone()
    result = _norm_channels(input, (0, *range(2, input.ndim)), running_mean, running_var, weight,
                            bias, training, momentum, eps)
    return torch._format_as(result, input)

@fuse
def instance_norm(input, running_mean=None, running_var=None, weight=None, bias=None,
                  use_input_stats=True, momentum=0.1, eps=1e-5):
    return _norm_channels(input, range(2, input.ndim), running_mean, running_var, weight, bias,
                          use_input_stats, momentum, eps).contiguous()
)py";

} // namespace normc::frontend::prelude

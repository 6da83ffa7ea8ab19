// PyTorch's functions that can be written with its others. Arithmetic on a
// 16-bit tensor is not rounded, so none of them needs a cast to be accurate.

#include "compiler/Frontend/Torch/Tensors.h"

namespace normc::frontend {

static constexpr llvm::StringLiteral python = R"py(
import torch
from normc import fuse

@fuse
def python_min(a, b):
    return b if b < a else a

@fuse
def python_max(a, b):
    return b if b > a else a

@fuse
def python_abs(x):
    return x.abs() if isinstance(x, torch.Tensor) else -x if x < 0 else x

@fuse
def python_sqrt(x):
    return float(x) ** 0.5

@fuse
def python_prod(items):
    product = 1
    for item in items:
        product = product * item
    return product

@fuse
def python_sum(items, start=0):
    for item in items:
        start = start + item
    return start

@fuse
def python_pow(x, y):
    return float(x) ** y

@fuse
def python_zip(first, second):
    pairs = ()
    for i in range(python_min(len(first), len(second))):
        pairs += ((first[i], second[i]),)
    return pairs

@fuse
def python_enumerate(items):
    return python_zip(range(len(items)), items)

@fuse
def python_reversed(items):
    turned = ()
    for item in items:
        turned = (item,) + turned
    return turned
)py";

static constexpr llvm::StringLiteral pointwise = R"py(
@fuse
def where(condition, input, other):
    return torch._where(condition, input, other)

@fuse
def method_where(self, condition, other):
    return torch._where(condition, self, other)

@fuse
def masked_fill(input, mask, value):
    return torch._where(mask, torch._convert(value, input.dtype), input).contiguous()

@fuse
def add(input, other, alpha=None):
    return input + (other if alpha is None else other * alpha)

@fuse
def sub(input, other, alpha=None):
    return input - (other if alpha is None else other * alpha)

@fuse
def mul(input, other):
    return input * other

@fuse
def div(input, other):
    return input / other

@fuse
def neg(input):
    return -input

@fuse
def square(input):
    return input * input

@fuse
def reciprocal(input):
    return 1 / input

@fuse
def addcmul(input, tensor1, tensor2, value=None):
    return add(input, tensor1 * tensor2, value)

@fuse
def lerp(input, end, weight):
    step = end - input
    if isinstance(weight, torch.Tensor):
        return where(weight < 0.5, input + step * weight, end - step * (1 - weight))
    return input + step * weight if weight < 0.5 else end - step * (1 - weight)

@fuse
def addcdiv(input, tensor1, tensor2, value=None):
    return add(input, tensor1 / tensor2, value)

subtract = sub
multiply = mul
divide = div
true_divide = div

@fuse
def lt(input, other):
    return input < other

@fuse
def le(input, other):
    return input <= other

@fuse
def gt(input, other):
    return input > other

@fuse
def ge(input, other):
    return input >= other

@fuse
def eq(input, other):
    return input == other

@fuse
def ne(input, other):
    return input != other

@fuse
def nan_to_num(input, nan=0.0, posinf=None, neginf=None):
    limits = torch.finfo(input.dtype)
    finite = where(input == torch.inf, limits.max if posinf is None else posinf, input)
    finite = where(input == -torch.inf, limits.min if neginf is None else neginf, finite)
    return where(input != input, nan, finite)

@fuse
def sign(input):
    return (input > 0).to(input.dtype) - (input < 0).to(input.dtype)

@fuse
def isnan(input):
    return input != input

@fuse
def isinf(input):
    return input.abs() == torch.inf

@fuse
def isfinite(input):
    return input.abs() < torch.inf

@fuse
def clamp_min(input, min):
    return where((input >= min) | (input != input), input, min)

@fuse
def clamp_max(input, max):
    return where((input <= max) | (input != input), input, max)

@fuse
def clamp(input, min=None, max=None):
    torch._require(min is not None or max is not None, "clamp() needs min or max")
    raised = input if min is None else clamp_min(input, min)
    return raised if max is None else clamp_max(raised, max)

clip = clamp

@fuse
def _written(input, result, inplace):
    return input.copy_(result) if inplace else result

@fuse
def relu(input, inplace=False):
    return _written(input, where(input <= 0, 0, input), inplace)

@fuse
def leaky_relu(input, negative_slope=0.01, inplace=False):
    return _written(input, where(input > 0, input, input * negative_slope), inplace)

@fuse
def silu(input, inplace=False):
    return _written(input, input * input.sigmoid(), inplace)

@fuse
def gelu(input, approximate="none"):
    if approximate == "tanh":
        return input * (input * (1.5957691216057308 + 0.07135481627260025 * input * input)).sigmoid()
    torch._require(approximate == "none", "approximate must be 'none' or 'tanh'")
    return input * (0.5 + 0.5 * (input * 0.7071067811865476).erf())

@fuse
def softplus(input, beta=1.0, threshold=20.0):
    scaled = input * beta
    is_linear = scaled > threshold
    return where(is_linear, input, where(is_linear, 0, scaled).exp().log1p() / beta)

@fuse
def mish(input, inplace=False):
    return _written(input, input * softplus(input, 1, 40).tanh(), inplace)

@fuse
def relu6(input, inplace=False):
    return _written(input, where(input >= 6, 6, relu(input)), inplace)

@fuse
def hardswish(input, inplace=False):
    return _written(input, input * relu6(input + 3) / 6, inplace)

@fuse
def elu(input, alpha=1.0, inplace=False):
    return _written(input, where(input > 0, input, input.clamp_max(0).expm1() * alpha), inplace)

@fuse
def dropout(input, p=0.5, training=True, inplace=False):
    torch._require(not training or p == 0, "dropout needs random numbers; draw a mask outside the "
                   "function, and pass it in")
    return input

@fuse
def sqrt_(self):
    return torch._assign(self, self.sqrt())

@fuse
def rsqrt_(self):
    return torch._assign(self, self.rsqrt())

@fuse
def pow_(self, exponent):
    return torch._assign(self, self ** exponent)

@fuse
def clamp_(self, min=None, max=None):
    return torch._assign(self, clamp(self, min, max))

@fuse
def add_(self, other, alpha=None):
    return torch._assign(self, add(self, other, alpha))

@fuse
def sub_(self, other, alpha=None):
    return torch._assign(self, sub(self, other, alpha))

@fuse
def mul_(self, other):
    return torch._assign(self, self * other)

@fuse
def div_(self, other):
    return torch._assign(self, self / other)

@fuse
def lerp_(self, end, weight):
    return torch._assign(self, lerp(self, end, weight))
)py";

static constexpr llvm::StringLiteral types = R"py(
@fuse
def to(self, first=None, second=None, dtype=None, device=None, non_blocking=False,
       memory_format=None):
    for given in (first, second, dtype):
        if isinstance(given, torch.Tensor):
            self = torch._convert(self, given.dtype)
        elif given is not None and not torch._is_device(given):
            self = torch._convert(self, given)
    return self if memory_format is None else self.contiguous(memory_format)

@fuse
def type(self, dtype):
    return torch._convert(self, dtype)

@fuse
def type_as(self, other):
    return torch._convert(self, other.dtype)

@fuse
def _cast(input, dtype):
    return input if dtype is None else torch._convert(input, dtype)

@fuse
def is_floating_point(input):
    return input.dtype.is_floating_point

@fuse
def is_tensor(obj):
    return isinstance(obj, torch.Tensor)

@fuse
def is_scripting():
    return False

is_tracing = is_scripting

@fuse
def clone(input, memory_format=torch.preserve_format):
    return torch._copy(input, memory_format)

@fuse
def tensor(data, dtype=None, device=None):
    if dtype is None and (data is True or data is False):
        dtype = torch.bool
    elif dtype is None:
        dtype = torch.float32 if isinstance(data, float) else torch.int64
    return torch._convert(data, dtype)

@fuse
def full(size, fill_value, dtype=None, device=None):
    return tensor(fill_value, dtype).expand(size).contiguous()

@fuse
def zeros(size, dtype=None, device=None):
    return full(size, 0.0, dtype)

@fuse
def new_zeros(self, size, dtype=None, device=None):
    return zeros(size, self.dtype if dtype is None else dtype)

@fuse
def ones(size, dtype=None, device=None):
    return full(size, 1.0, dtype)

@fuse
def new_ones(self, size, dtype=None, device=None):
    return ones(size, self.dtype if dtype is None else dtype)

@fuse
def full_like(input, fill_value, dtype=None, device=None):
    filled = tensor(fill_value, input.dtype if dtype is None else dtype)
    return where(input == input, filled, filled)

@fuse
def zeros_like(input, dtype=None, device=None):
    return full_like(input, 0, dtype)

empty_like = zeros_like

@fuse
def ones_like(input, dtype=None, device=None):
    return full_like(input, 1, dtype)

@fuse
def arange(start, end=None, step=1, dtype=None, device=None):
    if end is None:
        start, end = 0, start
    return _cast(torch._count_up_to(-((start - end) // step)) * step + start, dtype)
)py";

static constexpr llvm::StringLiteral axes = R"py(
@fuse
def dim(self):
    return self.ndim

@fuse
def size(self, dim=None):
    return self.shape if dim is None else self.shape[torch._dim(dim, self.ndim)]

@fuse
def numel(input):
    return torch._count(input)

@fuse
def view_as(self, other):
    return self.reshape(other.shape)

@fuse
def reshape_as(self, other):
    return self.reshape(other.shape)

@fuse
def expand_as(self, other):
    return self.expand(other.shape)

@fuse
def flatten(input, start_dim=0, end_dim=-1):
    shape = input.shape
    start, end = torch._dim(start_dim, input.ndim), torch._dim(end_dim, input.ndim) + 1
    torch._require(start < end, "flatten() needs start_dim to come before end_dim")
    return input.reshape(*shape[:start], python_prod(shape[start:end]), *shape[end:])

@fuse
def unflatten(input, dim, sizes):
    dim = torch._dim(dim, input.ndim)
    filled = ()
    for extent in sizes:
        filled += (input.shape[dim] // -python_prod(sizes) if extent == -1 else extent,)
    torch._require(python_prod(filled) == input.shape[dim], "a dimension of ", input.shape[dim],
                   " cannot be unflattened to ", sizes)
    return input.reshape(*input.shape[:dim], *filled, *input.shape[dim + 1:])

@fuse
def unsqueeze(input, dim):
    dim = torch._dim(dim, input.ndim + 1)
    return input.reshape(*input.shape[:dim], 1, *input.shape[dim:])

@fuse
def _list_dims(dims, rank):
    listed = ()
    for each in (dims,) if isinstance(dims, int) else dims:
        listed += (torch._dim(each, rank),)
    return listed

@fuse
def squeeze(input, dim=None):
    dims = range(input.ndim) if dim is None else _list_dims(dim, input.ndim)
    kept = ()
    for each in range(input.ndim):
        if each not in dims or input.shape[each] != 1:
            kept += (input.shape[each],)
    return input.reshape(kept)

@fuse
def transpose(input, dim0, dim1):
    first, second = _list_dims((dim0, dim1), input.ndim)
    order = ()
    for each in range(input.ndim):
        order += (second if each == first else first if each == second else each,)
    return input.permute(order)

swapaxes = transpose

@fuse
def t(input):
    return input.T

@fuse
def movedim(input, source, destination):
    moved, places = _list_dims(source, input.ndim), _list_dims(destination, input.ndim)
    torch._require(len(moved) == len(places), "movedim() needs a destination for each source")
    others = order = ()
    for each in range(input.ndim):
        others += () if each in moved else (each,)
    for place in range(input.ndim):
        for i in range(len(places)):
            order += (moved[i],) if places[i] == place else ()
        if place not in places:
            order, others = order + others[:1], others[1:]
    return input.permute(order)

moveaxis = movedim

@fuse
def narrow(input, dim, start, length):
    start = start + input.size(dim) if start < 0 else start
    torch._require(0 <= start <= start + length <= input.size(dim), "narrow() is out of range")
    return torch._take(input, dim, start, start + length)

@fuse
def select(input, dim, index):
    return torch._take(input, dim, index)

@fuse
def index_select(input, dim, index):
    return torch._take(input, dim, index.reshape(-1))

@fuse
def split(input, split_size_or_sections, dim=0):
    extent, lengths = input.size(dim), split_size_or_sections
    if isinstance(lengths, int):
        torch._require(lengths > 0 or extent == 0, "split() needs a positive size")
        full_parts = (extent - 1) // lengths if extent else 0
        lengths = (lengths,) * full_parts + (extent - full_parts * lengths,)
    start, parts = 0, ()
    for length in lengths:
        parts += (narrow(input, dim, start, length),)
        start = start + length
    torch._require(start == extent, "the sizes ", lengths, " do not add up to ", extent)
    return parts

@fuse
def chunk(input, chunks, dim=0):
    torch._require(chunks > 0, "chunk() needs a positive number of chunks")
    extent = input.size(dim)
    return split(input, (extent + chunks - 1) // chunks if extent else (0,) * chunks, dim)

@fuse
def unbind(input, dim=0):
    parts = ()
    for index in range(input.size(dim)):
        parts += (select(input, dim, index),)
    return parts

@fuse
def cat(tensors, dim=0):
    torch._require(isinstance(tensors, tuple) and tensors, "cat() needs a list of tensors")
    shape = tensors[0].shape
    torch._require(shape, "a tensor with no dimension cannot be concatenated; use stack()")
    dim = torch._dim(dim, len(shape))
    for each in tensors:
        torch._require(each.ndim == len(shape) and each.shape[:dim] == shape[:dim]
                       and each.shape[dim + 1:] == shape[dim + 1:],
                       "the shapes ", shape, " and ", each.shape, " cannot be concatenated")
    *padded, place = torch._pad_all(tensors, dim)
    start, whole = 0, padded[0]
    for i in range(1, len(tensors)):
        start = start + tensors[i - 1].shape[dim]
        whole = where(place < start, whole, padded[i])
    return torch._format_as(whole, tensors)

concat = cat

@fuse
def stack(tensors, dim=0):
    parts = ()
    for each in tensors:
        parts += (each.unsqueeze(dim),)
    whole = cat(parts, dim)
    dim = torch._dim(dim, whole.ndim)
    if dim == whole.ndim - 1:
        return whole.contiguous()
    return torch._format_as(whole.flatten(dim, dim + 1), tensors).reshape(whole.shape)

@fuse
def repeat_interleave(input, repeats, dim=None, output_size=None):
    torch._require(isinstance(repeats, int), "repeats must be an integer")
    if dim is None:
        input, dim = input.flatten(), 0
    after = torch._dim(dim, input.ndim) + 1
    shape = input.shape[:after] + (repeats,) + input.shape[after:]
    return input.unsqueeze(after).expand(shape).contiguous().flatten(after - 1, after)
)py";

static constexpr llvm::StringLiteral reductions = R"py(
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

static constexpr llvm::StringLiteral norms = R"py(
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

static constexpr llvm::StringLiteral fileName = "<torch>";

const std::shared_ptr<const Module> &getTorchPrelude() {
  static const auto &prelude =
      *new std::shared_ptr<const Module>(llvm::cantFail(Module::parse(
          fileName.str(),
          (python + pointwise + types + axes + reductions + norms).str())));
  return prelude;
}

bool isInTorchPrelude(SourceLoc loc) { return loc.file->getName() == fileName; }

} // namespace normc::frontend

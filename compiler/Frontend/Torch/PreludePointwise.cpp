// PyTorch's pointwise functions, casts and new tensors, in the language.

#include "compiler/Frontend/Torch/Prelude.h"

namespace normc::frontend::prelude {

const llvm::StringLiteral pointwise = R"py(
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
    power = input.clamp_max(20).exp()
    rise = power * (power + 2)
    return _written(input, input * (rise / (rise + 2)), inplace)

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

const llvm::StringLiteral types = R"py(
@fuse
def to(self, *args=None, dtype=None, device=None, non_blocking=False, copy=False,
       memory_format=None):
    result, flags = self, ()
    for given in (args if isinstance(args, tuple) else (args,)) + (dtype,):
        if isinstance(given, torch.Tensor):
            result = torch._convert(result, given.dtype)
        elif given is not None and not torch._is_device(given):
            if given is True or given is False:
                flags += (given,)
            else:
                result = torch._convert(result, given)
    if copy or (len(flags) > 1 and flags[1]):
        return clone(result, torch.preserve_format if memory_format is None else memory_format)
    if memory_format is None:
        return result
    if result.dtype == self.dtype:
        return torch._to_format(result, memory_format)
    return result.contiguous(memory_format)

@fuse
def _unpack_float4(input):
    torch._require(input.ndim > 0, "float4_e2m1fn_x2 needs a dimension to be unpacked along")
    codes = input.view(torch.uint8).int().unsqueeze(-1) >> 4 * torch._count_up_to(2).int()
    exponent, fraction = (codes >> 1) & 3, codes & 1
    size = torch.where(exponent == 0, 2 * fraction, (2 + fraction) << exponent) * 0.25
    return torch.where(codes & 8 == 0, size, -size).flatten(-2)

@fuse
def _convert(input, dtype):
    if isinstance(input, torch.Tensor) and input.dtype != dtype:
        if input.dtype == torch.float4_e2m1fn_x2:
            input = _unpack_float4(input)
        elif dtype == torch.float4_e2m1fn_x2:
            torch._require(input.ndim > 0 and input.shape[-1] % 2 == 0, "float4_e2m1fn_x2 needs "
                           "an even last dimension, but this has the shape ", input.shape)
            return torch._pack_pairs(input.unflatten(-1, (input.shape[-1] // 2, 2)))
    return torch._convert_each(input, dtype)

@fuse
def method_float(self):
    return _convert(self, torch.float32)

@fuse
def method_double(self):
    return _convert(self, torch.float64)

@fuse
def method_half(self):
    return _convert(self, torch.float16)

@fuse
def method_bfloat16(self):
    return _convert(self, torch.bfloat16)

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
def new_full(self, size, fill_value, dtype=None, device=None):
    return full(size, fill_value, self.dtype if dtype is None else dtype)

@fuse
def zeros(*size, dtype=None, device=None):
    return full(size, 0.0, dtype)

@fuse
def new_zeros(self, *size, dtype=None, device=None):
    return new_full(self, size, 0.0, dtype)

@fuse
def ones(*size, dtype=None, device=None):
    return full(size, 1.0, dtype)

@fuse
def new_ones(self, *size, dtype=None, device=None):
    return new_full(self, size, 1.0, dtype)

@fuse
def full_like(input, fill_value, dtype=None, device=None, memory_format=None):
    filled = tensor(fill_value, input.dtype if dtype is None else dtype)
    filled = where(input == input, filled, filled)
    return filled if memory_format is None else clone(filled, memory_format)

@fuse
def zeros_like(input, dtype=None, device=None, memory_format=None):
    return full_like(input, 0, dtype, device, memory_format)

empty_like = zeros_like

@fuse
def ones_like(input, dtype=None, device=None, memory_format=None):
    return full_like(input, 1, dtype, device, memory_format)

@fuse
def arange(start, end=None, step=1, dtype=None, device=None):
    if end is None:
        start, end = 0, start
    return _cast(torch._count_up_to(-((start - end) // step)) * step + start, dtype)
)py";

} // namespace normc::frontend::prelude

// PyTorch's views and parts of tensors, in the language.

#include "compiler/Frontend/Torch/Prelude.h"

namespace normc::frontend::prelude {

const llvm::StringLiteral axes = R"py(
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
def squeeze(input, *dim=None):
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
def index_copy_(self, dim, index, source):
    dim, index = torch._dim(dim, self.ndim), torch._index(index)
    torch._require(self.ndim and index.ndim <= 1, "index_copy_() needs a tensor with a dimension, "
                   "and an index with at most one")
    shape = self.shape[:dim] + (index.numel(),) + self.shape[dim + 1:]
    torch._require(source.shape == shape, "index_copy_() needs a source of shape ", shape,
                   ", not ", source.shape)
    return torch._scatter(self, dim, dim + 1, index.reshape(-1), source)

@fuse
def index_put_(self, indices, values, accumulate=False):
    torch._require(not accumulate, "index_put_() cannot accumulate")
    torch._require(isinstance(indices, tuple) and 0 < len(indices) <= self.ndim,
                   "index_put_() needs a tuple with a tensor for each of the first dimensions")
    place, exists = 0, None
    for dim in range(len(indices)):
        index, extent = torch._index(indices[dim]), self.shape[dim]
        index = where(index < 0, index + extent, index)
        fits = (index >= 0) & (index < extent)
        place, exists = place * extent + index, fits if exists is None else exists & fits
    return torch._scatter(self, 0, len(indices), where(exists, place, -1), values)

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
def pad(input, pad, mode="constant", value=None):
    torch._require(mode == "constant", "pad() has only the mode 'constant'")
    torch._require(len(pad) % 2 == 0 and len(pad) <= 2 * input.ndim, "pad() needs two widths for "
                   "each of the last dimensions, but these are ", pad)
    whole = input
    for i in range(len(pad) // 2):
        dim, before, after = input.ndim - 1 - i, pad[2 * i], pad[2 * i + 1]
        if before < 0 or after < 0:
            cut = python_max(-before, 0)
            whole = narrow(whole, dim, cut, whole.shape[dim] - cut - python_max(-after, 0))
            before, after = python_max(before, 0), python_max(after, 0)
        if before or after:
            shape, filler = whole.shape, tensor(value or 0, input.dtype)
            first = filler.expand(*shape[:dim], before, *shape[dim + 1:])
            last = filler.expand(*shape[:dim], after, *shape[dim + 1:])
            first, whole, last, place = torch._pad_all((first, whole, last), dim)
            if value:
                whole = where((place >= before) & (place < before + shape[dim]), whole, filler)
    return torch._format_as(whole, input)

@fuse
def repeat_interleave(input, repeats, dim=None, output_size=None):
    torch._require(isinstance(repeats, int), "repeats must be an integer")
    if dim is None:
        input, dim = input.flatten(), 0
    after = torch._dim(dim, input.ndim) + 1
    shape = input.shape[:after] + (repeats,) + input.shape[after:]
    return input.unsqueeze(after).expand(shape).contiguous().flatten(after - 1, after)
)py";

} // namespace normc::frontend::prelude

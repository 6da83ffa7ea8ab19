// PyTorch's functions that can be written with its others. Arithmetic on a
// 16-bit tensor is not rounded, so none of them needs a cast to be accurate.

#include "compiler/Frontend/Torch/Prelude.h"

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

static constexpr llvm::StringLiteral fileName = "<torch>";

const std::shared_ptr<const Module> &getTorchPrelude() {
  static const auto &prelude =
      *new std::shared_ptr<const Module>(llvm::cantFail(Module::parse(
          fileName.str(), (python + prelude::pointwise + prelude::types +
                           prelude::axes + prelude::reductions + prelude::norms)
                              .str())));
  return prelude;
}

bool isInTorchPrelude(SourceLoc loc) { return loc.file->getName() == fileName; }

} // namespace normc::frontend

// The parts of the source that defines PyTorch's functions.

#ifndef NORMC_COMPILER_FRONTEND_TORCH_PRELUDE_H
#define NORMC_COMPILER_FRONTEND_TORCH_PRELUDE_H

#include "llvm/ADT/StringRef.h"

namespace normc::frontend::prelude {

extern const llvm::StringLiteral pointwise, types, axes, reductions, norms;

} // namespace normc::frontend::prelude

#endif // NORMC_COMPILER_FRONTEND_TORCH_PRELUDE_H

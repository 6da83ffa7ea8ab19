// The parts of the source that defines PyTorch's functions.

#ifndef NORMC_COMPILER_FRONTEND_TORCH_PRELUDE_H
#define NORMC_COMPILER_FRONTEND_TORCH_PRELUDE_H

#include "compiler/Frontend/Source.h"

#include "llvm/ADT/StringRef.h"

namespace normc::frontend {

namespace prelude {
extern const llvm::StringLiteral pointwise, types, axes, reductions, norms;
} // namespace prelude

bool isInTorchPrelude(SourceLoc loc);

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_TORCH_PRELUDE_H

// Finds the code for a variant: in memory, then on disk, then by compiling.

#ifndef NORMC_RUNTIME_JIT_VARIANTS_H
#define NORMC_RUNTIME_JIT_VARIANTS_H

#include "compiler/Driver/Compiler.h"
#include "runtime/Launch/Kernel.h"
#include "runtime/Schedule/Scheduler.h"

namespace normc {

struct Compiled {
  Artifact artifact;
  TileFacts facts;
  std::vector<std::string> reasons;
};

/// Has LLVM throw Failure where it would print and abort.
void catchFatalErrors();

/// Consults no cache. Throws Failure.
Compiled compileVariant(const TypedKernel &kernel,
                        const VariantRequest &request, Stage stage);

SharedCode loadVariant(const TypedKernel &kernel,
                       const VariantRequest &request);

struct Statistics {
  std::atomic<uint64_t> compiles = 0;
  std::atomic<uint64_t> diskHits = 0;
};

} // namespace normc

#endif // NORMC_RUNTIME_JIT_VARIANTS_H

// Finds the code for a step: in memory, then on disk, then by compiling.

#ifndef NORMC_RUNTIME_JIT_VARIANTS_H
#define NORMC_RUNTIME_JIT_VARIANTS_H

#include "compiler/Driver/Compiler.h"
#include "runtime/Launch/Kernel.h"
#include "runtime/Schedule/Scheduler.h"

namespace normc {

/// A kernel to compile, with a copy of all that its request points to.
struct KernelRequest {
  KernelRequest(TypedKernel typed, const VariantRequest &request)
      : typed(std::move(typed)),
        assumptions(request.assumptions.begin(), request.assumptions.end()),
        summed(request.summed.begin(), request.summed.end()),
        schedule(request.schedule), rest(request) {}

  VariantRequest get() const {
    VariantRequest request = rest;
    request.assumptions = assumptions;
    request.summed = summed;
    request.schedule = schedule;
    request.layout = {};
    return request;
  }

  TypedKernel typed;
  std::vector<Assumption> assumptions;
  std::vector<unsigned> summed;
  std::string schedule;

private:
  VariantRequest rest;
};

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

/// Equal for requests that give the same code.
std::string nameVariant(const TypedKernel &kernel,
                        const VariantRequest &request);

SharedCode loadVariant(const TypedKernel &kernel,
                       const VariantRequest &request);
/// Its steps are compiled and assembled side by side. Throws Failure.
LoadedProgram loadProgram(const Program<KernelRequest> &program);

struct Statistics {
  std::atomic<uint64_t> compiles = 0;
  std::atomic<uint64_t> diskHits = 0;
};

/// The call's own kernel for `request`, and a second-stage reduction if it sums
/// over rows. Throws Failure.
Program<KernelRequest> listSteps(const BoundCall &call,
                                 const VariantRequest &request);

} // namespace normc

#endif // NORMC_RUNTIME_JIT_VARIANTS_H

#include "runtime/Jit/Finisher.h"

#include "runtime/Jit/JitKernel.h"
#include "runtime/Jit/Unwrap.h"
#include "runtime/Launch/BoundCall.h"

#include "llvm/Support/FormatVariadic.h"

namespace normc {

/// Each sum's tiles have a length of their own, so that it is streamed in a
/// loop of its own, which the programs of other sums skip.
static constexpr const char *gpuStep = R"(
    own = (element >= 0) & (element < elements{0})
    lanes = nl.arange(0, 2**40 - 4096 * {0})
    column = element % columns{0}
    first = partials{0} + (element - column) * count{0} + column
    mask = lanes < nl.where(own, count{0}, 0)
    parts = nl.where(mask, nl.load(first + lanes * columns{0}, mask), 0)
    nl.store(total{0} + element, nl.sum(parts), own)
    element -= elements{0})";

/// Few threads an element, so that a warp reads neighbouring elements, and a
/// chunk that covers a block from each multiprocessor of a large GPU.
static constexpr const char *gpuSchedule =
    "threads_per_row=16,rows_per_block=8,vector_width=1,BLOCK_SIZE_N=144";

/// The partials are added one after the other, which float64 can bear.
static constexpr const char *cpuStep = R"(
    if (element >= 0) & (element < elements{0}):
        spans{0} = nl.cdiv(columns{0}, SPAN)
        start{0} = element // spans{0} * columns{0}
        at{0} = element % spans{0} * SPAN + nl.arange(0, SPAN)
        first{0} = partials{0} + start{0} * count{0} + at{0}
        sum{0} = nl.zeros((SPAN,), nl.float64)
        for i{0} in range(count{0}):
            sum{0} += nl.load(first{0} + i{0} * columns{0}, at{0} < columns{0})
        nl.store(total{0} + start{0} + at{0}, sum{0}, at{0} < columns{0})
    element -= elements{0})";

Kernel &findFinisher(size_t sumCount, bool onCpu) {
  return immortal<Memo<JitKernel>>().get(
      std::to_string(2 * sumCount + onCpu), [&] {
        std::string text = "def finish(";
        std::vector<std::string> names;
        for (const Signature::Parameter &parameter :
             nameFinisher(sumCount, onCpu).parameters)
          text += parameter.isConstexpr
                      ? parameter.name + ": nl.constexpr"
                      : names.emplace_back(parameter.name) + ": nl.int64, ";
        text += "):\n    element = nl.program_id(0).to(nl.int64)";
        for (size_t i = 0; i < sumCount; ++i)
          text += llvm::formatv(onCpu ? cpuStep : gpuStep, i);
        return std::make_unique<JitKernel>(
            unwrap(frontend::Module::define(
                "<finish>", 1, text, /*isRowwise=*/false,
                {{"nl", frontend::Symbol{"normc.language"}}}, names)),
            onCpu ? "" : gpuSchedule);
      });
}

} // namespace normc

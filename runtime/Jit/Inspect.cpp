#include "runtime/Jit/Inspect.h"

#include "compiler/Targets/ROCDL/CodeObject.h"
#include "runtime/Jit/JitKernel.h"
#include "runtime/Jit/Ptxas.h"
#include "runtime/Jit/Targets.h"
#include "runtime/Jit/TuningTable.h"
#include "runtime/Jit/Unwrap.h"
#include "runtime/Jit/Variants.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace normc {

static Compiled compileCall(const BoundCall &call, Stage stage) {
  const JitInstance &instance = JitInstance::of(call);
  return compileVariant(instance.typed, instance.getRequest(call), stage);
}

std::string emit(const BoundCall &call, const std::string &form) {
  if (form == "tile" || form == "llvm")
    return compileCall(call, form == "tile" ? Stage::Tile : Stage::LLVM)
        .artifact.code;
  TargetInfo target = targetFor(*call.getRequest().place);
  bool hasCubin = target.codeForm == "ptx";
  if (form != target.codeForm && !(hasCubin && form == "cubin"))
    refuseArgument("cannot emit '" + form + "' for " + target.name +
                   "; its forms are tile, llvm" +
                   (hasCubin ? ", ptx and cubin"
                             : " and " + std::string(target.codeForm)));
  std::string code = compileCall(call, Stage::Code).artifact.code;
  return form == "cubin" ? runPtxas(code, target.name).cubin : code;
}

static std::string describeRegisters(const Artifact &artifact,
                                     const TargetInfo &target) {
  auto read = [&](llvm::StringRef key) {
    return unwrap(readKernelMetadata(artifact.code, key));
  };
  if (target.codeForm == "hsaco")
    return formatv("{0} a thread, {1} bytes spilled", read(".vgpr_count"),
                   4 * read(".vgpr_spill_count"));
  try {
    Assembled assembled = runPtxas(artifact.code, artifact.plan.target);
    return formatv("{0} a thread, {1} bytes spilled (from ptxas)",
                   assembled.registers, assembled.spilledBytes);
  } catch (const Failure &) {
    return "not counted: that needs the CUDA Toolkit's ptxas";
  }
}

std::string explain(const BoundCall &call) {
  auto [artifact, facts, reasons] = compileCall(call, Stage::Code);
  const Plan &plan = artifact.plan;
  const Schedule &schedule = plan.schedule;
  TargetInfo target = targetFor(*call.getRequest().place);
  TargetInfo::Kind kind = target.kind;
  std::string text;
  auto line = [&](llvm::StringRef label, const llvm::Twine &value) {
    text += formatv("  {0,-17} {1}\n", label, value);
  };

  text += formatv("{0} for {1}\n", plan.entry, plan.target);
  if (auto picked = call.getPickedLength())
    line(picked->first,
         llvm::Twine(picked->second) +
             " in the source: the next power of two of the width");
  line("tile length", llvm::Twine(facts.length));
  line("reductions", llvm::Twine(facts.reductions));

  text += "schedule\n";
  line("BLOCK_SIZE_N", llvm::Twine(schedule.blockSize));
  if (kind != TargetInfo::Host) {
    line("num_warps", llvm::Twine(schedule.numWarps));
    line("threads_per_row", llvm::Twine(schedule.threadsPerRow));
    line("rows_per_block", llvm::Twine(schedule.rowsPerBlock));
    line("blocks_per_row", llvm::Twine(schedule.countBlocksPerRow()));
    line("stages", llvm::Twine(std::max<int64_t>(schedule.stages, 1)));
  }
  line("vector_width", llvm::Twine(schedule.vectorWidth));
  bool isStreamed = facts.length > schedule.blockSize;
  line("streaming", isStreamed ? "yes" : "no");

  text += "why\n";
  if (JitInstance::of(call).getRequest(call).schedule !=
      call.getRequest().schedule)
    reasons.front() = "normc tune found it, and keeps it in " +
                      TuningTable::findFile().string();
  for (const std::string &reason : reasons)
    text += "  - " + reason + "\n";

  text += "resources\n";
  line("row in registers",
       llvm::Twine(
           schedule.blockSize / schedule.threadsPerRow * facts.bytesPerElement *
           (schedule.getLatencyHiding(facts.getForm()).loadsAhead ? 2 : 1)) +
           " bytes a thread");
  if (kind == TargetInfo::Gpu)
    line("registers", describeRegisters(artifact, target));
  if (kind != TargetInfo::Host)
    line("shared memory", llvm::Twine(plan.sharedBytes) + " bytes a block");
  line("private memory", llvm::Twine(plan.privateBytes) + " bytes a thread");

  text += "bytes moved, for each row\n";
  line("read",
       llvm::Twine(facts.bytesRead) + (isStreamed && facts.reductions
                                           ? ", and again after a reduction"
                                           : ""));
  if (facts.bytesAccumulated)
    line("summed", llvm::Twine(facts.bytesAccumulated) +
                       ", written once a block, then added up by a "
                       "second-stage reduction");
  line("written", llvm::Twine(facts.bytesWritten));
  line("shared by rows", llvm::Twine(facts.bytesShared) + ", read from cache");
  return text;
}

std::string describeSaved(const Derivative &derivative) {
  std::string text = "saved by the forward\n";
  auto add = [&](const std::string &name, const ArgumentType &type) {
    text += "  " + name + ": " + toString(type) + "\n";
  };
  for (auto [i, type] : llvm::enumerate(derivative.types))
    if (derivative.savesParameter[i])
      add(derivative.forward->declaration.parameters[i].name, type);
  for (auto [i, type] : llvm::enumerate(derivative.results))
    if (derivative.savesResult[i])
      add(i < derivative.ownResults ? "result " + std::to_string(i)
                                    : "an added result",
          type);
  return text;
}

} // namespace normc

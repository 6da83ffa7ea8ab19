// A typed function and a call of it, as a program of tile kernels.

#include "compiler/Driver/Compiler.h"
#include "compiler/Driver/Session.h"
#include "compiler/Norm/Adjoints.h"
#include "compiler/Norm/Passes.h"
#include "compiler/Norm/RowAxes.h"
#include "compiler/Norm/Steps.h"
#include "dialects/Tile/Tile.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace normc {
namespace {

FrameProfile profileFor(const TargetInfo &target) {
  if (target.kind == TargetInfo::Host)
    return makeHostFrameProfile(target.lanes);
  FrameProfile profile = target.profile.frames;
  if (target.clusterBlocks == 1)
    profile.wholeBytes = profile.runBytes = profile.blockBytes;
  // One pass is tuned for such GPUs, and prefetches into a large cache.
  if (target.clusterBlocks == 1 || !target.profile.hasLargeCache())
    profile.mostSharers = 0;
  return profile;
}

std::string describe(const Binding &binding, const StepPlan &step) {
  const Frame &frame = *step.frame;
  static constexpr std::array roles{
      "whole reductions, and what follows from them",
      "one pass, in which programs exchange their partial reductions",
      "partial reductions, into scratch memory", "combines partial results",
      "pointwise work"};
  auto count = [&](const Axes &axes) {
    Size extent = binding.extentOf(axes);
    return extent.isOpen() ? "?" : llvm::itostr(extent.getExample());
  };
  std::string text =
      step.clears() ? "clears scratch memory" : roles[frame.role];
  if (frame.byColumns)
    return text + ": threads lie along " + count(frame.lanes) +
           " columns, and run down " + count(frame.rows) + " rows";
  return text + ": threads lie along rows of " + count(frame.lanes) +
         (frame.length ? ", in chunks of " + llvm::itostr(frame.length) : "") +
         (frame.isPersistent() ? ", and carry sums from row to row" : "");
}

/// Leaves the guards, and the formulas that the program uses.
void compact(PlannedProgram &program, Formulas all, size_t earlier) {
  SmallVector<FormulaId *> uses(llvm::make_pointer_range(program.buffers));
  for (PlannedStep &step : program.steps) {
    uses.push_back(&step.programs);
    for (Slot &slot : step.parameters)
      if (slot.kind > Slot::Number)
        uses.push_back(&slot.operand);
  }
  std::vector<bool> isUsed(all.size());
  for (FormulaId *use : uses)
    isUsed[*use] = true;
  for (size_t i = all.size(); i-- > earlier;) {
    isUsed[i] = isUsed[i] || all[i].isGuard();
    if (isUsed[i] && !all[i].isLeaf())
      isUsed[all[i].lhs] = isUsed[all[i].rhs] = true;
  }
  std::vector<FormulaId> places;
  for (auto [i, formula] : llvm::enumerate(all)) {
    places.push_back(static_cast<FormulaId>(
        i < earlier ? i : earlier + program.formulas.size()));
    if (i >= earlier && isUsed[i])
      program.formulas.push_back(
          formula.isLeaf()
              ? formula
              : Formula{formula.op, places[formula.lhs], places[formula.rhs]});
  }
  for (FormulaId *use : uses)
    *use = places[*use];
}

} // namespace

llvm::Expected<PlannedProgram> planProgram(const TypedKernel &typed,
                                           const Example &example,
                                           const TargetInfo &target,
                                           const Schedule &pinned) {
  Session session(typed.files);
  OwningOpRef<ModuleOp> module = NORMC_TRY(session.parse(typed.locatedIr));
  func::FuncOp function = *module->getOps<func::FuncOp>().begin();
  removeDetaches(function);
  regroupScales(function);
  Sizes sizes(example, typed.formulas);
  bool isRowwise = norm::isRowwise(function);
  if (isRowwise)
    bindRowAxes(function, sizes);
  NORMC_CHECK(session.run(*module, [&](OpPassManager &passes) {
    addCleanUp(passes);
    if (isRowwise) {
      passes.addPass(createCombineReductions());
      addCleanUp(passes);
    }
    // A backward subtracts means of gradients, which are not worth a pass more.
    if (!function->hasAttr(tile::backwardAttrName))
      passes.addPass(createRefineMeans());
    passes.addPass(createExposeOverflow());
  }));

  Binding binding(function, sizes);
  FrameProfile profile = profileFor(target);
  Frames frames(binding, profile, pinned);
  Steps steps = formSteps(frames, splitReductions(frames));
  if (std::getenv("NORMC_DUMP"))
    module->dump();
  if (failed(verify(*module)))
    return session.getError();

  PlannedProgram program;
  for (auto [i, step] : llvm::enumerate(steps.steps)) {
    EmittedStep emitted = emitStep(frames, steps, static_cast<int32_t>(i));
    if (failed(verify(*emitted.module)))
      return session.getError();
    program.steps.push_back({{{},
                              print(*emitted.module, /*withLocations=*/false),
                              print(*emitted.module, /*withLocations=*/true),
                              typed.files},
                             std::move(emitted.parameters),
                             std::move(emitted.assumptions),
                             emitted.programs.getId(),
                             emitted.schedule,
                             describe(binding, step)});
  }
  for (const Memory &buffer :
       llvm::drop_begin(binding.memories, binding.firstBuffer))
    program.buffers.push_back(
        (binding.extentOf(buffer.order) * tile::elementBytes(buffer.element))
            .getId());
  if (sizes.hasFailed())
    return makeError(
        ErrorKind::Argument,
        "the call's tensors broadcast to more than 2**63 elements");

  Formulas formulas = sizes.getFormulas();
  for (Formula &formula : formulas)
    if (formula.op >= Formula::ResidentBlocks && formula.isLeaf() &&
        formula.lhs < 0)
      formula.lhs =
          std::ranges::find(steps.steps, &frames.all[-1 - formula.lhs],
                            &StepPlan::frame) -
          steps.steps.begin();
  compact(program, formulas, typed.formulas.size());
  return program;
}

} // namespace normc

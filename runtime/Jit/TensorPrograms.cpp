// Plans and loads the programs of tensor functions, and of transposed rows.

#include "runtime/Jit/Digest.h"
#include "runtime/Jit/Interruptible.h"
#include "runtime/Jit/JitKernel.h"
#include "runtime/Jit/Preloads.h"
#include "runtime/Jit/Targets.h"
#include "runtime/Jit/TuningTable.h"
#include "runtime/Jit/Unwrap.h"

namespace normc {

Example makeExample(const BoundArguments &call) {
  Example example;
  for (const auto &[view, bits] : call.getOperands()) {
    ExampleOperand &operand = example.emplace_back();
    operand.bits = bits;
    operand.twin = static_cast<int32_t>(bits);
    if (!view)
      continue;
    operand.shape.assign(view->shape.begin(), view->shape.end());
    operand.strides.assign(view->strides.begin(), view->strides.end());
    for (size_t dim = 0; dim < view->shape.size(); ++dim)
      operand.isOpen.push_back(view->isOpen(dim));
    operand.address = view->isEmpty() ? 0 : view->address;
  }
  return example;
}

TensorProgram planCall(const BoundCall &call, std::string_view schedule) {
  const Place &place = call.getPlace();
  PlannedProgram planned = computeInterruptibly(
      [typed = JitInstance::of(call).typed, example = makeExample(call),
       target = targetFor(place), pinned = Schedule::parse(schedule)] {
        return unwrap(planProgram(typed, example, target, pinned));
      });
  TensorProgram result{
      {.buffers = planned.buffers, .formulas = planned.formulas}};
  for (PlannedStep &step : planned.steps) {
    std::string pinned = step.pinned.str();
    Grid grid = gridOfCall;
    grid[0] = {Slot::Formula, step.programs};
    result.program.steps.push_back({step.parameters,
                                    grid,
                                    {std::move(step.kernel),
                                     {.place = &place,
                                      .assumptions = step.assumptions,
                                      .schedule = pinned}}});
    result.purposes.push_back(step.purpose);
  }
  return result;
}

std::string_view JitInstance::findSchedule(const BoundCall &call) {
  if (call.getDeclaration().form == FunctionForm::Rows)
    return {};
  if (const char *given = call.getCall().schedule; given && *given)
    return given;
  const TuningTable &table = TuningTable::get();
  if (!table.hasWidth(TuningTable::countElements(call)))
    return {};
  // Asking the table takes longer than a launch.
  Key key;
  key.add(&call.getPlace());
  for (const View &view : call.getViews())
    for (int64_t number : llvm::concat<const int64_t>(view.shape, view.strides))
      key.add(number);
  call.forEachInput([&](const std::string &, const ArgumentType &type,
                        const Operand &operand) {
    if (type.kind == ArgumentType::Integer)
      key.add(operand.bits);
  });
  return of(call).tuned.get(key.str(), [&] {
    return std::make_unique<std::string>(table.findSchedule(call));
  });
}

std::string JitInstance::digestWithGuards() const {
  std::string text = digest;
  for (const Formula &formula : typing.formulas)
    text += formula.str();
  return digestOf(text);
}

const LoadedProgram &JitInstance::findProgram(BoundCall &call) {
  std::string_view schedule = findSchedule(call);
  Key key;
  key.add(&call.getPlace());
  key.addText(schedule);
  // A row function's types have no ranks.
  bool isOfRows = call.getDeclaration().form == FunctionForm::Rows;
  if (isOfRows)
    for (const Operand &operand : call.getOperands())
      key.add(static_cast<uint8_t>(operand.tensor ? operand.tensor->shape.size()
                                                  : 0));
  return programs.get(key.str(), std::make_unique<Guarded<LoadedProgram>>)
      .get(
          [&](const LoadedProgram &program) {
            return call.meets(program.formulas, &program);
          },
          [&] {
            if (isOfRows && plansLeft-- <= 0)
              throw Failure(ErrorKind::Source, "it has too many programs");
            if (const StoredVariant *stored =
                    isOfRows ? nullptr
                             : findPreloadedProgram(digestWithGuards(), call))
              if (auto program = std::make_unique<LoadedProgram>(
                      loadStored(*stored, call.getPlace()));
                  call.meets(program->formulas, program.get()))
                return program;
            return std::make_unique<LoadedProgram>(
                loadProgram(planCall(call, schedule).program));
          });
}

/// A row function serves any layout, so the planner's limits are not its own.
const LoadedProgram *JitInstance::findTransposed(BoundCall &call) try {
  return &findProgram(call);
} catch (const Failure &failure) {
  if (failure.kind != ErrorKind::Source)
    throw;
  plansLeft = 0;
  return nullptr;
}

} // namespace normc

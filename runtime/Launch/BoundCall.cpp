// What calls of all forms share.

#include "runtime/Launch/BoundCall.h"

namespace normc {

BoundCall::BoundCall(Kernel &kernel, const normc_call &call, Purpose purpose)
    : BoundArguments(kernel, call, purpose),
      place(purpose == Purpose::Inspect
                ? &Place::named(call.target)
                // Host tensors are staged on a default stream.
                : &Place::forLaunch(device, call.target)
                       .forStream(findVendor(device) ? call.stream : nullptr)),
      signature(kernel.declaration.form == FunctionForm::Rows
                    ? Signature({operands.data(), operands.size()}, broadcast)
                    : Signature({operands.data(), operands.size()},
                                kernel.declaration.hasResults()
                                    ? std::array<int64_t, 3>{}
                                    : checkGrid())) {
  if (kernel.declaration.form == FunctionForm::Rows)
    bindRows();
  else if (kernel.declaration.form == FunctionForm::Tensors)
    bindTensors();
  else
    bindPointers();
}

/// How errors refer to a result.
static std::string_view nameOfResult(size_t index, size_t count) {
  static constexpr std::array<std::string_view, 8> names{
      "out[0]", "out[1]", "out[2]", "out[3]",
      "out[4]", "out[5]", "out[6]", "out[7]"};
  return count > 1 && index < names.size() ? names[index]
                                           : std::string_view("out");
}

void BoundCall::checkResultCount(size_t count) const {
  if (call.result_count && call.result_count != count)
    refuseArgument(kernel.declaration.name + " has " + std::to_string(count) +
                   " result(s), but 'out' has " +
                   std::to_string(call.result_count));
}

View BoundCall::makeResult(size_t index, size_t count, DType dtype,
                           Extents &shape, int64_t *strides) {
  std::string_view name = kernel.declaration.returnsGradients
                              ? "an outgoing gradient"
                              : nameOfResult(index, count);
  if (call.result_count && call.results[index])
    return makeView(*call.results[index], name);
  auto ndim = static_cast<int32_t>(shape.size());
  if (purpose == Purpose::Inspect) {
    standIns.push_back(nullptr);
    return View::standIn(
        {nullptr, device, ndim, toDLPack(dtype), shape.data(), strides}, name,
        standIns.size() - 1);
  }
  return makeView(
      allocateResult(call,
                     {index, count, instance->typing.returnsTuple || count > 1,
                      device, toDLPack(dtype), ndim, shape.data(), strides},
                     name),
      name);
}

VariantRequest BoundCall::getRequest() const {
  RowLayout rows = signature.getLayout();
  return {place,
          static_cast<unsigned>(rows.rank),
          length,
          {parameters.assumptions.data(), parameters.assumptions.size()},
          call.schedule ? call.schedule : "",
          place->isCpu ? 0 : call.num_warps,
          static_cast<unsigned>(rows.looped),
          rows.summed,
          rows.looped ? signature.policy.period : 1,
          kernel.declaration.hasResults() ||
              !(call.flags & NORMC_CALL_NO_FP_FUSION),
          {parameters.layout.data(), parameters.layout.size()}};
}

const LoadedProgram &BoundCall::findProgram() {
  if (planned && kernel.declaration.form == FunctionForm::Rows) {
    if (const LoadedProgram *program = instance->findTransposed(*this))
      return *program;
    planned = false;
  }
  return planned ? instance->findProgram(*this) : instance->getVariant(*this);
}

/// How a context's SMs are grouped decides which clusters fit, and
/// the driver tells that only of loaded code.
const LoadedProgram &BoundCall::findVariantThatFits() {
  while (true) {
    const LoadedProgram &program = findProgram();
    auto tooLarge =
        std::ranges::find_if(program.steps, [](const Step<SharedCode> &step) {
          return step.code->schedule.blocksPerRow > 1 &&
                 !step.code->countResidentBlocks();
        });
    if (tooLarge == program.steps.end())
      return program;
    int64_t blocks = tooLarge->code->schedule.blocksPerRow;
    if (Schedule::parse(getRequest().schedule).blocksPerRow)
      refuseArgument("a cluster of " + std::to_string(blocks) +
                     " blocks does not fit the SMs that this "
                     "context has of " +
                     place->gpu->name + "; leave blocks_per_row to normc");
    place = &place->withClustersBelow(blocks);
  }
}

void BoundCall::launch() {
  if (!hasWork)
    return;
  // Finding it may change the place.
  const LoadedProgram &program = findVariantThatFits();
  if (planned)
    run(program, getOperands(), getSizes(), call, *place, device);
  else
    run(program, signature, call, *place, device);
}

std::string_view BoundCall::nameOperand(int32_t operand) const {
  for (size_t i = 0; i < types.size(); ++i)
    if (types[i].kind != ArgumentType::Known && operand-- == 0)
      return kernel.declaration.parameters[i].name;
  return operand < std::ssize(results) ? results[operand].name : "scratch";
}

} // namespace normc

// What calls of both forms share.

#include "runtime/Launch/BoundCall.h"

namespace normc {

BoundCall::BoundCall(Kernel &kernel, const normc_call &call, Purpose purpose)
    : BoundArguments(kernel, call, purpose),
      place(purpose == Purpose::Inspect
                ? &Place::named(call.target)
                // Host tensors are staged on a default stream.
                : &Place::forLaunch(device, call.target)
                       .forStream(findVendor(device) ? call.stream : nullptr)),
      signature(
          kernel.declaration.isRowwise
              ? Signature({operands.data(), operands.size()}, broadcast)
              : Signature({operands.data(), operands.size()}, checkGrid())) {
  if (kernel.declaration.isRowwise)
    bindRows();
  else
    bindPointers();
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
          kernel.declaration.isRowwise ||
              !(call.flags & NORMC_CALL_NO_FP_FUSION),
          {parameters.layout.data(), parameters.layout.size()}};
}

/// How a context's SMs are grouped decides which clusters fit, and
/// the driver tells that only of loaded code.
const LoadedProgram &BoundCall::findVariantThatFits() {
  while (true) {
    const LoadedProgram &program = instance->getVariant(*this);
    if (program.getMain()->countResidentBlocks())
      return program;
    int64_t blocks = program.getMain()->schedule.blocksPerRow;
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
  run(program, signature, call, *place, device);
}

std::string_view BoundCall::nameOperand(int32_t operand) const {
  for (size_t i = 0; i < types.size(); ++i)
    if (types[i].kind != ArgumentType::Known && operand-- == 0)
      return kernel.declaration.parameters[i].name;
  return operand < std::ssize(results) ? results[operand].name : "scratch";
}

} // namespace normc

// What calls of both forms share.

#include "runtime/Launch/BoundCall.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace normc {

BoundCall::BoundCall(Kernel &kernel, const normc_call &call, Purpose purpose)
    : BoundCall(kernel, call, purpose, std::nullopt) {
  place = purpose == Purpose::Inspect ? &Place::named(call.target)
                                      : &Place::forLaunch(device, call.target);
  // Host tensors are staged on a default stream.
  if (purpose == Purpose::Launch)
    place = &place->forStream(findVendor(device) ? call.stream : nullptr);
  if (rows)
    bindRows();
  else
    bindPointers();
}

std::vector<ArgumentType>
BoundCall::findTypes(Kernel &kernel, const normc_call &call, Purpose purpose) {
  BoundCall bound(kernel, call, purpose, std::nullopt);
  return {bound.types.begin(), bound.types.end()};
}

BoundCall::BoundCall(Kernel &kernel, const normc_call &call, Purpose purpose,
                     std::nullopt_t)
    : kernel(kernel), call(call), purpose(purpose) {
  const Signature &function = kernel.signature;
  if (call.arg_count > function.parameters.size())
    refuseArgument(
        function.text + " takes " + std::to_string(function.parameters.size()) +
        " arguments, but was given " + std::to_string(call.arg_count));
  if (call.num_warps < 0)
    refuseArgument("num_warps must be positive");
  views.reserve(call.arg_count);
  for (size_t i = 0; i < function.parameters.size(); ++i)
    bind(i, i < call.arg_count ? call.args[i] : normc_value{});

  for (const View &view : views)
    requireSameDevice(views.front(), view);
  if (!views.empty())
    device = views.front().device;
  if (function.isRowwise)
    classifyRows();
}

View BoundCall::makeView(const DLTensor &tensor, std::string_view name) {
  if (purpose == Purpose::Launch)
    return View::of(tensor, name);
  size_t number = std::ranges::find(standIns, &tensor) - standIns.begin();
  standIns.push_back(&tensor);
  return View::standIn(tensor, name, number);
}

void BoundCall::bind(size_t index, const normc_value &value) {
  const Signature &function = kernel.signature;
  const Signature::Parameter &parameter = function.parameters[index];
  if (holdsTensor(value)) {
    if (!value.as.tensor)
      refuseArgument("'" + parameter.name + "' is a null tensor");
    if (parameter.isConstexpr)
      refuseArgument("'" + parameter.name +
                     "' is a constexpr, so it cannot be a tensor");
    const DLTensor &tensor = *value.as.tensor;
    if (purpose == Purpose::Inspect && function.isRowwise && tensor.ndim > 0 &&
        tensor.shape && tensor.shape[tensor.ndim - 1] == anyExtent)
      refuseArgument(
          "'" + parameter.name +
          "' needs a number for its last axis: code is compiled for a width");
    const View &view = views.emplace_back(makeView(tensor, parameter.name));
    ArgumentType &type = types.emplace_back();
    type.kind = ArgumentType::Pointer;
    type.dtype = view.dtype;
    operands.push_back({&view});
  } else if (value.kind != NORMC_VALUE_DEFAULT) {
    bindConstant(parameter, toConstant(value, parameter.name));
  } else if (parameter.hasDefault) {
    bindConstant(parameter, kernel.getDefault(index));
  } else if (parameter.isConstexpr && !function.isRowwise && !pickedParameter) {
    pickedParameter = types.size();
    types.emplace_back();
  } else {
    std::string also =
        parameter.isConstexpr && pickedParameter
            ? "; the runtime can pick only one constexpr, and '" +
                  function.parameters[*pickedParameter].name +
                  "' is missing too"
            : "";
    refuseArgument(function.text + " is missing the argument '" +
                   parameter.name + "'" + also);
  }
}

void BoundCall::bindConstant(const Signature::Parameter &parameter,
                             const Constant &constant) {
  // Any such string, "no" and "flase" too, would count as true.
  if (std::holds_alternative<std::string>(constant) && parameter.isFlag)
    refuseArgument("'" + parameter.name + "' is the string " +
                   toString(constant) + "; write True or False");
  const auto *integer = std::get_if<int64_t>(&constant);
  const auto *real = std::get_if<double>(&constant);
  if (parameter.isNonnegative &&
      (integer ? *integer < 0 : real && (*real < 0 || std::isnan(*real))))
    refuseArgument("'" + parameter.name + "' must be at least 0, not " +
                   toString(constant));
  if (parameter.isConstexpr || (!integer && !real)) {
    types.emplace_back().constant = constant;
    return;
  }
  ArgumentType &type = types.emplace_back();
  type.kind = integer ? ArgumentType::Integer : ArgumentType::Real;
  if (integer && !kernel.signature.isRowwise)
    type.dtype = std::in_range<int32_t>(*integer) ? DType::Int32 : DType::Int64;
  operands.push_back({.bits = integer ? std::bit_cast<uint64_t>(*integer)
                                      : std::bit_cast<uint64_t>(*real)});
}

Instance &BoundCall::findInstance() {
  return kernel.getInstance({types.data(), types.size()});
}

VariantRequest BoundCall::getRequest() const {
  return {place,
          rows ? rows->getRank() : 0,
          length,
          {parameters.assumptions.data(), parameters.assumptions.size()},
          call.schedule ? call.schedule : "",
          place->isCpu ? 0 : call.num_warps,
          rows ? rows->countLooped() : 0,
          {summed.data(), summed.size()},
          rows && rows->countLooped() ? policy.period : 1,
          rows || !(call.flags & NORMC_CALL_NO_FP_FUSION)};
}

/// How a context's multiprocessors are grouped decides which clusters fit, and
/// the driver tells that only of loaded code.
const LoadedKernel &BoundCall::findVariantThatFits() {
  while (true) {
    const LoadedKernel &loaded = instance->getVariant(*this);
    if (loaded.countResidentBlocks())
      return loaded;
    int64_t blocks = loaded.schedule.blocksPerRow;
    if (Schedule::parse(getRequest().schedule).blocksPerRow)
      refuseArgument("a cluster of " + std::to_string(blocks) +
                     " blocks does not fit the multiprocessors that this "
                     "context has of " +
                     place->gpu->name + "; leave blocks_per_row to normc");
    place = &place->withClustersBelow(blocks);
  }
}

void BoundCall::launch() {
  if (!hasWork)
    return;
  const LoadedKernel &loaded = findVariantThatFits();
  if (rows && rows->countLooped())
    launchPersistent(loaded);
  else
    place->launch(loaded, parameters.toLaunch(call), device);
}

std::pair<std::string_view, bool> BoundCall::nameSlot(size_t slot) const {
  std::pair<std::string_view, bool> found;
  for (const Region &region : parameters.regions)
    if (region.slot <= slot)
      found = {region.name, region.slot == slot};
  // In a row function's call, a tensor's strides follow it.
  for (size_t i = 0, next = 0; !rows && i < types.size(); ++i)
    if (types[i].kind != ArgumentType::Known && next++ == slot)
      found.first = kernel.signature.parameters[i].name;
  return found;
}

} // namespace normc

#include "runtime/Launch/BoundArguments.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace normc {

BoundArguments::BoundArguments(Kernel &kernel, const normc_call &call,
                               Purpose purpose)
    : kernel(kernel), call(call), purpose(purpose) {
  const Declaration &function = kernel.declaration;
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
  if (function.hasResults())
    classifyTensors();
}

View BoundArguments::makeView(const DLTensor &tensor, std::string_view name) {
  const Declaration &function = kernel.declaration;
  bool hasLayout = function.form == FunctionForm::Tensors;
  if (purpose == Purpose::Launch) {
    // Of a tensor that it does not read, a backward needs the shape alone.
    if (!hasLayout || !function.returnsGradients ||
        tensor.byte_offset != unreadOffset)
      return View::of(tensor, name);
    View view = View::layoutOf(tensor, name);
    view.device = tensor.device;
    return view;
  }
  if (purpose == Purpose::Describe)
    return hasLayout ? View::layoutOf(tensor, name)
                     : View::shapeOf(tensor, name);
  size_t number = std::ranges::find(standIns, &tensor) - standIns.begin();
  standIns.push_back(&tensor);
  View view = View::standIn(tensor, name, number);
  if (!hasLayout || !view.openDims)
    return view;
  Extents strides = makeDense(view.shape, findOrder(view));
  DLTensor dense = tensor;
  dense.strides = strides.data();
  return View::standIn(dense, name, number);
}

void BoundArguments::bind(size_t index, const normc_value &value) {
  const Declaration &function = kernel.declaration;
  const Declaration::Parameter &parameter = function.parameters[index];
  if (holdsTensor(value)) {
    if (!value.as.tensor)
      refuseArgument("'" + parameter.name + "' is a null tensor");
    if (parameter.isConstexpr)
      refuseArgument("'" + parameter.name +
                     "' is a constexpr, so it cannot be a tensor");
    const DLTensor &tensor = *value.as.tensor;
    if (purpose == Purpose::Inspect && function.form == FunctionForm::Rows &&
        tensor.ndim > 0 && tensor.shape &&
        tensor.shape[tensor.ndim - 1] == anyExtent)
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
  } else if (parameter.isConstexpr && !function.hasResults() &&
             !pickedParameter) {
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

void BoundArguments::bindConstant(const Declaration::Parameter &parameter,
                                  const Constant &constant) {
  // Any such string, "no" and "flase" too, would count as true.
  if (std::holds_alternative<std::string>(constant) && parameter.isFlag)
    refuseArgument("'" + parameter.name + "' is the string " +
                   toString(constant) + "; write True or False");
  if (std::holds_alternative<Integers>(constant) &&
      kernel.declaration.form != FunctionForm::Tensors)
    refuseArgument("'" + parameter.name +
                   "' is a tuple, which only a tensor function takes");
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
  if (integer && !kernel.declaration.hasResults())
    type.dtype = std::in_range<int32_t>(*integer) ? DType::Int32 : DType::Int64;
  operands.push_back({.bits = integer ? std::bit_cast<uint64_t>(*integer)
                                      : std::bit_cast<uint64_t>(*real)});
}

void BoundArguments::classifyTensors() {
  const Declaration &function = kernel.declaration;
  if (call.grid_rank)
    refuseArgument(function.name + " is a " +
                   (function.form == FunctionForm::Rows ? "row" : "tensor") +
                   " function, so it takes no grid");
  if (views.empty())
    refuseArgument("no argument is a tensor in the call " +
                   function.describeCall(getTypes()));
  int64_t givenWidth = 1;
  if (function.returnsGradients) {
    givenWidth = static_cast<int64_t>(operands.back().bits);
    operands.pop_back();
    types.pop_back();
  }
  const View *view = views.data();
  if (function.form == FunctionForm::Tensors) {
    for (ArgumentType &type : types)
      if (type.isTensor()) {
        type.kind = ArgumentType::Array;
        type.rank = static_cast<int32_t>(view++->shape.size());
      }
    instance = &kernel.findInstance(*this);
    if (!instance->typing.updated.empty())
      kernel.mayUpdate.store(true, std::memory_order_relaxed);
    return;
  }
  broadcast = Broadcast(getViews(), givenWidth);
  for (ArgumentType &type : types)
    if (type.isTensor())
      type.kind =
          broadcast.isRow(*view++) ? ArgumentType::Row : ArgumentType::PerRow;
}

} // namespace normc

#include "runtime/Launch/Derivative.h"

#include "support/Error.h"

#include <algorithm>
#include <cstring>

namespace normc {

Signature DerivativeFacts::nameBackward(const Signature &function) const {
  Signature backward{.name = function.name + "_backward",
                     .text = function.name + "_backward(...)",
                     .isRowwise = true,
                     .returnsGradients = true,
                     .parameters = function.parameters};
  auto add = [&](const std::string &name) {
    backward.parameters.push_back({name});
  };
  for (size_t i = 0; i < results.size(); ++i)
    add("result " + std::to_string(i));
  for (size_t i = 0; i < ownResults; ++i)
    add("gradient of result " + std::to_string(i));
  for (const Signature::Parameter &parameter : function.parameters)
    add("dtype of the gradient of " + parameter.name);
  add("width");
  return backward;
}

static const DLTensor *findTensor(const normc_call &call, size_t index) {
  return index < call.arg_count && holdsTensor(call.args[index])
             ? call.args[index].as.tensor
             : nullptr;
}

const Derivative &Derivative::find(Kernel &kernel, const normc_call &call,
                                   const uint8_t *wanted,
                                   BoundCall::Purpose purpose) {
  const Signature &function = kernel.signature;
  if (!function.isRowwise)
    refuseArgument(
        function.name +
        " is a pointer-level kernel; only a row function has a backward");
  std::vector<ArgumentType> types = BoundCall::findTypes(kernel, call, purpose);
  int32_t most = 0;
  for (size_t i = 0; i < types.size(); ++i)
    if (const DLTensor *tensor = findTensor(call, i))
      most = std::max(most, tensor->ndim);

  std::vector<uint8_t> flags(types.size()), shared(types.size());
  for (size_t i = 0; i < call.arg_count; ++i) {
    const DLTensor *tensor = findTensor(call, i);
    bool hasGradient = tensor && isFloat(types[i].dtype);
    flags[i] = wanted ? wanted[i] != 0 : hasGradient;
    shared[i] = tensor && tensor->ndim < most;
    if (flags[i] && !hasGradient)
      refuseArgument("'" + function.parameters[i].name +
                     "' is not a tensor of floats, so it has no gradient");
  }
  if (std::ranges::count(flags, 1) == 0)
    refuseArgument("no tensor of floats needs a gradient in the call " +
                   function.describeCall(types));
  return kernel.getDerivative(types, flags, shared);
}

void Derivative::launchForward(const normc_call &call) const {
  if (call.result_count && call.result_count != results.size())
    refuseArgument("the forward of " + forward->signature.name + " has " +
                   std::to_string(ownResults) + " result(s) and then " +
                   std::to_string(results.size() - ownResults) +
                   " saved tensor(s), but was given " +
                   std::to_string(call.result_count) + " in all");
  BoundCall bound(*forward, call, BoundCall::Purpose::Launch);
  // Any other overlap has been refused by now.
  for (const View &result : bound.getResults())
    for (size_t i = 0; i < types.size(); ++i)
      if (const DLTensor *read =
              savesParameter[i] ? findTensor(call, i) : nullptr)
        if (View view = View::of(*read, "");
            !view.isEmpty() && view.address == result.address)
          refuseArgument("a result cannot overwrite '" +
                         forward->signature.parameters[i].name +
                         "', which the backward reads");
  bound.launch();
}

static Extents shapeOf(const DLTensor &tensor) {
  if (tensor.ndim < 0 || (tensor.ndim > 0 && !tensor.shape))
    refuseArgument("a tensor has no valid shape");
  return {tensor.shape, tensor.shape + tensor.ndim};
}

static normc_value toValue(const DLTensor *tensor) {
  return {tensor ? NORMC_VALUE_CONST_TENSOR : NORMC_VALUE_NONE,
          {.tensor = tensor}};
}

BackwardCall::BackwardCall(const Derivative &derivative,
                           const normc_call &forward,
                           const DLTensor *const *incoming,
                           const DLTensor *const *outgoing)
    : call(forward), derivative(derivative) {
  addArguments(forward);
  for (size_t i = 0; i < derivative.results.size(); ++i) {
    const DLTensor *result =
        i < forward.result_count ? forward.results[i] : nullptr;
    if (derivative.savesResult[i] && !result)
      refuseArgument(
          "the backward needs result " + std::to_string(i) + " of its forward" +
          (i < derivative.ownResults ? "" : ", which is a saved tensor"));
    addResult(derivative.savesResult[i] ? result : nullptr, i, "result ");
  }
  for (size_t i = 0; i < derivative.ownResults; ++i)
    addResult(incoming[i], i, "the gradient of result ");
  addGradients(forward, outgoing);
  if (gradients.empty() ||
      std::all_of(incoming, incoming + derivative.ownResults,
                  std::logical_not()))
    refuseArgument("a backward needs a gradient to come in, and one to go out");
  arguments.push_back({NORMC_VALUE_INT, {.integer = shape.back()}});

  call.args = arguments.data();
  call.arg_count = arguments.size();
  call.results = gradients.data();
  call.result_count = gradients.size();
  call.allocate = nullptr;
}

void BackwardCall::addArguments(const normc_call &forward) {
  const Signature &function = derivative.forward->signature;
  if (forward.arg_count > derivative.types.size())
    refuseArgument("there are too many arguments for " + function.text);
  for (size_t i = 0; i < derivative.types.size(); ++i) {
    arguments.push_back(i < forward.arg_count ? forward.args[i]
                                              : normc_value{});
    if (!derivative.types[i].isTensor())
      continue;
    const DLTensor *tensor = findTensor(forward, i);
    if (!tensor)
      refuseArgument("'" + function.parameters[i].name +
                     "' was a tensor in the forward, and the backward needs at "
                     "least its shape");
    Extents own = shapeOf(*tensor);
    if (own.size() > shape.size())
      shape.insert(shape.begin(), own.size() - shape.size(), 1);
    std::transform(own.rbegin(), own.rend(), shape.rbegin(), shape.rbegin(),
                   [](int64_t extent, int64_t known) {
                     return extent == 1 ? known : extent;
                   });
    if (!derivative.savesParameter[i])
      arguments.back() = toValue(nullptr);
  }
  if (shape.empty())
    refuseArgument("a row function needs a tensor with at least one axis");
}

void BackwardCall::addResult(const DLTensor *tensor, size_t index,
                             const char *role) {
  Extents expected = shape;
  if (derivative.results[index].kind == ArgumentType::PerRow)
    expected.back() = 1;
  if (tensor && shapeOf(*tensor) != expected)
    refuseArgument(role + std::to_string(index) + " must have the shape " +
                   toString(expected) + ", not " + toString(shapeOf(*tensor)));
  arguments.push_back(toValue(tensor));
}

void BackwardCall::addGradients(const normc_call &forward,
                                const DLTensor *const *outgoing) {
  for (size_t i = 0; i < derivative.types.size(); ++i) {
    const DLTensor *gradient = i < forward.arg_count ? outgoing[i] : nullptr;
    arguments.push_back(toValue(nullptr));
    if (!gradient)
      continue;
    const std::string &name = derivative.forward->signature.parameters[i].name;
    if (!derivative.wanted[i])
      refuseArgument("the derivative was not made for a gradient of '" + name +
                     "'");
    if (Extents expected = shapeOf(*forward.args[i].as.tensor);
        shapeOf(*gradient) != expected)
      refuseArgument("the gradient of '" + name + "' must have the shape " +
                     toString(expected) + ", not " +
                     toString(shapeOf(*gradient)));
    arguments.back() = {NORMC_VALUE_DTYPE, {.dtype = gradient->dtype}};
    gradients.push_back(gradient);
  }
}

void BackwardCall::launch() const {
  if (std::count(shape.begin(), shape.end() - 1, 0) == 0)
    return BoundCall(*derivative.backward, call, BoundCall::Purpose::Launch)
        .launch();
  // What is not empty is a sum over no rows.
  for (const DLTensor *gradient : gradients) {
    View view = View::of(*gradient, "gradient");
    if (view.isEmpty())
      continue;
    uint64_t bytes = view.elementBytes();
    for (int64_t extent : view.shape)
      bytes *= extent;
    if (view.end - view.begin != bytes)
      refuseArgument(view.describe() + " is a sum, so it must be contiguous");
    if (findVendor(view.device))
      Place::forLaunch(view.device, nullptr)
          .forStream(call.stream)
          .gpu->clear(view.begin, bytes, call.stream);
    else
      std::memset(asPointer(view.begin), 0, bytes);
  }
}

} // namespace normc

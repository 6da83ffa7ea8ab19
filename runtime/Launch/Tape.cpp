#include "runtime/Launch/Tape.h"

#include <algorithm>
#include <cstring>

namespace normc {

/// They broadcast to one shape, so only their ones can differ.
static bool areAlike(const View &a, const View &b) {
  return a.dtype == b.dtype &&
         std::ranges::equal(a.shape, b.shape, [](int64_t x, int64_t y) {
           return (x == 1) == (y == 1);
         });
}

Tape::Tape(const Derivative &derivative, const BoundArguments &forward)
    : derivative(derivative), broadcast(forward.getBroadcast()),
      views(forward.getViews().begin(), forward.getViews().end()) {
  const normc_call &call = forward.getCall();
  derivative.requireTypes(forward.getTypes());
  for (size_t i = 0; isOfTensors() && i < derivative.results.size(); ++i)
    shapes.push_back(forward.shapeOf(forward.getInstance().typing, i));
  const View *next = views.data();
  int32_t operand = -1;
  for (size_t i = 0; i < derivative.types.size(); ++i) {
    operand += derivative.types[i].kind != ArgumentType::Known;
    Argument &own = arguments.emplace_back(
        Argument{i < call.arg_count ? call.args[i] : normc_value{}});
    if (own.value.kind == NORMC_VALUE_STRING)
      own.value.as.string = strings.emplace_front(own.value.as.string).c_str();
    if (own.value.kind == NORMC_VALUE_INTEGERS) {
      auto &[items, list] = tuples.emplace_front();
      items = std::get<Integers>(derivative.types[i].constant);
      own.value.as.integers = &(list = {items.data(), items.size()});
    }
    if (!derivative.types[i].isTensor())
      continue;
    own.view = next++;
    if (derivative.savesParameter[i])
      kept.push_back(*own.view);
    if (!derivative.wanted[i])
      continue;
    for (size_t result = 0; isOfTensors() && result < derivative.ownResults;
         ++result)
      if (!std::ranges::count(
              forward.getInstance().typing.shapes[result].sources, operand))
        own.unrelated.push_back(result);
    auto twin = std::ranges::find_if(gradients, [&](size_t earlier) {
      return derivative.firstEqual(earlier) == derivative.firstEqual(i) &&
             areAlike(*arguments[earlier].view, *own.view) &&
             findGradientStrides(*arguments[earlier].view) ==
                 findGradientStrides(*own.view);
    });
    own.gradient = twin - gradients.begin();
    if (twin == gradients.end())
      gradients.push_back(i);
  }
}

void Tape::keep(std::span<const View> results) {
  for (size_t i = 0; i < derivative.results.size(); ++i)
    if (derivative.savesResult[i])
      kept.push_back(results[i]);
}

Extents Tape::findGradientStrides(const View &operand) const {
  return isOfTensors() ? makeDense(operand.shape, findOrder(operand))
                       : Extents();
}

static void requireShape(const DLTensor &tensor, const Extents &expected,
                         const auto &name) {
  if (tensor.ndim < 0 || (tensor.ndim > 0 && !tensor.shape))
    refuseArgument("a tensor has no valid shape");
  if (std::span shape(tensor.shape, tensor.ndim);
      !std::ranges::equal(shape, expected))
    refuseArgument(name() + " must have the shape " + toString(expected) +
                   ", not " + toString(Extents(shape.begin(), shape.end())));
}

BackwardCall::BackwardCall(const Tape &tape, Tensors kept, Tensors incoming,
                           Tensors outgoing, const normc_call &options)
    : call(options), tape(tape) {
  const Derivative &derivative = tape.derivative;
  recorded.reserve(tape.kept.size() +
                   (tape.isOfTensors() ? tape.arguments.size() : 0));
  const auto *first =
      std::find_if(incoming, incoming + derivative.ownResults, std::identity());
  bool anyComesIn = first != incoming + derivative.ownResults;
  size_t taken = 0;
  auto takeKept = [&]() -> const DLTensor * {
    if (kept)
      return *kept++;
    return &recorded.emplace_back(tape.kept.at(taken++).toDLPack());
  };
  for (size_t i = 0; const Tape::Argument &argument : tape.arguments) {
    bool isRead = derivative.savesParameter[i++];
    const DLTensor *tensor = isRead ? takeKept() : nullptr;
    if (isRead && !tensor)
      refuseArgument("the backward needs " + argument.view->describe() +
                     " among the kept tensors");
    if (isRead)
      requireShape(*tensor, argument.view->shape, [&] {
        return "the kept '" + std::string(argument.view->name) + "'";
      });
    if (argument.view && !isRead && tape.isOfTensors() && anyComesIn) {
      DLTensor &unread = recorded.emplace_back(argument.view->toDLPack());
      unread.device = View::findDevice(**first, "gradient");
      unread.byte_offset = unreadOffset;
      tensor = &unread;
    }
    if (argument.view)
      addTensor(tensor);
    else
      arguments.push_back(argument.value);
  }
  for (size_t i = 0; i < derivative.results.size(); ++i) {
    const DLTensor *result = derivative.savesResult[i] ? takeKept() : nullptr;
    if (derivative.savesResult[i] && !result)
      refuseArgument(
          "the backward needs result " + std::to_string(i) + " of its forward" +
          (i < derivative.ownResults ? "" : ", which is a saved tensor"));
    addResult(result, i, "result ");
  }
  for (size_t i = 0; i < derivative.ownResults; ++i)
    addResult(incoming[i], i, "the gradient of result ");
  for (size_t i = 0; i < tape.arguments.size(); ++i)
    addGradient(outgoing[i], i);
  if (gradients.empty() || !anyComesIn)
    refuseArgument("a backward needs a gradient to come in, and one to go out");
  arguments.push_back({NORMC_VALUE_INT, {.integer = tape.broadcast.width}});

  call.args = arguments.data();
  call.arg_count = arguments.size();
  call.results = gradients.data();
  call.result_count = gradients.size();
  call.allocate = nullptr;
  call.flags &= ~uint32_t{NORMC_CALL_RETURN_UPDATES};
}

void BackwardCall::addTensor(const DLTensor *tensor) {
  arguments.push_back({tensor ? NORMC_VALUE_CONST_TENSOR : NORMC_VALUE_NONE,
                       {.tensor = tensor}});
}

void BackwardCall::addResult(const DLTensor *tensor, size_t index,
                             const char *role) {
  if (tensor)
    requireShape(*tensor, tape.shapeOf(index),
                 [&] { return role + std::to_string(index); });
  addTensor(tensor);
}

void BackwardCall::addGradient(const DLTensor *tensor, size_t parameter) {
  if (!tensor)
    return addTensor(nullptr);
  const std::string &name =
      tape.derivative.forward->declaration.parameters[parameter].name;
  if (!tape.derivative.wanted[parameter])
    refuseArgument("the derivative was not made for a gradient of '" + name +
                   "'");
  requireShape(*tensor, tape.arguments[parameter].view->shape,
               [&] { return "the gradient of '" + name + "'"; });
  arguments.push_back({NORMC_VALUE_DTYPE, {.dtype = tensor->dtype}});
  gradients.push_back(tensor);
}

void BackwardCall::launch() const {
  if (std::ranges::count(tape.broadcast.leading, 0) == 0)
    return BoundCall(*tape.derivative.backward, call, Purpose::Launch).launch();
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

#include "python/native/Backward.h"

#include "python/native/Autograd.h"
#include "python/native/Errors.h"
#include "python/native/Launch.h"
#include "support/DType.h"

#include <algorithm>
#include <array>
#include <utility>

namespace normc::python {

// What the forward leaves behind ---------------------------------------------

Backward::Backward(const Definition &definition, const normc_call &call,
                   std::span<const Tensor> inputs, Wanted wanted,
                   nb::object schedule)
    : name(nb::borrow(definition.getName())), handle(definition.getHandle()),
      kernel(definition.getKernel()), schedule(std::move(schedule)),
      launchFlags(call.flags) {
  std::vector<uint8_t> flags(wanted.size());
  std::ranges::transform(wanted, flags.begin(),
                         [](const auto &dtype) { return dtype.has_value(); });
  check(normc_differentiate(kernel, &call, flags.data(), &derivative));

  arguments.reserve(call.arg_count);
  gradients.reserve(inputs.size());
  auto input = inputs.begin();
  for (size_t i = 0; i < call.arg_count; ++i) {
    if (!holdsTensor(call.args[i])) {
      keepConstant(call.args[i]);
      continue;
    }
    keepTensor(*input, normc_derivative_reads_argument(derivative, i) != 0);
    if (std::span shape = input->getShape();
        !shape.empty() && shape.back() != 1)
      width = shape.back();
    if (wanted[i])
      addGradient(i, *input, *wanted[i]);
    ++input;
  }
}

void Backward::keepConstant(normc_value value) {
  nb::object owner;
  if (value.kind == NORMC_VALUE_STRING) {
    nb::bytes copy(value.as.string);
    value.as.string = copy.c_str();
    owner = std::move(copy);
  }
  arguments.push_back({Argument::Source::Constant, value, std::move(owner)});
}

void Backward::keepTensor(const Tensor &tensor, bool isRead) {
  if (!isRead)
    arguments.push_back({Argument::Source::Unread});
  else if (tensor.isTorch() || tensor.getLibrary() == Library::StandIn)
    arguments.push_back({Argument::Source::Saved});
  else
    arguments.push_back(
        {Argument::Source::Foreign, {}, nb::borrow(tensor.getObject())});
}

void Backward::addGradient(size_t parameter, const Tensor &operand,
                           DLDataType dtype) {
  auto firstEqual = [&](size_t index) {
    return normc_derivative_same_gradient(derivative, index);
  };
  std::span shape = operand.getShape();
  auto twin = std::ranges::find_if(gradients, [&](const Gradient &earlier) {
    return firstEqual(earlier.parameter) == firstEqual(parameter) &&
           fromDLPack(earlier.dtype) == fromDLPack(dtype) &&
           std::ranges::equal(earlier.shape, shape);
  });
  Gradient gradient{parameter, dtype, {shape.begin(), shape.end()}};
  if (twin != gradients.end())
    gradient.twin = twin - gradients.begin();
  gradients.push_back(std::move(gradient));
}

nb::tuple Backward::selectSaved(std::span<const Tensor> inputs,
                                const nb::tuple &results) const {
  nb::list saved;
  auto input = inputs.begin();
  for (const Argument &argument : arguments) {
    if (argument.source == Argument::Source::Saved)
      saved.append(input->getObject());
    if (argument.source != Argument::Source::Constant)
      ++input;
  }
  for (size_t i = 0; i < countForwardResults(); ++i) {
    if (!normc_derivative_reads_result(derivative, i))
      continue;
    if (i >= results.size() || results[i].is_none())
      raiseArgumentError("the backward of %U() needs result %zu of its forward",
                         name.ptr(), i);
    saved.append(results[i]);
  }
  return nb::tuple(saved);
}

nb::tuple Backward::findTwins() const {
  nb::list twins;
  for (const Gradient &gradient : gradients)
    twins.append(gradient.twin.value_or(twins.size()));
  return nb::tuple(twins);
}

// The launch -----------------------------------------------------------------

void Backward::bind(const nb::tuple &saved, const nb::tuple &incoming,
                    std::pmr::vector<Tensor> &tensors,
                    std::pmr::vector<normc_value> &values) const {
  size_t count = arguments.size() + countForwardResults() + countResults();
  // `values` points into `tensors`, which therefore must not grow later.
  tensors.reserve(arguments.size() + saved.size() + countResults());
  values.reserve(count + arguments.size() + 1);
  auto addTensor = [&](nb::handle object, const char *role) {
    if (object.is_none()) {
      values.push_back({NORMC_VALUE_NONE});
      return;
    }
    Tensor &tensor = tensors.emplace_back(Tensor::from(object, role));
    values.push_back({NORMC_VALUE_CONST_TENSOR, {.tensor = &tensor.getView()}});
  };
  size_t savedCount = 0;
  auto nextSaved = [&] {
    return own(PySequence_GetItem(saved.ptr(), savedCount++));
  };

  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument &argument = arguments[i];
    if (argument.source == Argument::Source::Constant)
      values.push_back(argument.value);
    else if (argument.source == Argument::Source::Unread)
      values.push_back({NORMC_VALUE_NONE});
    else
      addTensor(argument.source == Argument::Source::Saved ? nextSaved()
                                                           : argument.owner,
                normc_kernel_parameter_name(kernel, i));
  }
  for (size_t i = 0; i < countForwardResults(); ++i)
    addTensor(normc_derivative_reads_result(derivative, i) ? nextSaved()
                                                           : nb::none(),
              "saved result");
  bool isPrecompiled = normc_derivative_get_parts(derivative).precompiled != 0;
  for (size_t i = 0; i < countResults(); ++i) {
    nb::object gradient = incoming[i];
    if (isPrecompiled && !gradient.is_none())
      gradient = gradient.attr("contiguous")();
    addTensor(gradient, "gradient");
  }

  values.resize(count + arguments.size(), {NORMC_VALUE_NONE});
  for (const Gradient &gradient : gradients)
    if (!gradient.twin)
      values[count + gradient.parameter] = {NORMC_VALUE_DTYPE,
                                            {.dtype = gradient.dtype}};
  values.push_back({NORMC_VALUE_INT, {.integer = width}});
}

nb::tuple
Backward::allocateGradients(DLDevice device, Results &results,
                            std::pmr::vector<const DLTensor *> &views) const {
  nb::list objects;
  for (const Gradient &gradient : gradients) {
    if (gradient.twin) {
      objects.append(objects[*gradient.twin]);
      continue;
    }
    views.push_back(
        &results.allocate({.index = views.size(),
                           .count = gradients.size(),
                           .device = device,
                           .dtype = gradient.dtype,
                           .ndim = static_cast<int32_t>(gradient.shape.size()),
                           .shape = gradient.shape.data()}));
    objects.append(results.getAllocated().back().getObject());
  }
  return nb::tuple(objects);
}

static bool hasNoRows(const Tensor &tensor) {
  std::span shape = tensor.getShape();
  return !shape.empty() &&
         std::ranges::count(shape.first(shape.size() - 1), 0) > 0;
}

nb::tuple Backward::launch(const nb::tuple &saved,
                           const nb::tuple &incoming) const {
  std::span given(&PyTuple_GET_ITEM(incoming.ptr(), 0), incoming.size());
  auto isNone = [](PyObject *object) { return object == Py_None; };
  // Autograd adds an entry for each scalar that the forward has saved.
  if (given.size() < countResults() ||
      !std::ranges::all_of(given.subspan(countResults()), isNone))
    raiseArgumentError("%U() has %zu result(s), but got %zu gradient(s)",
                       name.ptr(), countResults(), given.size());
  if (gradients.empty() || std::ranges::all_of(given, isNone))
    return nb::tuple(nb::make_tuple(nb::none()) * nb::int_(gradients.size()));

  std::array<std::byte, 8192> buffer;
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  std::pmr::vector<Tensor> tensors(&memory);
  std::pmr::vector<normc_value> values(&memory);
  bind(saved, incoming, tensors, values);
  void *stream = Tensor::openArguments(tensors);
  refuseTangents(name, tensors);

  bool isObserved = hasDispatchModes();
  Results results({}, {}, tensors, isObserved, memory);
  std::pmr::vector<const DLTensor *> views(&memory);
  nb::tuple outgoing =
      allocateGradients(tensors.back().getView().device, results, views);
  if (std::ranges::any_of(tensors, hasNoRows)) {
    for (const Tensor &gradient : results.getAllocated())
      gradient.getObject()[nb::ellipsis()] = 0;
    return outgoing;
  }

  // PyTorch reuses freed memory in stream order, so scratch may go at once.
  Results scratch({}, {}, tensors, isObserved, memory);
  launchAllocating(normc_derivative_get_parts(derivative).backward,
                   {.size = sizeof(normc_call),
                    .args = values.data(),
                    .arg_count = values.size(),
                    .results = views.data(),
                    .result_count = views.size(),
                    .stream = stream,
                    .schedule = schedule.is_valid()
                                    ? nb::cast<const char *>(schedule)
                                    : nullptr,
                    .flags = launchFlags},
                   scratch);
  issueWarnings();
  return outgoing;
}

} // namespace normc::python

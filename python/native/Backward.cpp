#include "python/native/Backward.h"

#include "python/native/Autograd.h"
#include "python/native/Errors.h"
#include "python/native/Launch.h"

#include <algorithm>
#include <array>
#include <utility>

namespace normc::python {

/// PyTorch takes an empty tensor for contiguous, whatever its strides are.
static nb::object makeContiguous(nb::handle tensor) {
  return nb::cast<int64_t>(tensor.attr("numel")())
             ? tensor.attr("contiguous")()
             : tensor.attr("new_empty")(tensor.attr("shape"));
}

Backward::Backward(normc_tape *tape, const Definition &definition,
                   const normc_call &call, std::span<const Tensor> inputs,
                   nb::object schedule)
    : name(nb::borrow(definition.getName())), handle(definition.getHandle()),
      fingerprint(definition.getFingerprint()), tape(tape, normc_tape_free),
      schedule(std::move(schedule)), launchFlags(call.flags) {
  kept.reserve(inputs.size());
  gradients.reserve(inputs.size());
  for (size_t i = 0, next = 0; i < call.arg_count; ++i) {
    if (!holdsTensor(call.args[i]))
      continue;
    const Tensor &input = inputs[next++];
    bool isSaved = input.isTorch() || input.getLibrary() == Library::StandIn;
    if (normc_derivative_reads_argument(getDerivative(), i))
      kept.push_back({next - 1, definition.getParameters()[i].name,
                      nb::borrow(isSaved ? nb::handle() : input.getObject())});
    size_t index = normc_tape_gradient_index(tape, i);
    if (index == SIZE_MAX)
      continue;
    for (size_t result = 0; result < countResults(); ++result)
      if (!normc_tape_reaches(tape, result, i))
        unrelated.emplace_back(result, gradients.size());
    gradients.push_back(index);
  }
}

void Backward::setDType(size_t parameter, DLDataType dtype) {
  dtypes.resize(normc_tape_gradient_count(tape.get()));
  dtypes[normc_tape_gradient_index(tape.get(), parameter)] = dtype;
}

nb::tuple Backward::selectSaved(std::span<const Tensor> inputs,
                                const nb::tuple &results) const {
  nb::list saved;
  for (const Kept &argument : kept)
    if (!argument.foreign.is_valid())
      saved.append(inputs[argument.input].getObject());
  size_t count = countResults() + normc_derivative_saved_count(getDerivative());
  for (size_t i = 0; i < count; ++i) {
    if (!normc_derivative_reads_result(getDerivative(), i))
      continue;
    if (i >= results.size() || results[i].is_none())
      raiseArgumentError("the backward of %U() needs result %zu of its forward",
                         name.ptr(), i);
    saved.append(results[i]);
  }
  return nb::tuple(saved);
}

nb::object Backward::findReached() const {
  if (unrelated.empty())
    return nb::none();
  nb::list reached;
  for (size_t result = 0; result < countResults(); ++result) {
    nb::list own;
    for (size_t i = 0; i < gradients.size(); ++i)
      if (!std::ranges::count(unrelated, std::pair(result, i)))
        own.append(i);
    reached.append(own);
  }
  return reached;
}

nb::tuple Backward::findTwins() const {
  nb::list twins;
  for (size_t index : gradients)
    twins.append(std::ranges::find(gradients, index) - gradients.begin());
  return nb::tuple(twins);
}

static nb::tuple toTuple(const int64_t *items, size_t count) {
  nb::list list;
  for (int64_t item : std::span(items, count))
    list.append(item);
  return nb::tuple(list);
}

static nb::object toTorch(DLDataType dtype) {
  std::string name(nameOf(fromDLPack(dtype).value_or(DType::Bool)));
  return getTorch().glue.attr("dtype_named")(name.c_str());
}

/// A tensor becomes a `StandIn`.
static nb::object toObject(const normc_value &value) {
  switch (value.kind) {
  case NORMC_VALUE_DEFAULT:
  case NORMC_VALUE_NONE:
    return nb::none();
  case NORMC_VALUE_BOOL:
    return nb::bool_(value.as.integer != 0);
  case NORMC_VALUE_INT:
    return nb::int_(value.as.integer);
  case NORMC_VALUE_FLOAT:
    return nb::float_(value.as.real);
  case NORMC_VALUE_STRING:
    return nb::str(value.as.string);
  case NORMC_VALUE_DTYPE:
    return toTorch(value.as.dtype);
  case NORMC_VALUE_INTEGERS:
    return toTuple(value.as.integers->items, value.as.integers->count);
  default:
    const DLTensor &tensor = *value.as.tensor;
    return getPackage().standInType(toTuple(tensor.shape, tensor.ndim),
                                    toTorch(tensor.dtype),
                                    toTuple(tensor.strides, tensor.ndim));
  }
}

nb::tuple Backward::describeCall(const nb::tuple &saved) const {
  normc_kernel *kernel = unwrapKernel(handle);
  nb::dict arguments, wanted;
  nb::list results;
  size_t next = 0;
  auto read = kept.begin();
  for (size_t i = 0; i < normc_kernel_parameter_count(kernel); ++i) {
    DLTensor layout;
    normc_value value = normc_tape_argument(tape.get(), i, &layout);
    if (value.kind == NORMC_VALUE_DEFAULT)
      continue;
    nb::str keyword(normc_kernel_parameter_name(kernel, i));
    if (!normc_derivative_reads_argument(getDerivative(), i))
      arguments[keyword] = toObject(value);
    else if (nb::object foreign = read++->foreign; foreign.is_valid())
      arguments[keyword] = foreign;
    else
      arguments[keyword] = saved[next++];
    if (size_t own = normc_tape_gradient_index(tape.get(), i); own != SIZE_MAX)
      wanted[keyword] = dtypes.empty() ? nb::none() : toTorch(dtypes[own]);
  }
  size_t count = countResults() + normc_derivative_saved_count(getDerivative());
  for (size_t i = 0; i < count; ++i)
    results.append(normc_derivative_reads_result(getDerivative(), i)
                       ? nb::object(saved[next++])
                       : nb::none());
  return nb::make_tuple(handle, fingerprint, arguments, wanted, results);
}

nb::tuple Backward::launch(const nb::tuple &saved,
                           const nb::tuple &incoming) const {
  std::array<std::byte, 8192> buffer;
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  std::pmr::vector<nb::handle> items(incoming.size(), &memory);
  for (size_t i = 0; nb::handle &item : items)
    item = incoming[i++];
  std::span given(items);
  auto isNone = [](nb::handle object) { return object.is_none(); };
  // Autograd adds an entry for each scalar that the forward has saved.
  if (given.size() < countResults() ||
      !std::ranges::all_of(given.subspan(countResults()), isNone))
    raiseArgumentError("%U() has %zu result(s), but got %zu gradient(s)",
                       name.ptr(), countResults(), given.size());
  if (std::ranges::all_of(given, isNone))
    return nb::tuple(nb::make_tuple(nb::none()) * nb::int_(gradients.size()));

  std::pmr::vector<Tensor> tensors(&memory);
  std::pmr::vector<const DLTensor *> views(&memory);
  // `views` points into `tensors`, which therefore must not grow later.
  tensors.reserve(kept.size() + saved.size() + countResults());
  views.reserve(tensors.capacity());
  auto add = [&](nb::handle object, const char *role) {
    views.push_back(
        object.is_none()
            ? nullptr
            : &tensors.emplace_back(Tensor::from(object, role)).getView());
  };
  size_t next = 0;
  auto nextSaved = [&] { return own(PySequence_GetItem(saved.ptr(), next++)); };
  for (const Kept &argument : kept)
    add(argument.foreign.is_valid() ? argument.foreign : nextSaved(),
        argument.name);
  size_t count = countResults() + normc_derivative_saved_count(getDerivative());
  for (size_t i = 0; i < count; ++i)
    if (normc_derivative_reads_result(getDerivative(), i))
      add(nextSaved(), "saved result");
  size_t keptCount = views.size();
  bool isPrecompiled = normc_derivative_is_precompiled(getDerivative()) != 0;
  for (nb::handle gradient : given.first(countResults()))
    add(isPrecompiled && !gradient.is_none() ? makeContiguous(gradient)
                                             : nb::borrow(gradient),
        "gradient");
  void *stream = Tensor::openArguments(tensors);

  Results results({}, {}, tensors, hasDispatchModes(), memory);
  results.dtypes = dtypes;
  launchAllocating({.size = sizeof(normc_call),
                    .stream = stream,
                    .schedule = schedule.is_valid()
                                    ? nb::cast<const char *>(schedule)
                                    : nullptr,
                    .flags = launchFlags},
                   results, [&](const normc_call *call) {
                     return normc_tape_backward(tape.get(), views.data(),
                                                views.data() + keptCount, call);
                   });
  issueWarnings();
  nb::list outgoing;
  for (size_t index : gradients)
    outgoing.append(results.getAllocated()[index].getObject());
  return nb::tuple(outgoing);
}

} // namespace normc::python

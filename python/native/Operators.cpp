// A call in its parts: the types of its results, its forward and its backward.
// PyTorch's operators need them one at a time, and outside autograd.

#include "python/native/Autograd.h"
#include "python/native/Backward.h"
#include "python/native/Call.h"
#include "python/native/Errors.h"
#include "python/native/Kernel.h"
#include "python/native/Module.h"
#include "python/native/Scalars.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace normc::python {

/// The last of `values` belong to `keywords`. The call borrows them.
static Call makeCall(nb::handle kernel, const nb::tuple &values,
                     const nb::tuple &keywords) {
  if (keywords.size() > values.size())
    raiseArgumentError("a call has more keywords than values");
  std::vector<PyObject *> items;
  items.reserve(values.size());
  for (nb::handle value : values)
    items.push_back(value.ptr());
  return {getDefinition(kernel),
          {items.data(), items.size() - keywords.size(), keywords.ptr()}};
}

static size_t findFloatingTensor(const Call &call, nb::handle parameter) {
  std::span values = call.getValues();
  int64_t index = convertIndex(parameter).value_or(-1);
  if (index < 0 || index >= std::ssize(values) || !holdsTensor(values[index]) ||
      !isFloating(*values[index].as.tensor))
    raiseArgumentError("argument %R of %U() is not a floating-point tensor, "
                       "so it has no gradient",
                       parameter.ptr(), call.getDefinition().getName());
  return index;
}

/// One for each argument, or none if no parameter's gradient is wanted.
template <typename Parameters>
static std::vector<uint8_t> flagWanted(const Call &call,
                                       const Parameters &wanted) {
  std::vector<uint8_t> flags(nb::len(wanted) ? call.getValues().size() : 0);
  for (nb::handle parameter : wanted)
    flags[findFloatingTensor(call, parameter)] = 1;
  return flags;
}

static nb::object describe(nb::handle kernel, const nb::tuple &values,
                           const nb::tuple &keywords, const nb::tuple &wanted) {
  Call call = makeCall(kernel, values, keywords);
  const Definition &definition = call.getDefinition();
  if (!definition.hasResults())
    raiseArgumentError("%U is a pointer-level kernel, which no graph can hold",
                       definition.getName());
  for (const Tensor &input : call.getInputs())
    if (input.getLibrary() != Library::StandIn)
      raiseArgumentError("the default of '%s' is a tensor, which a graph of "
                         "%U() would not see; pass it as an argument",
                         input.getName(), definition.getName());
  std::vector<uint8_t> flags = flagWanted(call, wanted);
  return nb::module_::import_("json").attr("loads")(
      fetchText(normc_describe_results, definition.getKernel(), &call.getCall(),
                flags.empty() ? nullptr : flags.data()));
}

static nb::object describeAxes(nb::handle kernel, const nb::tuple &values,
                               const nb::tuple &keywords) {
  Call call = makeCall(kernel, values, keywords);
  return nb::module_::import_("json").attr("loads")(fetchText(
      normc_describe_axes, call.getDefinition().getKernel(), &call.getCall()));
}

static nb::object launch(nb::handle kernel, const nb::tuple &values,
                         const nb::tuple &keywords, const nb::tuple &wanted) {
  Call call = makeCall(kernel, values, keywords);
  call.returnUpdates();
  const normc_derivative *derivative = nullptr;
  if (!wanted.empty())
    check(normc_differentiate(call.getDefinition().getKernel(), &call.getCall(),
                              flagWanted(call, wanted).data(), &derivative));
  return call.launchUnrecorded(derivative);
}

static nb::tuple prepareBackward(nb::handle kernel, const nb::tuple &values,
                                 const nb::tuple &keywords,
                                 const nb::dict &dtypes,
                                 const nb::tuple &results) {
  Call call = makeCall(kernel, values, keywords);
  if (dtypes.empty())
    raiseArgumentError("a backward needs a gradient to go out");
  normc_tape *tape = nullptr;
  check(normc_tape_describe(call.getDefinition().getKernel(), &call.getCall(),
                            flagWanted(call, dtypes.keys()).data(), &tape));
  Backward backward(tape, call.getDefinition(), call.getCall(),
                    call.getInputs(), call.getBackwardSchedule());
  for (auto [parameter, object] : dtypes) {
    std::optional<DType> dtype = convertDType(object);
    if (!dtype)
      raiseArgumentError("a gradient cannot have the dtype %R", object.ptr());
    backward.setDType(findFloatingTensor(call, parameter), toDLPack(*dtype));
  }
  nb::tuple saved = backward.selectSaved(call.getInputs(), results);
  return nb::make_tuple(std::move(backward), saved);
}

/// The address of a tensor's first byte, and of the one after its last.
static std::pair<int64_t, int64_t> findBounds(const Tensor &tensor) {
  const DLTensor &view = tensor.getView();
  auto address = static_cast<int64_t>(reinterpret_cast<uint64_t>(view.data) +
                                      view.byte_offset);
  if (std::ranges::count(tensor.getShape(), 0) > 0)
    return {address, address};
  int64_t below = 0, above = 1, count = 1;
  for (int axis = view.ndim; axis-- > 0;) {
    int64_t reach =
        (view.strides ? view.strides[axis] : count) * (view.shape[axis] - 1);
    (reach < 0 ? below : above) += reach;
    count *= view.shape[axis];
  }
  int64_t size = bytesOf(view.dtype);
  return {address + below * size, address + above * size};
}

static nb::list findSpans(nb::handle kernel, const nb::tuple &values,
                          const nb::tuple &keywords) {
  Call call = makeCall(kernel, values, keywords);
  // This also refuses a shape whose bounds would overflow.
  std::vector<bool> stored = call.findStored();
  nb::list spans;
  for (const Tensor &tensor : call.getInputs()) {
    auto [begin, end] = findBounds(tensor);
    DLDeviceType device = tensor.getView().device.device_type;
    bool isOnHost =
        device == kDLCPU || device == kDLCUDAHost || device == kDLROCMHost;
    bool isStored = stored[spans.size()];
    spans.append(
        nb::make_tuple(tensor.getObject(), begin, end, isStored, isOnHost));
  }
  return spans;
}

static double timeLaunch(nb::handle kernel, const nb::tuple &values,
                         const nb::tuple &keywords, nb::handle grid,
                         const nb::list &offsets) {
  Call call = makeCall(kernel, values, keywords);
  GridExtents extents{};
  return call.timeGrid(findGrid(grid, call, extents), offsets);
}

static nb::list race(size_t count, nb::handle time) {
  struct Timer {
    nb::handle time;
    std::exception_ptr failure;
  } timer{time};
  std::vector<double> least(count);
  check(normc_race(
      count,
      [](void *context, size_t index) {
        auto &self = *static_cast<Timer *>(context);
        try {
          return self.failure ? HUGE_VAL : nb::cast<double>(self.time(index));
        } catch (const std::exception &) {
          self.failure = std::current_exception();
          return HUGE_VAL;
        }
      },
      &timer, least.data()));
  if (timer.failure)
    std::rethrow_exception(timer.failure);
  nb::list times;
  for (double each : least)
    times.append(each);
  return times;
}

static nb::list listConstexprs(nb::handle kernel) {
  std::shared_ptr<const Definition> definition = getDefinition(kernel);
  nb::list indices;
  for (size_t i = 0; i < definition->getParameters().size(); ++i)
    if (normc_kernel_parameter_is_constexpr(definition->getKernel(), i))
      indices.append(i);
  return indices;
}

static nb::list listNumberTypes(nb::handle kernel) {
  std::shared_ptr<const Definition> definition = getDefinition(kernel);
  nb::list names;
  for (size_t i = 0; i < definition->getParameters().size(); ++i) {
    const char *name = normc_kernel_parameter_dtype(definition->getKernel(), i);
    names.append(name ? nb::object(nb::str(name)) : nb::none());
  }
  return names;
}

static bool carriesGradient(nb::handle object) {
  std::optional<DType> dtype = convertDType(object);
  return dtype &&
         isFloating({.device = {kDLCPU, 0}, .dtype = toDLPack(*dtype)});
}

void bindOperators(nb::module_ &module) {
  nb::class_<Backward>(module, "Backward", nb::is_final())
      .def_prop_ro("name", &Backward::getName)
      .def_prop_ro("reached", &Backward::findReached)
      .def_prop_ro("result_count", &Backward::countResults)
      .def_prop_ro("twins", &Backward::findTwins)
      .def("describe_call", &Backward::describeCall)
      .def("launch", &Backward::launch);
  module.def("carries_gradient", carriesGradient);
  module.def("constexprs", listConstexprs);
  module.def("describe", describe);
  module.def("describe_axes", describeAxes);
  module.def("find_spans", findSpans);
  module.def("is_of_tensors", [](nb::handle kernel) {
    return getDefinition(kernel)->isOfTensors();
  });
  module.def("launch", launch);
  module.def("number_types", listNumberTypes);
  module.def("prepare_backward", prepareBackward);
  module.def("race", race);
  module.def("time_launch", timeLaunch);
}

} // namespace normc::python

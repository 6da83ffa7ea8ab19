#include "python/native/Call.h"

#include "normc/tooling.h"
#include "python/native/Autograd.h"
#include "python/native/Errors.h"
#include "python/native/Gil.h"
#include "python/native/Launch.h"
#include "python/native/Scalars.h"

#include <algorithm>
#include <string>
#include <utility>

namespace normc::python {

Call::Call(std::shared_ptr<const Definition> callee, Arguments arguments,
           Interception interception)
    : definition(std::move(callee)),
      mayIntercept(interception == Interception::Allowed) {
  bind(arguments);
  convert();
  if (!intercepted && std::ranges::any_of(tensors, &Tensor::isTorch))
    noticeTracing();
}

/// A trace would record the allocation of a result, but not the launch.
void Call::noticeTracing() {
  const Torch &torch = getTorch();
  isObserved = hasDispatchModes();
  if (torch.isTracing().is(Py_True)) {
    intercepted = mayIntercept && definition->hasResults() &&
                  torch.glue.attr("is_exporting_to_onnx")().is(Py_True);
    if (!intercepted)
      raiseArgumentError("%U() cannot be recorded by torch.jit.trace",
                         definition->getName());
  } else if (isObserved && mayIntercept) {
    intercepted = torch.glue.attr("is_building_graph")().is(Py_True);
  }
}

/// The keywords of a call are interned already, unless they come from a
/// dictionary.
static nb::object internKeyword(nb::handle keyword) {
  PyObject *text = own(PyUnicode_FromObject(keyword.ptr())).release().ptr();
  PyUnicode_InternInPlace(&text);
  return nb::steal(text);
}

void Call::bind(Arguments arguments) {
  size_t count = definition->getParameters().size();
  if (arguments.positionalCount > count)
    raiseArgumentError("%U() takes at most %zu arguments, but got %zu",
                       definition->getName(), count, arguments.positionalCount);
  objects.resize(count);
  std::copy_n(arguments.values, arguments.positionalCount, objects.begin());
  if (!arguments.keywords)
    return;

  PyObject *const *next = arguments.values + arguments.positionalCount;
  for (Py_ssize_t i = 0, end = PyTuple_Size(arguments.keywords); i < end; ++i) {
    nb::object keyword = internKeyword(PyTuple_GetItem(arguments.keywords, i));
    nb::handle value = next[i];
    if (std::optional<size_t> index = definition->findParameter(keyword)) {
      if (objects[*index].is_valid())
        raiseArgumentError("%U() got two values for '%U'",
                           definition->getName(), keyword.ptr());
      objects[*index] = value;
    } else if (!bindOption(keyword, value)) {
      raiseUnknownKeyword(keyword);
    }
  }
}

static int32_t convertNumWarps(nb::handle value) {
  std::optional<int64_t> count = convertIndex(value);
  if (!count || *count < 1 || !std::in_range<int32_t>(*count))
    raiseArgumentError("num_warps must be a positive integer, not %R",
                       value.ptr());
  return static_cast<int32_t>(*count);
}

static nb::object getScheduleText(nb::handle value) {
  if (!nb::isinstance(value, getPackage().scheduleType))
    raiseArgumentError("schedule must be a normc.Schedule, not %U",
                       getTypeName(value).ptr());
  return value.attr(getNames().text);
}

/// The options of Triton's launches that can change no result.
static bool isTritonOption(nb::handle keyword) {
  return std::ranges::any_of(
      std::array{"num_stages", "num_ctas", "maxnreg", "debug", "waves_per_eu",
                 "matrix_instr_nonkdim", "kpack", "schedule_hint",
                 "allow_flush_denorm"},
      [&](const char *option) {
        return PyUnicode_CompareWithASCIIString(keyword.ptr(), option) == 0;
      });
}

/// None leaves an option on.
static bool isTurnedOff(nb::handle value) {
  return !value.is_none() && !nb::bool_(value);
}

bool Call::bindOption(nb::handle keyword, nb::handle value) {
  const Names &names = getNames();
  if (keyword.is(names.out) && definition->hasResults()) {
    if (!value.is_none())
      out = value;
  } else if (keyword.is(names.numWarps)) {
    if (!value.is_none())
      call.num_warps = convertNumWarps(value);
  } else if (keyword.is(names.schedule)) {
    if (!value.is_none()) {
      scheduleText = getScheduleText(value);
      call.schedule = nb::cast<const char *>(scheduleText);
    }
  } else if (keyword.is(names.launchPdl)) {
    if (isTurnedOff(value))
      call.flags |= NORMC_CALL_NO_PDL;
  } else if (keyword.is(names.fpFusion) && !definition->hasResults()) {
    if (isTurnedOff(value))
      call.flags |= NORMC_CALL_NO_FP_FUSION;
  } else if (keyword.is(names.backwardSchedule) && definition->hasResults()) {
    if (!value.is_none())
      backwardScheduleText = getScheduleText(value);
  } else {
    return !definition->hasResults() && isTritonOption(keyword);
  }
  return true;
}

void Call::raiseUnknownKeyword(nb::handle keyword) const {
  std::string known;
  for (const Definition::Parameter &parameter : definition->getParameters())
    known.append(known.empty() ? "" : ", ").append(parameter.name);
  raiseArgumentError("%U() has no parameter '%U'; it takes (%s)",
                     definition->getName(), keyword.ptr(), known.c_str());
}

normc_value Call::convertIntegers(nb::handle sequence, const char *name) {
  nb::tuple given(sequence);
  std::pmr::polymorphic_allocator<> allocator(&memory);
  auto *items = allocator.allocate_object<int64_t>(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    std::optional<int64_t> item = convertIndex(given[i]);
    if (!item)
      raiseArgumentError("'%s' of %U() may hold only integers, not %U; pass "
                         "each tensor as an argument of its own",
                         name, definition->getName(),
                         getPackage().interop.attr("describe")(given[i]).ptr());
    items[i] = *item;
  }
  return {
      NORMC_VALUE_INTEGERS,
      {.integers = allocator.new_object<normc_integers>(items, given.size())}};
}

normc_value Call::convertArgument(nb::handle object, const char *name) {
  if (std::optional<normc_value> value = convertBuiltin(object, name))
    return *value;
  if (const TensorType *type = TensorType::of(object, name))
    return {NORMC_VALUE_TENSOR,
            {.tensor = &tensors.emplace_back(object, *type, name).getView()}};
  if (definition->isOfTensors() &&
      (PyTuple_Check(object.ptr()) || PyList_Check(object.ptr())))
    return convertIntegers(object, name);
  if (std::optional<normc_value> value = convertForeign(object, name))
    return *value;
  if (mayIntercept &&
      getPackage().interop.attr("is_symbolic")(object).is(Py_True)) {
    intercepted = true;
    return {};
  }
  raiseArgumentError("'%s' of %U() must be a tensor, a number, a string, a "
                     "supported dtype or None, not %U",
                     name, definition->getName(),
                     getPackage().interop.attr("describe")(object).ptr());
}

void Call::convert() {
  bool outIsTuple = out.is_valid() && PyTuple_Check(out.ptr());
  size_t outCount = outIsTuple ? nb::len(out) : 1;
  if (outCount == 0)
    raiseArgumentError("'out' is empty; it needs an entry for each result");
  // `values` points into `tensors`, which therefore must not grow later.
  tensors.reserve(objects.size() + outCount);
  values.resize(objects.size());

  for (size_t i = 0; i < objects.size(); ++i) {
    const Definition::Parameter &parameter = definition->getParameters()[i];
    nb::handle object =
        objects[i].is_valid() ? objects[i] : nb::handle(parameter.defaultValue);
    if (object.is_valid())
      values[i] = convertArgument(object, parameter.name);
  }
  inputCount = tensors.size();
  if (outIsTuple) {
    for (nb::handle entry : nb::borrow<nb::tuple>(out))
      if (!entry.is_none())
        tensors.push_back(Tensor::from(entry, "out"));
  } else if (out.is_valid()) {
    tensors.push_back(Tensor::from(out, "out"));
  }

  intercepted |=
      mayIntercept && (std::ranges::any_of(tensors, &Tensor::isVirtual) ||
                       areTransformed(tensors));
  if (intercepted)
    return;
  try {
    call.stream = Tensor::openArguments(tensors, !definition->hasResults());
  } catch (const nb::python_error &) {
    intercepted = mayIntercept && lackMemory(tensors);
    if (intercepted)
      return;
    throw;
  }
  auto input = tensors.begin();
  for (normc_value &value : values)
    if (value.kind == NORMC_VALUE_TENSOR) {
      if (input->isReadOnly() ||
          (definition->isOfTensors() && input->mayBeImmutable()))
        value.kind = NORMC_VALUE_CONST_TENSOR;
      ++input;
    }
  call.args = values.data();
  call.arg_count = values.size();
}

nb::dict Call::nameArguments() const {
  nb::dict named;
  auto object = objects.begin();
  for (const Definition::Parameter &parameter : definition->getParameters())
    if (nb::handle given = *object++;
        given.is_valid() || parameter.defaultValue.is_valid())
      named[parameter.keyword] =
          given.is_valid() ? given : nb::handle(parameter.defaultValue);
  return named;
}

/// Throws if a derivative would be lost in a way that no grad_fn can report.
bool Call::needsGradient() const {
  auto tracked = std::ranges::find_if(tensors, requiresGrad);
  if (tracked == tensors.end() || !getTorch().isGradEnabled().is(Py_True))
    return false;
  if (!getOutputs().empty())
    raiseArgumentError("%U() with out= does not support automatic "
                       "differentiation, but '%s' requires grad",
                       definition->getName(), tracked->getName());
  return true;
}

nb::object Call::launchRows() {
  if (!definition->hasResults())
    raiseArgumentError("%U is a pointer-level kernel; launch it with a grid, "
                       "as in %U[(programs,)](...)",
                       definition->getName(), definition->getName());
  nb::object results =
      needsGradient() ? launchRecorded(*definition, call, getInputs(),
                                       isObserved, backwardScheduleText, memory)
                      : launchUnrecorded();
  if (definition->isOfTensors())
    markUpdated();
  return results;
}

void Call::markUpdated() {
  std::pmr::vector<uint8_t> stored(values.size(), &memory);
  check(normc_find_updates(definition->getKernel(), &call, stored.data()));
  markStored(stored);
}

void Call::markStored(std::span<const uint8_t> stored) {
  auto input = tensors.begin();
  for (size_t i = 0; i < values.size(); ++i) {
    if (stored[i])
      markWritten(*input);
    input += holdsTensor(values[i]);
  }
}

nb::object Call::launchUnrecorded(const normc_derivative *derivative) {
  Results results(out, getOutputs(), getInputs(), isObserved, memory);
  call.results = results.getGivenViews().data();
  call.result_count = results.getGivenViews().size();
  launchAllocating(call, results, [&](const normc_call *whole) {
    return derivative ? normc_launch_forward(derivative, whole)
                      : normc_launch(definition->getKernel(), whole);
  });

  std::ranges::for_each(getOutputs(), markWritten);
  issueWarnings();
  return results.pack();
}

void Call::requirePointerLevel() const {
  if (definition->hasResults())
    raiseArgumentError("%U is a %s function; call it without a grid",
                       definition->getName(),
                       definition->isOfTensors() ? "tensor" : "row");
}

std::vector<bool> Call::findStored() const {
  requirePointerLevel();
  std::vector<uint8_t> byParameter(values.size());
  check(normc_find_stores(definition->getKernel(), &call, /*launches=*/0,
                          byParameter.data()));
  std::vector<bool> stored;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!holdsTensor(values[i]))
      continue;
    if (byParameter[i])
      tensors[stored.size()].requireWritable();
    stored.push_back(byParameter[i] != 0);
  }
  return stored;
}

double Call::timeGrid(std::span<const int64_t> grid, const nb::list &offsets) {
  for (size_t i = 0; i < inputCount; ++i)
    tensors[i].moveBy(nb::cast<int64_t>(offsets[i]));
  call.grid = grid.data();
  call.grid_rank = grid.size();
  double microseconds = 0;
  Results scratch({}, {}, getInputs(), isObserved, memory);
  launchAllocating(call, scratch, [&](const normc_call *whole) {
    return normc_time_launch(definition->getKernel(), whole, &microseconds);
  });
  return microseconds;
}

void Call::launchGrid(std::span<const int64_t> grid) {
  requirePointerLevel();
  refuseTangents(definition->getName(), tensors);
  // The library refuses a store to a read-only tensor itself.
  if (std::ranges::any_of(tensors, &Tensor::mayBeImmutable))
    findStored();
  call.grid = grid.data();
  call.grid_rank = grid.size();
  std::pmr::vector<uint8_t> stored(values.size(), &memory);
  normc_error *error = nullptr;
  {
    ReleasedGil gil;
    error = normc_find_stores(definition->getKernel(), &call, /*launches=*/1,
                              stored.data());
  }
  // The simulator may have stored before it met a fault.
  bool hasRun = (!error || normc_error_get_kind(error) == NORMC_ERROR_FAULT) &&
                std::ranges::count(grid, 0) == 0;
  if (hasRun)
    markStored(stored);
  check(error);
  issueWarnings();
}

} // namespace normc::python

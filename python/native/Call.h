// One call of a kernel: binds and converts its arguments, then launches it.
// This is the path whose host time matters, so it stays off the heap.

#ifndef NORMC_PYTHON_NATIVE_CALL_H
#define NORMC_PYTHON_NATIVE_CALL_H

#include "python/native/Definition.h"
#include "python/native/Tensor.h"

#include <array>
#include <memory>
#include <memory_resource>
#include <vector>

namespace normc::python {

/// Arguments as vectorcall passes them: the keywords' values come last.
struct Arguments {
  PyObject *const *values;
  size_t positionalCount;
  /// A tuple, or null.
  PyObject *keywords;
};

class Call {
public:
  /// Whether a call that PyTorch must see is left to the caller, or refused.
  enum class Interception : uint8_t { Allowed, Refused };

  Call(std::shared_ptr<const Definition> callee, Arguments arguments,
       Interception interception = Interception::Refused);

  /// Whether it is being traced or transformed, or has a tensor without memory,
  /// and so has to go through `normc._torch`. No other function may then be
  /// used.
  bool isIntercepted() const { return intercepted; }

  const Definition &getDefinition() const { return *definition; }
  const normc_call &getCall() const { return call; }
  /// The text of the backward's schedule, or null.
  nb::object getBackwardSchedule() const { return backwardScheduleText; }

  /// In parameter order.
  std::span<const normc_value> getValues() const { return values; }
  /// The tensors among them.
  std::span<const Tensor> getInputs() const {
    return std::span(tensors).first(inputCount);
  }

  /// A dict of the arguments by name, with the defaults.
  nb::dict nameArguments() const;

  /// As NORMC_CALL_RETURN_UPDATES, for a graph.
  void returnUpdates() { call.flags |= NORMC_CALL_RETURN_UPDATES; }

  /// Launches a row or a tensor function, and returns its results.
  nb::object launchRows();
  /// The same, unseen by autograd. With a derivative it launches the forward of
  /// that, and returns the saved results too.
  nb::object launchUnrecorded(const normc_derivative *derivative = nullptr);
  /// Launches a pointer-level kernel.
  void launchGrid(std::span<const int64_t> grid);
  /// Times that launch, with each input so many bytes further on. Autograd
  /// hears nothing of it.
  double timeGrid(std::span<const int64_t> grid, const nb::list &offsets);
  /// For each of its inputs, whether a pointer-level kernel would store to it.
  /// Throws if such a one may not be written.
  std::vector<bool> findStored() const;

private:
  void bind(Arguments arguments);
  bool bindOption(nb::handle keyword, nb::handle value);
  [[noreturn]] void raiseUnknownKeyword(nb::handle keyword) const;
  void convert();
  normc_value convertArgument(nb::handle object, const char *name);
  normc_value convertIntegers(nb::handle sequence, const char *name);
  /// `stored` has a flag for each parameter.
  void markStored(std::span<const uint8_t> stored);
  void markUpdated();
  void noticeTracing();
  bool needsGradient() const;
  void requirePointerLevel() const;

  std::span<const Tensor> getOutputs() const {
    return std::span(tensors).subspan(inputCount);
  }

  /// Enough for some thirty parameters. More spill to the heap.
  std::array<std::byte, 8192> buffer;
  std::pmr::monotonic_buffer_resource memory{buffer.data(), buffer.size()};

  std::shared_ptr<const Definition> definition;
  bool mayIntercept;
  bool intercepted = false;
  /// By a dispatch mode.
  bool isObserved = false;
  /// One for each parameter, null where the caller gave nothing.
  std::pmr::vector<nb::handle> objects{&memory};
  std::pmr::vector<normc_value> values{&memory};
  /// The inputs, then those in `out`.
  std::pmr::vector<Tensor> tensors{&memory};
  size_t inputCount = 0;
  nb::handle out;
  nb::object scheduleText, backwardScheduleText;
  normc_call call{.size = sizeof(normc_call)};
};

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_CALL_H

// Launches that may allocate through Python.

#ifndef NORMC_PYTHON_NATIVE_LAUNCH_H
#define NORMC_PYTHON_NATIVE_LAUNCH_H

#include "normc/normc.h"
#include "python/native/Errors.h"
#include "python/native/Gil.h"
#include "python/native/Results.h"

#include <exception>

namespace normc::python {

/// Lets the library, which runs without the GIL, allocate through Python.
struct Allocator {
  Results &results;
  ReleasedGil &gil;
  /// An exception must not cross the C API, so it waits here.
  std::exception_ptr &failure;

  template <typename Make>
  static std::invoke_result_t<Make, Results &> withGil(void *context,
                                                       Make make) {
    auto &self = *static_cast<Allocator *>(context);
    ReleasedGil::Interlude interlude(self.gil);
    try {
      return make(self.results);
    } catch (const std::exception &) {
      self.failure = std::current_exception();
      return nullptr;
    }
  }
  static const DLTensor *allocate(void *context, const normc_result *result) {
    return withGil(context,
                   [&](Results &own) { return &own.allocate(*result); });
  }
  static void *allocateScratch(void *context, DLDevice device, size_t bytes,
                               void *) {
    return withGil(context, [&](Results &own) {
      return own.allocateScratch(device, bytes);
    });
  }
};

/// Calls `launch` with the call, and without the GIL. What that allocates is
/// left in `results`.
template <typename Launch>
void launchAllocating(normc_call call, Results &results, Launch launch) {
  normc_error *error = nullptr;
  std::exception_ptr failure;
  {
    ReleasedGil gil;
    Allocator allocator{results, gil, failure};
    call.allocate = Allocator::allocate;
    call.allocate_context = &allocator;
    normc_allocator scratch{Allocator::allocateScratch, nullptr, &allocator};
    call.scratch = &scratch;
    error = launch(&call);
  }
  if (failure) {
    normc_error_free(error);
    std::rethrow_exception(failure);
  }
  check(error);
}

} // namespace normc::python

#endif // NORMC_PYTHON_NATIVE_LAUNCH_H

// Runs Python's signal handlers while the library compiles, so that Ctrl-C
// raises KeyboardInterrupt at once.

#include "normc/tooling.h"
#include "python/native/Gil.h"
#include "python/native/Module.h"

#include <memory>
#include <mutex>

namespace normc::python {

/// Held through a fork. That keeps the GIL while it waits for a compile, which
/// therefore must not be waiting for the GIL.
static std::mutex forking;

/// `state` is this thread's.
static bool holdsGil([[maybe_unused]] PyThreadState *state) {
#if PY_VERSION_HEX >= 0x030C0000
  // Of the stable ABI, only this tells. It is null for a thread without the
  // GIL.
  return PyThreadState_GetDict() != nullptr;
#else
  return state == _PyThreadState_UncheckedGet();
#endif
}

static int checkSignals() {
  PyThreadState *state = PyGILState_GetThisThreadState();
  if (!state)
    return 0;
  if (holdsGil(state)) {
    // This thread may be waiting for the main one, which wants the GIL below.
    std::ignore = ReleasedGil();
    return PyErr_CheckSignals();
  }
  if (gettid() != getpid() || !forking.try_lock())
    return 0;
  PyEval_RestoreThread(state);
  forking.unlock();
  int status = PyErr_CheckSignals();
  PyEval_SaveThread();
  return status;
}

void handleSignalsDuringCompiles() {
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function([] {
        ReleasedGil gil;
        forking.lock();
      }),
      nb::arg("after_in_parent") = nb::cpp_function([] { forking.unlock(); }),
      nb::arg("after_in_child") =
          nb::cpp_function([] { std::construct_at(&forking); }));
  normc_set_interrupt_check(checkSignals);
}

} // namespace normc::python

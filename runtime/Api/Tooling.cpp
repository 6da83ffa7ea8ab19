// The functions of normc/tooling.h that look into a kernel.

#include "runtime/Api/Handles.h"
#include "runtime/Jit/BackwardExample.h"
#include "runtime/Jit/Inspect.h"
#include "runtime/Jit/JitKernel.h"
#include "runtime/Jit/Targets.h"
#include "runtime/Jit/Tuner.h"

using namespace normc;

const char *normc_buffer_data(const normc_buffer *buffer) {
  return buffer->bytes.c_str();
}
size_t normc_buffer_size(const normc_buffer *buffer) {
  return buffer->bytes.size();
}
void normc_buffer_free(normc_buffer *buffer) { delete buffer; }

const char *normc_kernel_signature(const normc_kernel *kernel) {
  return signatureOf(kernel).text.c_str();
}

const char *normc_kernel_doc(const normc_kernel *kernel) {
  return signatureOf(kernel).doc.c_str();
}

int normc_kernel_parameter_is_constexpr(const normc_kernel *kernel,
                                        size_t index) {
  return index < normc_kernel_parameter_count(kernel) &&
         signatureOf(kernel).parameters[index].isConstexpr;
}

namespace {
/// Stands where a launch has its allocator, and so hears of the same results.
struct ResultVisitor {
  normc_result_fn visit;
  void *context;
  DLTensor described{.device = {kDLCPU, 0}};

  static const DLTensor *allocate(void *context, const normc_result *result) {
    auto &self = *static_cast<ResultVisitor *>(context);
    self.visit(self.context, result);
    self.described = {nullptr, result->device, result->ndim, result->dtype,
                      const_cast<int64_t *>(result->shape)};
    return &self.described;
  }
};
} // namespace

normc_error *normc_describe_results(normc_kernel *kernel,
                                    const normc_derivative *derivative,
                                    const normc_call *call,
                                    normc_result_fn visit, void *context) {
  return guard([&] {
    ResultVisitor visitor{visit, context};
    normc_call described{.size = sizeof(normc_call),
                         .args = checkCall(call).args,
                         .arg_count = call->arg_count,
                         .allocate = ResultVisitor::allocate,
                         .allocate_context = &visitor,
                         .target = "cpu"};
    BoundCall bound(derivative ? *fromHandle(derivative).forward
                               : fromHandle(kernel),
                    described, BoundCall::Purpose::Describe);
  });
}

static void noteStores(const BoundCall &bound, uint8_t *stored) {
  for (size_t i = 0; i < bound.getSignature().parameters.size(); ++i)
    stored[i] = bound.isStored(i);
}

normc_error *normc_stored_parameters(normc_kernel *kernel,
                                     const normc_call *call, uint8_t *stored) {
  return guard([&] {
    BoundCall bound(fromHandle(kernel), checkCall(call),
                    BoundCall::Purpose::Inspect);
    noteStores(bound, stored);
  });
}

normc_error *normc_launch_noting_stores(normc_kernel *kernel,
                                        const normc_call *call,
                                        uint8_t *stored) {
  return guard([&] {
    BoundCall bound(fromHandle(kernel), checkCall(call),
                    BoundCall::Purpose::Launch);
    noteStores(bound, stored);
    bound.launch();
  });
}

/// Calls `show` with the call, or with the backward's, and what that saves.
template <typename Show>
static std::string inspect(normc_kernel *kernel, const normc_call *call,
                           bool backward, Show show) {
  constexpr auto purpose = BoundCall::Purpose::Inspect;
  if (!backward)
    return show({fromHandle(kernel), checkCall(call), purpose}, "");
  const Derivative &derivative =
      Derivative::find(fromHandle(kernel), checkCall(call), nullptr, purpose);
  BackwardExample example(derivative, *call, {});
  return show({*derivative.backward, example.getCall(), purpose},
              describeSaved(derivative));
}

normc_derivative_parts
normc_derivative_get_parts(const normc_derivative *derivative) {
  if (!derivative)
    return {};
  const Derivative &parts = fromHandle(derivative);
  return {toHandle(parts.backward.get()), parts.returnsTuple,
          !dynamic_cast<const JitKernel *>(parts.backward.get())};
}

normc_error *normc_emit(normc_kernel *kernel, const normc_call *call,
                        const char *form, int backward, normc_buffer **output) {
  return returnBuffer(output, [&] {
    return inspect(kernel, call, backward != 0,
                   [&](const BoundCall &bound, const std::string &) {
                     return emit(bound, form);
                   });
  });
}

normc_error *normc_explain(normc_kernel *kernel, const normc_call *call,
                           int backward, normc_buffer **text) {
  return returnBuffer(text, [&] {
    return inspect(kernel, call, backward != 0,
                   [](const BoundCall &bound, const std::string &saved) {
                     return explain(bound) + saved;
                   });
  });
}

normc_error *normc_tune(normc_kernel *kernel, const normc_call *call,
                        int backward, normc_buffer **report) {
  return returnBuffer(report, [&] {
    return tune(fromHandle(kernel), checkCall(call), backward != 0);
  });
}

void normc_set_interrupt_check(int (*check)()) { interruptCheck = check; }

normc_error *normc_list_devices(normc_buffer **json) {
  return returnBuffer(json, listDevices);
}

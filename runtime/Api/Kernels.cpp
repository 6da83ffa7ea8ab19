// Modules, kernels and launches.

#include "runtime/Api/Handles.h"

using namespace normc;

void normc_module_free(normc_module *module) { delete module; }

size_t normc_module_kernel_count(const normc_module *module) {
  return module ? module->kernels.size() : 0;
}

const char *normc_module_kernel_name(const normc_module *module, size_t index) {
  return index < normc_module_kernel_count(module)
             ? module->kernels[index].name.c_str()
             : nullptr;
}

normc_error *normc_module_get_kernel(const normc_module *module,
                                     const char *name, normc_kernel **kernel) {
  return guard([&] {
    normc_kernel *&result = required(kernel, "kernel");
    std::string wanted = &required(name, "name"), known;
    for (const normc_module::Entry &entry :
         required(module, "module").kernels) {
      if (entry.name == wanted) {
        result = toHandle(entry.make().release());
        return;
      }
      known += (known.empty() ? "" : ", ") + entry.name;
    }
    refuseArgument(
        module->name + " has no kernel '" + wanted + "'; it has " +
        (known.empty()
             ? "no function marked @normc.jit, @normc.rowwise or @normc.fuse"
             : known));
  });
}

void normc_kernel_free(normc_kernel *kernel) {
  delete reinterpret_cast<Kernel *>(kernel);
}

normc_form normc_kernel_form(const normc_kernel *kernel) {
  return kernel ? static_cast<normc_form>(declarationOf(kernel).form)
                : NORMC_FORM_POINTERS;
}

int normc_kernel_is_rowwise(const normc_kernel *kernel) {
  return normc_kernel_form(kernel) == NORMC_FORM_ROWS;
}

size_t normc_kernel_parameter_count(const normc_kernel *kernel) {
  return kernel ? declarationOf(kernel).parameters.size() : 0;
}

const char *normc_kernel_parameter_name(const normc_kernel *kernel,
                                        size_t index) {
  return index < normc_kernel_parameter_count(kernel)
             ? declarationOf(kernel).parameters[index].name.c_str()
             : nullptr;
}

const normc_call &normc::checkCall(const normc_call *call) {
  if (required(call, "call").size != sizeof(normc_call))
    refuseArgument(
        "normc_call.size is " + std::to_string(call->size) +
        "; set it to sizeof(normc_call), and build with the header of "
        "normc " NORMC_VERSION " or earlier");
  if (call->flags & ~uint32_t{NORMC_CALL_NO_FP_FUSION | NORMC_CALL_NO_PDL |
                              NORMC_CALL_RETURN_UPDATES})
    refuseArgument("normc_call.flags has an unknown bit; zero the struct "
                   "before you set its fields");
  if (call->arg_count)
    required(call->args, "args");
  if (call->grid_rank)
    required(call->grid, "grid");
  if (call->result_count)
    required(call->results, "results");
  return *call;
}

normc_error *normc_launch(normc_kernel *kernel, const normc_call *call) {
  return guard([&] {
    BoundCall(fromHandle(kernel), checkCall(call), Purpose::Launch).launch();
  });
}

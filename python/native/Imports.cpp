#include "python/native/Imports.h"

namespace normc::python {

static nb::object intern(const char *text) {
  return own(PyUnicode_InternFromString(text));
}

nb::object getTypeName(nb::handle object) {
  return nb::str(object.type().attr("__name__"));
}

template <typename T>
static const T &getOnce() {
  static const T *instance = nullptr;
  if (!instance)
    instance = new T;
  return *instance;
}

Names::Names()
    : out(intern("out")), schedule(intern("schedule")),
      backwardSchedule(intern("_backward_schedule")),
      numWarps(intern("num_warps")), fpFusion(intern("enable_fp_fusion")),
      launchPdl(intern("launch_pdl")), cellContents(intern("cell_contents")),
      device(intern("device")), dlpack(intern("__dlpack__")),
      dtype(intern("dtype")), isNative(intern("isnative")),
      isNeg(intern("is_neg")), requiresGrad(intern("requires_grad")),
      storageOffset(intern("storage_offset")), text(intern("_text")),
      type(intern("type")) {}

Package::Package()
    : errors(nb::module_::import_("normc._core._errors")),
      interop(nb::module_::import_("normc._core._interop")),
      scheduleType(
          nb::module_::import_("normc._core._schedule").attr("Schedule")),
      standInType(interop.attr("StandIn")),
      unbound(nb::module_::import_("normc._core._resolvers").attr("UNBOUND")),
      methodType(nb::module_::import_("types").attr("MethodType")) {}

nb::object loadFromTorchAdapter(const char *name) {
  return getPackage().interop.attr("torch_adapter")[name]();
}

Torch::Torch()
    : glue(loadFromTorchAdapter("glue")),
      record(loadFromTorchAdapter("record")),
      dtypeAndDevice(nb::make_tuple(getNames().dtype, getNames().device)),
      forwardMode(nb::module_::import_("torch.autograd.forward_ad")),
      currentLevel(intern("_current_level")) {
  nb::object torch = nb::module_::import_("torch");
  empty = torch.attr("empty");
  emptyLike = torch.attr("empty_like");
  nb::object allocators = glue.attr("find_direct_allocators")();
  emptyOnHost = allocators[0];
  emptyOnGpu = allocators[1];
  getCurrentGpu = nb::getattr(torch.attr("_C"), "_cuda_getDevice", nb::none());
  countDispatchModes = torch.attr("_C").attr("_len_torch_dispatch_stack");
  tensorType = torch.attr("Tensor");
  parameterType = torch.attr("nn").attr("Parameter");
  isGradEnabled = torch.attr("is_grad_enabled");
  isTracing = torch.attr("_C").attr("_is_tracing");
  isTransforming = torch.attr("_C").attr("_are_functorch_transforms_active");
  incrementVersions = torch.attr("_C").attr("_increment_version");
}

const Names &getNames() { return getOnce<Names>(); }
const Package &getPackage() { return getOnce<Package>(); }
const Torch &getTorch() { return getOnce<Torch>(); }

bool hasDispatchModes() {
  return nb::cast<int>(getTorch().countDispatchModes()) > 0;
}

} // namespace normc::python

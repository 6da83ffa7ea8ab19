#include "python/native/Definition.h"

#include <algorithm>

namespace normc::python {

constexpr const char *handleName = "normc_kernel";

nb::capsule wrapKernel(normc_kernel *kernel) {
  return {kernel, handleName, [](void *pointer) noexcept {
            normc_kernel_free(static_cast<normc_kernel *>(pointer));
          }};
}

normc_kernel *unwrapKernel(nb::handle handle) {
  void *kernel = PyCapsule_GetPointer(handle.ptr(), handleName);
  if (!kernel)
    throw nb::python_error();
  return static_cast<normc_kernel *>(kernel);
}

Definition::Definition(nb::handle name, nb::handle resolved)
    : name(nb::borrow(name)), handle(resolved.attr("handle")),
      fingerprint(resolved.attr("fingerprint")), kernel(unwrapKernel(handle)),
      form(normc_kernel_form(kernel)) {
  auto defaults = nb::cast<nb::dict>(resolved.attr("defaults"));
  for (size_t i = 0, e = normc_kernel_parameter_count(kernel); i < e; ++i) {
    const char *text = normc_kernel_parameter_name(kernel, i);
    parameters.push_back(
        {text, own(PyUnicode_InternFromString(text)),
         nb::borrow(PyDict_GetItemString(defaults.ptr(), text))});
  }
  for (nb::handle watch : nb::getattr(resolved, "watches")) {
    nb::object value = watch.attr("value");
    watches.push_back(
        {static_cast<Watch::Place>(nb::cast<int>(watch.attr("place"))),
         watch.attr("owner"), watch.attr("name"),
         value.is(getPackage().unbound) ? nb::object() : value});
  }
}

/// Null if it fails, as for an empty cell. In the stable ABI, nanobind's own
/// asks twice, and Python 3.13 prints the first error.
static nb::object findAttribute(nb::handle owner, nb::handle name) {
  PyObject *found = PyObject_GetAttr(owner.ptr(), name.ptr());
  if (!found)
    PyErr_Clear();
  return nb::steal(found);
}

bool Definition::Watch::holds() const {
  switch (place) {
  case Place::Global:
    return value.is(PyDict_GetItem(owner.ptr(), name.ptr()));
  case Place::Cell:
    return value.is(findAttribute(owner, getNames().cellContents));
  case Place::Attribute:
    return value.is(findAttribute(owner, name));
  }
  return false;
}

bool Definition::isCurrent() const {
  return std::ranges::all_of(watches, &Watch::holds);
}

std::optional<size_t> Definition::findParameter(nb::handle keyword) const {
  for (size_t i = 0; i < parameters.size(); ++i)
    if (keyword.is(parameters[i].keyword))
      return i;
  return std::nullopt;
}

int Definition::traverse(visitproc visit, void *arg) const {
  for (const Parameter &parameter : parameters)
    Py_VISIT(parameter.defaultValue.ptr());
  for (const Watch &watch : watches) {
    Py_VISIT(watch.owner.ptr());
    Py_VISIT(watch.value.ptr());
  }
  return 0;
}

} // namespace normc::python

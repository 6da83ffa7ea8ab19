// Makes the library's kernels from source text. Python holds each in a capsule.

#include "python/native/Definition.h"
#include "python/native/Errors.h"
#include "python/native/Module.h"
#include "python/native/Scalars.h"

#include <deque>
#include <memory>
#include <vector>

namespace normc::python {

/// Frees `module`, and returns the handles of its kernels by name. One that is
/// refused has the message in place of a handle.
static nb::dict takeKernels(normc_module *module) {
  std::unique_ptr<normc_module, decltype(&normc_module_free)> owner(
      module, normc_module_free);
  nb::dict handles;
  for (size_t i = 0, e = normc_module_kernel_count(module); i < e; ++i) {
    const char *name = normc_module_kernel_name(module, i);
    normc_kernel *kernel = nullptr;
    normc_error *error = normc_module_get_kernel(module, name, &kernel);
    // The name of a refused one may be in any encoding.
    nb::object key = own(PyUnicode_FromFormat("%s", name));
    if (error && normc_error_get_kind(error) == NORMC_ERROR_SOURCE) {
      PyObject *message =
          PyUnicode_FromFormat("%s", normc_error_message(error));
      normc_error_free(error);
      handles[key] = own(message);
      continue;
    }
    check(error);
    handles[key] = wrapKernel(kernel);
  }
  return handles;
}

static nb::dict parse(const nb::bytes &text, const nb::bytes &name) {
  normc_module *module = nullptr;
  check(normc_module_parse(text.c_str(), text.size(), name.c_str(), &module));
  return takeKernels(module);
}

static normc_module *openArtifact(const nb::bytes &contents,
                                  const nb::bytes &name) {
  normc_module *module = nullptr;
  check(normc_artifact_parse(contents.c_str(), contents.size(), name.c_str(),
                             &module));
  return module;
}

static nb::dict parseArtifact(const nb::bytes &contents,
                              const nb::bytes &name) {
  return takeKernels(openArtifact(contents, name));
}

static void preload(const nb::bytes &contents, const nb::bytes &name) {
  normc_module *module = openArtifact(contents, name);
  normc_error *error = normc_preload(module);
  normc_module_free(module);
  check(error);
  issueWarnings();
}

static nb::dict builtin() {
  normc_module *module = nullptr;
  check(normc_module_builtin(&module));
  return takeKernels(module);
}

static normc_value convertConstant(nb::handle object, const char *name) {
  if (std::optional<normc_value> value = convertBuiltin(object, name))
    return *value;
  if (std::optional<normc_value> value = convertForeign(object, name))
    return *value;
  raiseArgumentError("'%s' is %R, which a kernel cannot use", name,
                     object.ptr());
}

/// Keeps the items of tuples where their captures point to them.
using Tuples = std::deque<std::vector<normc_capture>>;

/// Takes a `normc._core._captures.Capture`, which must outlive the result.
static normc_capture convertCapture(const char *name, nb::handle object,
                                    Tuples &tuples) {
  normc_capture capture{name, static_cast<normc_capture_kind>(
                                  nb::cast<int>(object.attr("kind")))};
  nb::object value = object.attr("value");
  if (capture.kind == NORMC_CAPTURE_CONSTANT) {
    capture.constant = convertConstant(value, name);
  } else if (capture.kind == NORMC_CAPTURE_HELPER) {
    capture.helper = unwrapKernel(value);
  } else if (capture.kind == NORMC_CAPTURE_TUPLE) {
    std::vector<normc_capture> &items = tuples.emplace_back();
    for (nb::handle item : value)
      items.push_back(convertCapture(name, item, tuples));
    capture.items = items.data();
    capture.item_count = items.size();
  } else {
    capture.text = nb::cast<const char *>(value);
  }
  return capture;
}

static nb::capsule define(const char *text, const nb::bytes &file,
                          int firstLine, int form, const nb::dict &captures,
                          const nb::dict &defaults,
                          const nb::list &unspecialised) {
  Tuples tuples;
  auto convertAll = [&](const nb::dict &values) {
    std::vector<normc_capture> &converted = tuples.emplace_back();
    for (auto [name, value] : values)
      converted.push_back(
          convertCapture(nb::cast<const char *>(name), value, tuples));
    return converted.data();
  };
  std::vector<const char *> names;
  for (nb::handle name : unspecialised)
    names.push_back(nb::cast<const char *>(name));

  normc_definition definition{.text = text,
                              .file = file.c_str(),
                              .first_line = firstLine,
                              .form = static_cast<normc_form>(form),
                              .captures = convertAll(captures),
                              .capture_count = captures.size(),
                              .defaults = convertAll(defaults),
                              .default_count = defaults.size(),
                              .unspecialised = names.data(),
                              .unspecialised_count = names.size()};
  normc_kernel *kernel = nullptr;
  check(normc_kernel_define(&definition, &kernel));
  return wrapKernel(kernel);
}

static nb::capsule transform(nb::handle handle, int kind, const nb::dict &given,
                             size_t results) {
  normc_kernel *kernel = unwrapKernel(handle), *transformed = nullptr;
  std::vector<uint8_t> flags(normc_kernel_parameter_count(kernel));
  for (auto [parameter, flag] : given)
    flags.at(nb::cast<size_t>(parameter)) = nb::cast<uint8_t>(flag);
  check(normc_kernel_transform(kernel, static_cast<normc_transform>(kind),
                               flags.data(), results, &transformed));
  return wrapKernel(transformed);
}

void bindSources(nb::module_ &module) {
  module.def("define", define);
  module.def("parse", parse);
  module.def("transform", transform);
  module.def("parse_artifact", parseArtifact);
  module.def("preload", preload);
  module.def("builtin", builtin);
  module.def("doc", [](nb::handle handle) {
    normc_kernel *kernel = unwrapKernel(handle);
    return own(PyUnicode_FromFormat("%s\n\n%s", normc_kernel_signature(kernel),
                                    normc_kernel_doc(kernel)));
  });
  module.def("is_dtype", [](nb::handle object) {
    return convertDType(object).has_value();
  });
}

} // namespace normc::python

#include "python/native/Scalars.h"

#include "python/native/Errors.h"

#include <cstring>
#include <utility>
#include <vector>

namespace normc::python {

static const char *convertString(nb::handle object, const char *name) {
  Py_ssize_t size = 0;
  const char *text = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (text && std::cmp_equal(std::strlen(text), size))
    return text;
  PyErr_Clear();
  raiseArgumentError("'%s' holds a NUL or a surrogate character", name);
}

std::optional<normc_value> convertBuiltin(nb::handle object, const char *name) {
  PyObject *pointer = object.ptr();
  if (object.is_none())
    return normc_value{NORMC_VALUE_NONE};
  if (PyBool_Check(pointer))
    return normc_value{NORMC_VALUE_BOOL, {.integer = pointer == Py_True}};
  if (PyLong_Check(pointer)) {
    int overflow = 0;
    int64_t integer = PyLong_AsLongLongAndOverflow(pointer, &overflow);
    if (overflow)
      raiseArgumentError("'%s' does not fit in a signed 64-bit integer", name);
    return normc_value{NORMC_VALUE_INT, {.integer = integer}};
  }
  if (PyFloat_Check(pointer))
    return normc_value{NORMC_VALUE_FLOAT, {.real = PyFloat_AsDouble(pointer)}};
  if (PyUnicode_Check(pointer))
    return normc_value{NORMC_VALUE_STRING,
                       {.string = convertString(object, name)}};
  return std::nullopt;
}

std::optional<normc_value> convertForeign(nb::handle object, const char *name) {
  if (std::optional<DType> dtype = convertDType(object))
    return normc_value{NORMC_VALUE_DTYPE, {.dtype = toDLPack(*dtype)}};
  // The constexpr keeps its value alive.
  if (nb::object value = getPackage().interop.attr("unwrap_constexpr")(object);
      !value.is(object)) {
    std::optional<normc_value> plain = convertBuiltin(value, name);
    return plain ? plain : convertForeign(value, name);
  }
  nb::object number = getPackage().interop.attr("unwrap_number")(object);
  if (number.is_none())
    return std::nullopt;
  return convertBuiltin(number, name);
}

std::optional<DType> convertDType(nb::handle object) {
  // Nearly all dtypes are singletons. The bound is for those that are not.
  constexpr size_t maxKnown = 64;
  static std::vector<std::pair<nb::handle, DType>> known;
  for (auto [candidate, dtype] : known)
    if (candidate.is(object))
      return dtype;

  nb::object name = getPackage().interop.attr("dtype_name")(object);
  if (name.is_none())
    return std::nullopt;
  std::optional<DType> dtype = dtypeNamed(nb::str(name).c_str());
  if (dtype && known.size() < maxKnown)
    known.emplace_back(object.inc_ref(), *dtype);
  return dtype;
}

std::optional<int64_t> convertIndex(nb::handle object) {
  if (PyBool_Check(object.ptr()))
    return std::nullopt;
  int64_t index = PyLong_AsLongLong(object.ptr());
  if (index != -1 || !PyErr_Occurred())
    return index;
  PyErr_Clear();
  return std::nullopt;
}

} // namespace normc::python

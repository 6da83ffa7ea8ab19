#include "python/native/TensorType.h"

#include <optional>
#include <string_view>
#include <unordered_map>

namespace normc::python {

static const DLPackExchangeAPI *findExchangeTable(nb::handle type) {
  constexpr const char *capsuleName = "dlpack_exchange_api";
  nb::object capsule =
      nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), capsuleName))
    return nullptr;
  const auto *header = static_cast<const DLPackExchangeAPIHeader *>(
      PyCapsule_GetPointer(capsule.ptr(), capsuleName));
  while (header && header->version.major != DLPACK_MAJOR_VERSION)
    header = header->prev_api;
  return reinterpret_cast<const DLPackExchangeAPI *>(header);
}

static std::optional<TensorType> classify(nb::handle type, const char *name) {
  if (type.is(getPackage().standInType))
    return TensorType{Library::StandIn, nullptr};
  const DLPackExchangeAPI *table = findExchangeTable(type);
  if (!table && !nb::hasattr(type, getNames().dlpack))
    return std::nullopt;
  if (getPackage().interop.attr("is_numpy_scalar")(type).is(Py_True))
    return std::nullopt;
  nb::str module(getPackage().interop.attr("library_of")(type));
  std::string_view library = module.c_str();
  if (library != "torch")
    return TensorType{library == "numpy" ? Library::NumPy : Library::Other,
                      table};
  return TensorType{Library::Torch, table,
                    getTorch().glue.attr("is_virtual")(type, name).is(Py_True)};
}

const TensorType *TensorType::of(nb::handle object, const char *name) {
  static std::unordered_map<PyObject *, std::optional<TensorType>> known;
  nb::handle type = object.type();
  auto entry = known.find(type.ptr());
  if (entry == known.end()) {
    entry = known.emplace(type.ptr(), classify(type, name)).first;
    // Another type must never get this address.
    type.inc_ref();
  }
  const std::optional<TensorType> &result = entry->second;
  return result ? &*result : nullptr;
}

} // namespace normc::python

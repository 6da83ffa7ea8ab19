// The C API's values, checked and converted.

#ifndef NORMC_RUNTIME_LAUNCH_VALUES_H
#define NORMC_RUNTIME_LAUNCH_VALUES_H

#include "normc/normc.h"
#include "runtime/Launch/View.h"
#include "support/Constant.h"
#include "support/Error.h"

namespace normc {

inline bool holdsTensor(const normc_value &value) {
  return value.kind == NORMC_VALUE_TENSOR ||
         value.kind == NORMC_VALUE_CONST_TENSOR;
}

/// Throws Failure, naming `name`, if it is a tensor or is malformed.
inline Constant toConstant(const normc_value &value, std::string_view name) {
  switch (value.kind) {
  case NORMC_VALUE_NONE:
    return None();
  case NORMC_VALUE_BOOL:
    return value.as.integer != 0;
  case NORMC_VALUE_INT:
    return value.as.integer;
  case NORMC_VALUE_FLOAT:
    return value.as.real;
  case NORMC_VALUE_STRING:
    if (value.as.string)
      return std::string(value.as.string);
    break;
  case NORMC_VALUE_INTEGERS:
    if (const normc_integers *list = value.as.integers;
        list && (list->items || !list->count))
      return Integers(list->items, list->items + list->count);
    break;
  case NORMC_VALUE_DTYPE:
    if (std::optional<DType> dtype = fromDLPack(value.as.dtype))
      return *dtype;
    refuseArgument("'" + std::string(name) +
                   "' is a dtype that normc does not support");
  default:
    break;
  }
  refuseArgument("'" + std::string(name) + "' is not a valid normc_value");
}

/// Asks the call's allocator. Throws Failure, naming `name`.
inline const DLTensor &allocateResult(const normc_call &call,
                                      const normc_result &wanted,
                                      std::string_view name) {
  const DLTensor *tensor =
      call.allocate ? call.allocate(call.allocate_context, &wanted) : nullptr;
  if (!tensor)
    refuseArgument(
        "no memory was given for '" + std::string(name) + "', which is " +
        std::string(nameOf(fromDLPack(wanted.dtype).value_or(DType()))) +
        " of shape " +
        toString(Extents(wanted.shape, wanted.shape + wanted.ndim)));
  return *tensor;
}

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_VALUES_H

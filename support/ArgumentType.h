// What the front end must know about an argument to type a kernel.

#ifndef NORMC_SUPPORT_ARGUMENTTYPE_H
#define NORMC_SUPPORT_ARGUMENTTYPE_H

#include "support/Constant.h"

namespace normc {

struct ArgumentType {
  enum Kind : uint8_t {
    /// Known at compile time. It is no argument of the IR.
    Known,
    Integer,
    Real,
    /// A tensor given to a pointer-level kernel.
    Pointer,
    /// Tensors given to a row function: with a full last axis, or one of 1.
    Row,
    PerRow,
    /// A tensor given to a tensor function.
    Array,
  };

  Kind kind = Known;
  /// An Integer of a pointer-level kernel is Int32 if its value fits, and else
  /// Int64. With neither, as in a row function, the code is the same for both.
  DType dtype = DType::Bool;
  Constant constant;
  /// The constant only stands in for a length that the runtime has yet to pick.
  bool isTrial = false;
  /// Of a Row that is a result: it has one element for so many of the row.
  int64_t group = 1;
  /// Of an Array.
  int32_t rank = 0;

  bool isTensor() const { return kind >= Pointer; }
};

/// "float32 row". It must not be Known.
inline std::string toString(const ArgumentType &type) {
  if (!type.isTensor() && type.dtype != DType::Bool)
    return std::string(nameOf(type.dtype));
  if (!type.isTensor())
    return type.kind == ArgumentType::Integer ? "int" : "float";
  if (type.kind == ArgumentType::Array)
    return std::to_string(type.rank) + "-D " + std::string(nameOf(type.dtype));
  const char *role = type.kind == ArgumentType::Pointer ? " pointer"
                     : type.kind == ArgumentType::Row   ? " row"
                                                        : " per-row scalar";
  return std::string(nameOf(type.dtype)) + role;
}

} // namespace normc

#endif // NORMC_SUPPORT_ARGUMENTTYPE_H

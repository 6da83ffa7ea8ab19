// The three kinds of function that users write.

#ifndef NORMC_SUPPORT_FUNCTIONFORM_H
#define NORMC_SUPPORT_FUNCTIONFORM_H

#include <cstdint>

namespace normc {

/// As normc_form.
enum class FunctionForm : uint8_t {
  /// `@normc.jit`.
  Pointers,
  /// `@normc.rowwise`.
  Rows,
  /// `@normc.fuse`.
  Tensors
};

} // namespace normc

#endif // NORMC_SUPPORT_FUNCTIONFORM_H

// Views at chosen addresses, for tests that never touch their memory.

#ifndef NORMC_TEST_UNIT_LAUNCH_VIEWS_H
#define NORMC_TEST_UNIT_LAUNCH_VIEWS_H

#include "runtime/Launch/View.h"

namespace normc {

/// `offset` counts elements. With no strides, the view is contiguous.
inline View viewAt(int64_t offset, Extents shape, Extents strides = {},
                   DType dtype = DType::Float16) {
  DLTensor tensor{reinterpret_cast<void *>((1 << 30) + offset * bytesOf(dtype)),
                  {kDLCPU, 0},
                  static_cast<int32_t>(shape.size()),
                  toDLPack(dtype),
                  shape.data(),
                  strides.empty() ? nullptr : strides.data()};
  return View::of(tensor, "t");
}

} // namespace normc

#endif // NORMC_TEST_UNIT_LAUNCH_VIEWS_H

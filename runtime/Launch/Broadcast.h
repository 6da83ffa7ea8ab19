// The shape that a row function's tensors broadcast to, and its results'
// shapes.

#ifndef NORMC_RUNTIME_LAUNCH_BROADCAST_H
#define NORMC_RUNTIME_LAUNCH_BROADCAST_H

#include "runtime/Launch/View.h"
#include "support/ArgumentType.h"

#include <span>
#include <vector>

namespace normc {

/// A negative leading extent is a symbol, for a number other than 1.
struct Broadcast {
  Broadcast() = default;
  /// `otherWidth` is the width if all have a last axis of 1. Throws Failure.
  explicit Broadcast(std::span<const View> tensors, int64_t otherWidth = 1);

  /// As opposed to a per-row scalar.
  bool isRow(const View &view) const {
    return !view.shape.empty() && view.shape.back() == width;
  }
  Extents shapeOf(const ArgumentType &result) const;

  Extents leading;
  int64_t width = 1;
  /// The extents that must be equal, though one is a symbol.
  std::vector<std::pair<int64_t, int64_t>> equalities;
};

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_BROADCAST_H

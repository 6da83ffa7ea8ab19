// A launch drops an axis of 1 and merges axes whose strides continue each
// other. So a signature with open extents can need several variants.

#include "runtime/Aot/ArtifactBuilder.h"

#include "runtime/Jit/CallCopy.h"

#include <set>

namespace normc {
namespace {

constexpr size_t maxOpenAxes = 6;

struct Axis {
  /// One that merges nothing, then 1, then those that merge.
  Extents listExtents() const {
    int64_t apart = merging.empty() ? anyExtent : 2;
    while (merging.contains(apart))
      ++apart;
    Extents extents{apart, 1};
    extents.insert(extents.end(), merging.begin(), merging.end());
    return extents;
  }

  std::vector<int64_t *> places;
  /// The extents at which given strides continue into the axis before.
  std::set<int64_t> merging;
};

/// Counted from the end, as broadcasting aligns them.
using Axes = std::map<int32_t, Axis>;

/// Calls `use` at each setting of the axes before `fromEnd`.
void vary(const Axes &axes, int32_t fromEnd, const std::function<void()> &use) {
  auto next = axes.upper_bound(fromEnd);
  if (next == axes.end())
    return use();
  for (int64_t extent : next->second.listExtents()) {
    for (int64_t *place : next->second.places)
      *place = extent;
    vary(axes, next->first, use);
  }
}

} // namespace

void forEachShape(const normc_call &call,
                  const std::function<void(const normc_call &)> &use) {
  CallCopy copy(call);
  Axes axes;
  for (auto &[original, tensor] : copy.tensors)
    for (int32_t i = 0; i < tensor.ndim; ++i) {
      if (tensor.shape[i] != anyExtent)
        continue;
      Axis &axis = axes[tensor.ndim - i];
      axis.places.push_back(&tensor.shape[i]);
      const int64_t *strides = tensor.strides;
      if (strides && i > 0 && strides[i] > 0 && strides[i - 1] > strides[i] &&
          strides[i - 1] % strides[i] == 0)
        axis.merging.insert(strides[i - 1] / strides[i]);
    }
  if (axes.size() > maxOpenAxes)
    refuseArgument("a signature may have ? on at most " +
                   std::to_string(maxOpenAxes) + " axes");
  // The last axis is neither dropped nor merged.
  vary(axes, 1, [&] { use(copy); });
}

void forEachAlignment(const normc_call &call,
                      const std::function<void(const normc_call &)> &use) {
  constexpr int64_t aligned = 96, odd = 45;
  for (int64_t extent : {aligned, odd}) {
    CallCopy copy(call);
    for (auto &[original, tensor] : copy.tensors)
      std::ranges::replace(tensor.extents, anyExtent, -extent);
    try {
      use(copy);
    } catch (const Failure &failure) {
      // The function may need an open extent to be even.
      if (extent == aligned || failure.kind != ErrorKind::Argument)
        throw;
    }
  }
}

} // namespace normc

#include "runtime/Launch/Broadcast.h"

#include "support/Arithmetic.h"
#include "support/Error.h"

namespace normc {

Broadcast::Broadcast(std::span<const View> tensors, int64_t otherWidth) {
  // Last axis first, with the tensor that set each extent.
  SmallList<std::pair<int64_t, const View *>> shape;
  for (const View &view : tensors) {
    shape.resize(std::max(shape.size(), view.shape.size()), {1, nullptr});
    auto *known = shape.data();
    for (auto own = view.shape.rbegin(); own != view.shape.rend();
         ++own, ++known) {
      if (*own == 1 || *own == known->first)
        continue;
      if (known->first != 1 && std::min(*own, known->first) >= 0)
        refuseArgument(view.describe() + " does not broadcast with " +
                       known->second->describe());
      if (known->first != 1)
        equalities.emplace_back(*own, known->first);
      if (known->first == 1 || *own >= 0)
        *known = {*own, &view};
    }
  }
  if (shape.empty())
    refuseArgument("a row function needs a tensor with at least one axis");
  width = shape.front().first == 1 ? otherWidth : shape.front().first;
  for (size_t i = shape.size() - 1; i > 0; --i)
    leading.push_back(shape[i].first);
}

Extents Broadcast::shapeOf(const ArgumentType &result) const {
  Extents shape = leading;
  shape.push_back(
      result.kind == ArgumentType::Row ? ceilDiv(width, result.group) : 1);
  return shape;
}

} // namespace normc

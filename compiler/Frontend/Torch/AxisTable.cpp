#include "compiler/Frontend/Torch/AxisTable.h"

using llvm::ArrayRef;

namespace normc::frontend {

Axes AxisTable::add(Size extent) {
  if (extent.isSurely(1))
    return {};
  entries.push_back({extent.isSurely(0) ? sizes.constant(0) : extent});
  return {static_cast<Axis>(entries.size() - 1)};
}

Axes AxisTable::addSlice(ArrayRef<Axis> from, Size start, int64_t step,
                         Size length, ArrayRef<Axis> others) {
  auto [slice, isNew] =
      slices.try_emplace({resolve(from), start.getId(), step, length.getId()});
  if (isNew || llvm::any_of(resolve(slice->second), [&](Axis axis) {
        return llvm::is_contained(resolve(others), axis);
      }))
    slice->second = add(length);
  return slice->second;
}

Axes AxisTable::resolve(ArrayRef<Axis> axes) const {
  Axes resolved;
  for (Axis axis : axes)
    resolved.append(entries[axis].parts.empty() ? Axes{axis}
                                                : resolve(entries[axis].parts));
  return resolved;
}

Size AxisTable::extentOf(ArrayRef<Axis> axes) const {
  Size product = sizes.constant(1);
  for (Axis axis : axes)
    product = product * entries[axis].extent;
  return product;
}

bool AxisTable::keepApart(ArrayRef<Axis> axes) {
  Axes sorted = resolve(axes);
  llvm::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end())
    return false;
  tensors.insert(sorted);
  return true;
}

bool AxisTable::areApart(Axis first, Axis second) const {
  return llvm::any_of(tensors, [&](const Axes &axes) {
    Axes resolved = resolve(axes);
    return llvm::is_contained(resolved, first) &&
           llvm::is_contained(resolved, second);
  });
}

bool AxisTable::split(Axis axis, Size outer) {
  Size extent = entries[axis].extent;
  if (outer.getExample() < 2 || extent.getExample() <= outer.getExample() ||
      !(extent % outer).equals(0))
    return false;
  Axes parts = add(outer);
  parts.append(add(extent / outer));
  entries[axis].parts = parts;
  return true;
}

bool AxisTable::unify(ArrayRef<Axis> lhs, ArrayRef<Axis> rhs) {
  while (true) {
    Axes left = resolve(lhs), right = resolve(rhs);
    auto [first, second] = std::ranges::mismatch(left, right);
    if (first == left.end() || second == right.end())
      return left == right;
    Size mine = entries[*first].extent, other = entries[*second].extent;
    if (!mine.equals(other)) {
      if (!split(*first, other) && !split(*second, mine))
        return false;
    } else if (areApart(*first, *second)) {
      return false;
    } else {
      entries[std::max(*first, *second)].parts = {std::min(*first, *second)};
    }
  }
}

std::optional<norm::Dims> AxisTable::regroup(ArrayRef<Axis> axes,
                                             ArrayRef<Size> extents) {
  norm::Dims dims;
  size_t next = 0;
  for (Size extent : extents) {
    Axes &own = dims.emplace_back();
    while (extentOf(own).getExample() < extent.getExample()) {
      Size taken = extentOf(own);
      Axis axis = resolve(axes)[next];
      if ((taken * entries[axis].extent).getExample() > extent.getExample() &&
          (extent.getExample() % taken.getExample() ||
           !split(axis, extent / taken)))
        return std::nullopt;
      own.push_back(resolve(axes)[next++]);
    }
    extentOf(own).equals(extent);
  }
  return dims;
}

} // namespace normc::frontend

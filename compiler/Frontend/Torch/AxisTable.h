// The axes of a tensor function while it is being read. A reshape splits an
// axis, and broadcasting finds two to be one. Both hold for all earlier tensors
// too, so a list of axes is resolved before use.

#ifndef NORMC_COMPILER_FRONTEND_TORCH_AXISTABLE_H
#define NORMC_COMPILER_FRONTEND_TORCH_AXISTABLE_H

#include "compiler/Norm/Sizes.h"
#include "dialects/Norm/Norm.h"

#include <set>

namespace normc::frontend {

class AxisTable {
public:
  explicit AxisTable(Sizes &sizes) : sizes(sizes) {}

  /// A new axis, or none for an extent of 1.
  Axes add(Size extent);
  /// For a slice of a tensor that has the axes `others` too. Equal slices get
  /// one axis, so that they can be one value.
  Axes addSlice(llvm::ArrayRef<Axis> from, Size start, int64_t step,
                Size length, llvm::ArrayRef<Axis> others = {});
  Axes resolve(llvm::ArrayRef<Axis> axes) const;
  Size extentOf(llvm::ArrayRef<Axis> axes) const;

  /// Notes that one tensor has them all, so that no two can become one. False
  /// if two already are.
  bool keepApart(llvm::ArrayRef<Axis> axes);
  /// Makes the same axes of two lists that have equally many points. False if
  /// that cannot be, as for 2 x 3 and 3 x 2.
  bool unify(llvm::ArrayRef<Axis> lhs, llvm::ArrayRef<Axis> rhs);
  /// Deals the axes out to dimensions of these extents, none of them zero.
  /// Nothing if a dimension would end inside an axis that it does not divide.
  std::optional<norm::Dims> regroup(llvm::ArrayRef<Axis> axes,
                                    llvm::ArrayRef<Size> extents);

private:
  struct Entry {
    Size extent;
    /// What it has become, if anything.
    Axes parts;
  };

  /// False unless `outer` divides its extent.
  bool split(Axis axis, Size outer);
  bool areApart(Axis first, Axis second) const;

  Sizes &sizes;
  std::vector<Entry> entries;
  std::set<Axes> tensors;
  std::map<std::tuple<Axes, FormulaId, int64_t, FormulaId>, Axes> slices;
};

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_TORCH_AXISTABLE_H

// A call as its kernels see it: the operands, their axes and strides, and the
// value of every parameter.

#ifndef NORMC_RUNTIME_LAUNCH_SIGNATURE_H
#define NORMC_RUNTIME_LAUNCH_SIGNATURE_H

#include "runtime/Launch/Broadcast.h"
#include "support/Layout.h"
#include "support/Plan.h"
#include "support/Schedule.h"

#include <bit>

namespace normc {

/// No access is wider, so no greater alignment is worth a variant.
inline constexpr int64_t maxAlignment = maxAccessBytes;

/// The largest power of two, up to maxAlignment, that divides `bits`.
inline int64_t alignmentOf(uint64_t bits) {
  return int64_t{1} << std::countr_zero(bits | maxAlignment);
}

/// A run-time argument: a tensor, or the bits of an int64 or a float64.
struct Operand {
  const View *tensor = nullptr;
  uint64_t bits = 0;
};

/// The main kernel's parameters, and what a variant may assume of each.
struct Parameters {
  void add(Slot slot, Assumption assumption = {}) {
    layout.push_back(slot);
    assumptions.push_back(assumption);
  }

  SmallList<Slot, 40> layout;
  SmallList<Assumption, 40> assumptions;
};

/// A buffer of partial sums. It is dense, with the shape
/// [elements / columns, count, columns], and the middle axis is yet to sum.
struct PartialSums {
  View view;
  /// For each of the call's axes.
  Extents strides;
  int64_t elements, count, columns;
};

/// How one launch of a persistent kernel shares out the rows.
struct Sharing {
  /// For each group of rows that have their sums in common.
  int64_t blocks = 1;
  int64_t rowsPerBlock = 1;
  SmallList<PartialSums, 2> buffers;
};

/// It keeps pointers to all that it is given. All functions throw Failure.
class Signature {
public:
  /// Of a pointer-level kernel, for which only the last two functions apply.
  Signature(std::span<const Operand> inputs, std::array<int64_t, 3> grid);
  Signature(std::span<const Operand> inputs, const Broadcast &broadcast);

  enum class Memory : uint8_t {
    /// It has no address.
    Described,
    /// It may be one of the inputs, but not overlap one partly.
    Given,
    /// As Given, but in the shape of an operand that may have been broadcast.
    /// The rows that fall on one of its own are summed.
    Gradient
  };

  /// Results are added in order.
  void addResult(const View &view, const ArgumentType &type, Memory memory);

  /// Follows the last result. It merges the leading axes that every operand
  /// crosses evenly. A call with sums is persistent in any case.
  void arrange(bool wantsPersistence);
  RowLayout getLayout() const;

  /// What a variant is told of the width.
  struct WidthPolicy {
    bool isConstant = false;
    /// Whether alignment matters, as it does on a GPU.
    bool wantsAlignment = false;
    /// From findPeriod, or 1 to tell nothing of rows that are misaligned.
    int64_t period = 1;
  } policy;

  /// If the rows are misaligned, but alike in every operand that has rows of
  /// its own, they can be peeled. This is then the number of rows after which
  /// their alignment repeats, and else 1.
  int64_t findPeriod() const;
  /// Whether each operand that has rows of its own starts them on a vector.
  bool isAligned() const;
  /// Whether the first such operand has its neighbours in memory in other rows.
  bool isTransposed() const;
  void listParameters(Parameters &parameters) const;

  /// Of a persistent call. The buffers are left to add.
  Sharing share(int64_t residentBlocks, const Schedule &schedule,
                bool onCpu) const;
  /// For the summed result `operand`. They have no address.
  PartialSums describePartials(int32_t operand, int64_t blocks) const;

  const View &getTensor(int32_t operand, const Sharing &sharing) const;
  uint64_t evaluate(Slot slot, const Sharing &sharing) const;

private:
  struct Entry {
    Operand operand;
    bool isRow = false;
    bool isResult = false;
    bool isSummed = false;
    /// The earlier entry that is the very same tensor, or -1.
    int32_t twin = -1;
  };

  int64_t strideOf(const View &view, int64_t axis) const;
  bool isSameTensor(const Entry &a, const Entry &b) const;
  void checkAliasing(Entry &result);
  void mergeAxes();
  int64_t product(size_t first, size_t end) const;
  /// The rows of the axes that persistent programs do not share, and that they
  /// do.
  int64_t countGroups() const { return product(0, axes.size() - looped); }
  int64_t countSharedRows() const {
    return product(axes.size() - looped, axes.size());
  }
  int64_t widthDivisor() const;
  bool isBroadcast(const View &view, int64_t axis) const;
  bool hasOwnRows(const Entry &entry) const;
  /// In bytes, of the distances between the starts of its vectors.
  int64_t alignmentOfSteps(const Entry &entry, int64_t divisor) const;
  /// `alignment` is that of all that decides where a row's vectors start.
  Assumption assume(Slot slot, const Entry &entry, int64_t alignment) const;
  Assumption assumeOfPartials(Slot slot, int64_t divisor) const;

  SmallList<Entry> entries;
  int32_t inputCount;
  const Broadcast *broadcast = nullptr;
  int64_t width = 1;
  /// A row function has one program for each row, unless it is persistent.
  std::array<int64_t, 3> grid{1, 1, 1};
  /// The innermost leading axis of each merged one, and their extents. An axis
  /// of -1 has the extent 1, and stands in where there would be none.
  Extents axes, extents;
  unsigned looped = 0;
  SmallList<unsigned> summed;
};

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_SIGNATURE_H

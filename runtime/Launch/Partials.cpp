// The persistent side of a Signature: how rows are shared out, and partial
// sums.

#include "runtime/Launch/Signature.h"

#include "support/Arithmetic.h"
#include "support/Error.h"

#include <algorithm>
#include <numeric>

namespace normc {

static DType partialDType(DType total) {
  return total == DType::Float64 ? total : DType::Float32;
}

int64_t Signature::product(size_t first, size_t end) const {
  int64_t count = 1;
  for (size_t i = first; i < end; ++i)
    count *= extents[i];
  return count;
}

/// One program can carry all the sums along the axes that they all run over.
void Signature::arrange(bool wantsPersistence) {
  mergeAxes();
  bool isPersistent = wantsPersistence || !summed.empty();
  if (isPersistent) {
    // So that no count of partials, or of their bytes, overflows.
    constexpr int64_t maxElements = int64_t{1} << 48;
    if (grid[0] > maxElements / std::max<int64_t>(width, 1))
      refuseArgument("the operands broadcast to more than 2**48 elements");
    size_t kept = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (std::ranges::none_of(entries, [&](const Entry &entry) {
            return entry.isSummed &&
                   strideOf(*entry.operand.tensor, axes[i]) != 0;
          }))
        continue;
      for (int64_t *list : {axes.data(), extents.data()})
        std::rotate(list + kept, list + i, list + i + 1);
      ++kept;
    }
    looped = axes.size() - kept;
  }
  if (isPersistent ? looped == 0 : axes.empty()) {
    axes.push_back(-1);
    extents.push_back(1);
    looped = isPersistent;
  }
}

/// The blocks for each group that end soonest. A grid that does not fill the
/// GPU can lose to one that takes it in several full waves.
static int64_t fillWaves(int64_t groups, int64_t iterations, int64_t resident) {
  // A block's start and its partials take about so many iterations.
  constexpr int64_t overhead = 4, mostWaves = 8;
  int64_t best = 1, least = INT64_MAX;
  for (int64_t waves = 1; waves <= mostWaves; ++waves) {
    int64_t blocks = std::max<int64_t>(waves * resident / groups, 1);
    int64_t time = ceilDiv(groups * blocks, resident) *
                   (ceilDiv(iterations, blocks) + overhead);
    // More partials must be worth their memory.
    if (time + time / 16 < least) {
      best = blocks;
      least = time;
    }
  }
  return best;
}

Sharing Signature::share(int64_t residentBlocks, const Schedule &schedule,
                         bool onCpu) const {
  if (!looped)
    return {};
  int64_t rowsPerBlock = schedule.rowsPerBlock, groups = countGroups();
  int64_t needed = ceilDiv(countSharedRows(), rowsPerBlock);
  // On a CPU, a partial costs about as much as a row.
  int64_t useful = onCpu ? needed / 4 : needed;
  // A second wave would run in the margin.
  bool hasWaves = groups > 1 && residentBlocks && !onCpu && !schedule.margin;
  int64_t blocks =
      std::min(useful, hasWaves ? fillWaves(groups, needed, residentBlocks)
                                : residentBlocks / groups);
  // So that the rows of a program are misaligned alike.
  int64_t step = policy.period / std::gcd(policy.period, rowsPerBlock);
  return {std::max(blocks / step * step, step), rowsPerBlock};
}

/// From the inside out: the columns, the blocks, the other axes that the result
/// is summed over, and its own. So all the partials of an element are evenly
/// spaced.
PartialSums Signature::describePartials(int32_t operand, int64_t blocks) const {
  if (operand >= std::ssize(entries) || !entries.at(operand).isSummed)
    throw Failure(ErrorKind::File, "a kernel has a buffer for no sum");
  const View &result = *entries[operand].operand.tensor;
  int64_t columns = entries[operand].isRow ? width : 1;
  PartialSums sums{{"scratch", 0, partialDType(result.dtype), result.device},
                   Extents(axes.size()),
                   columns,
                   blocks,
                   columns};
  size_t kept = axes.size() - looped;
  sums.strides[kept] = columns;
  bool isDense = columns <= 1 || result.strides.back() == 1;
  for (bool isOwn : {false, true})
    for (size_t i = kept; i-- > 0;) {
      int64_t stride = strideOf(result, axes[i]);
      if ((stride != 0) != isOwn)
        continue;
      isDense &= !isOwn || stride == sums.elements;
      sums.strides[i] = sums.elements * sums.count;
      (isOwn ? sums.elements : sums.count) *= extents[i];
    }
  if (!isDense && sums.elements)
    refuseArgument(result.describe() + " is a sum, so it must be contiguous");
  sums.view.end = sums.elements * sums.count * sums.view.elementBytes();
  return sums;
}

Assumption Signature::assumeOfPartials(Slot slot, int64_t divisor) const {
  if (slot.kind == Slot::ColumnStride)
    return {.value = 1};
  const Entry &entry =
      entries[inputCount + summed[slot.operand - entries.size()]];
  int64_t bytes = bytesOf(partialDType(entry.operand.tensor->dtype));
  int64_t alignment = alignmentOf(entry.isRow ? divisor * bytes : bytes);
  return {slot.kind == Slot::Stride ? alignment / bytes : alignment};
}

} // namespace normc

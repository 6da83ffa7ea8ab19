// Launches of persistent kernels, and of the kernel that finishes their sums.

#include "runtime/Launch/BoundCall.h"

#include "runtime/Launch/Scratch.h"
#include "support/Arithmetic.h"

#include <numeric>
#include <utility>

namespace normc {

Signature nameFinisher(size_t sumCount, bool onCpu) {
  Signature finisher{"finish", "finish(...)"};
  // One variant serves any shapes.
  for (size_t i = 0; i < sumCount; ++i)
    for (const char *name :
         {"partials", "total", "elements", "count", "columns"})
      finisher.parameters.push_back(
          {.name = name + std::to_string(i), .isSpecialised = false});
  if (onCpu)
    finisher.parameters.push_back({.name = "SPAN", .isConstexpr = true});
  return finisher;
}

static DLTensor toDLPack(const View &view) {
  return {asPointer(view.address),
          view.device,
          static_cast<int32_t>(view.shape.size()),
          toDLPack(view.dtype),
          const_cast<int64_t *>(view.shape.data()),
          const_cast<int64_t *>(view.strides.data())};
}

void BoundCall::launchPersistent(const LoadedKernel &loaded) {
  int64_t perBlock = loaded.schedule.rowsPerBlock;
  int64_t needed = ceilDiv(rows->countLoopedRows(), perBlock);
  // On a CPU, a partial costs about as much as a row.
  int64_t useful = place->isCpu ? needed / 4 : needed;
  int64_t blocks = std::max<int64_t>(
      std::min(useful, loaded.countResidentBlocks() / rows->countGroups()), 1);
  // So that the rows of a program are misaligned alike.
  int64_t step = policy.period / std::gcd(policy.period, perBlock);
  blocks = std::max(blocks / step * step, step);
  SmallList<RowCall::Sum, 2> sums = rows->describeSums(blocks);
  // Each sum's partials start on a cache line.
  auto roomFor = [](const RowCall::Sum &sum) {
    return (sum.partials.end + 127) / 128 * 128;
  };
  size_t bytes = 0;
  for (const RowCall::Sum &sum : sums)
    bytes += roomFor(sum);
  Scratch scratch(call, device, bytes);
  for (uint64_t next = scratch.getAddress(); RowCall::Sum &sum : sums) {
    sum.partials.address = sum.partials.begin =
        std::exchange(next, next + roomFor(sum));
    sum.partials.end += sum.partials.address;
  }

  Parameters actual;
  rows->pack(policy, {blocks, perBlock, {sums.data(), sums.size()}}, actual);
  Launch launch = actual.toLaunch(call);
  launch.turns = ceilDiv(needed, blocks);
  place->launch(loaded, launch, device);

  bindFinisher({sums.data(), sums.size()},
               [](BoundCall &finisher) { finisher.launch(); });
}

void BoundCall::visitFinisher(const Visitor &visit) const {
  if (!rows || !rows->countLooped())
    return;
  SmallList<RowCall::Sum, 2> sums = rows->describeSums(1);
  bindFinisher({sums.data(), sums.size()}, visit);
}

void BoundCall::bindFinisher(std::span<const RowCall::Sum> sums,
                             const Visitor &visit) const {
  if (sums.empty())
    return;
  SmallList<DLTensor> tensors;
  tensors.reserve(2 * sums.size());
  SmallList<normc_value, 12> arguments;
  int64_t programs = 0, span = place->isCpu ? 64 : 1;
  for (const RowCall::Sum &sum : sums) {
    for (const View *view : {&sum.partials, &results[sum.index]})
      arguments.push_back({NORMC_VALUE_TENSOR,
                           {.tensor = &tensors.emplace_back(toDLPack(*view))}});
    int64_t own = sum.elements
                      ? sum.elements / sum.columns * ceilDiv(sum.columns, span)
                      : 0;
    for (int64_t number : {own, sum.count, sum.columns})
      arguments.push_back({NORMC_VALUE_INT, {.integer = number}});
    programs += own;
  }
  if (place->isCpu)
    arguments.push_back({NORMC_VALUE_INT, {.integer = span}});
  normc_call finish{.size = sizeof(finish),
                    .args = arguments.data(),
                    .arg_count = arguments.size(),
                    .grid = &programs,
                    .grid_rank = 1,
                    .stream = call.stream,
                    .target = call.target,
                    .flags = call.flags & NORMC_CALL_NO_PDL};
  BoundCall finisher(kernel.getFinisher(sums.size(), place->isCpu), finish,
                     purpose);
  visit(finisher);
}

} // namespace normc

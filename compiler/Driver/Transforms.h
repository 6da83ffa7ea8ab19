// Makes other functions of a row or a tensor function. Each is an ordinary one,
// so it has a backward, and can be transformed again.

#ifndef NORMC_COMPILER_DRIVER_TRANSFORMS_H
#define NORMC_COMPILER_DRIVER_TRANSFORMS_H

#include "compiler/Driver/Compiler.h"

namespace normc {

/// normc/tooling.h specifies each kind.
struct Transform {
  enum Kind : uint8_t { Tangent, SavedTangent, Batch, Tensors, Shard };

  Kind kind;
  /// One for each parameter of the function that it is applied to.
  std::vector<uint8_t> flags;
};

/// As typeKernel, for the function that the transforms give in turn.
llvm::Expected<TypedKernel>
typeTransformed(const frontend::FunctionRef &kernel,
                llvm::ArrayRef<Transform> transforms,
                llvm::ArrayRef<ArgumentType> types, const Example &example);

/// What a tensor function does with its axes.
struct AxisUses {
  /// The axes of each dimension.
  using Dims = std::vector<std::vector<int32_t>>;

  std::vector<FormulaId> extents;
  std::vector<Dims> operands, results;
  /// Those of each reduction.
  std::vector<std::vector<int32_t>> reduced;
  /// Those that it slices, or numbers the points of.
  std::vector<int32_t> placed;
};

llvm::Expected<AxisUses> findAxisUses(const TypedKernel &typed);

struct ShardedDim {
  int32_t operand, dim;
};

/// Is Transform::Shard, of a function that has been typed for whole tensors.
llvm::Expected<TypedKernel> takeShard(const TypedKernel &whole,
                                      llvm::ArrayRef<ShardedDim> dims,
                                      const Example &example);

} // namespace normc

#endif // NORMC_COMPILER_DRIVER_TRANSFORMS_H

// Works out index arithmetic again, for a later program or a later iteration.

#ifndef NORMC_COMPILER_TILE_TRANSFORMS_SUCCESSOR_H
#define NORMC_COMPILER_TILE_TRANSFORMS_SUCCESSOR_H

#include "compiler/Tile/Analysis/Access.h"
#include "compiler/Tile/Transforms/Rewriting.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

class Successor {
public:
  /// With `staysInGrid`, a program with none that far on stands for itself, and
  /// the last iteration for those after it.
  Successor(mlir::func::FuncOp kernel, int64_t distance,
            bool staysInGrid = false);

  /// The accesses to consecutive elements that every program makes.
  static std::vector<Access> listRows(mlir::func::FuncOp kernel);

  /// The first element of the offsets, computed at the top of the kernel. Null
  /// if they stay as they are, or cannot be known yet.
  mlir::Value findStart(mlir::Value offsets);

private:
  struct First {
    mlir::Value value;
    bool moves = false;
  };

  mlir::Value increment(mlir::Value value);
  mlir::Value findLaterProgram();
  First find(mlir::Value value);
  First derive(mlir::Value value);

  int64_t distance;
  bool staysInGrid;
  Builder b;
  llvm::DenseMap<mlir::Value, First> known;
  bool isPersistent = false;
  int depth = 0;
};

} // namespace normc

#endif // NORMC_COMPILER_TILE_TRANSFORMS_SUCCESSOR_H

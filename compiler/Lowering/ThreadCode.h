// The lowering from tiles to the code of one thread, for every target. A tile
// becomes the registers that its layout gives the thread; a scalar is a single
// register of one lane.

#ifndef NORMC_COMPILER_LOWERING_THREADCODE_H
#define NORMC_COMPILER_LOWERING_THREADCODE_H

#include "compiler/Lowering/Lanes.h"
#include "compiler/Lowering/RegisterOrder.h"
#include "compiler/Tile/Analysis/Access.h"
#include "compiler/Tile/Analysis/Origins.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace normc {

/// Replaces `kernel`, whose tiles have layouts, by the target's entry function.
/// Of `entry`, it fills in what the kernel tells.
mlir::LogicalResult lowerToThreads(mlir::func::FuncOp kernel,
                                   const Target &target, Entry entry);

class ThreadCode {
public:
  using Registers = llvm::SmallVector<mlir::Value>;

  ThreadCode(Builder &b, const Target &target, const Position &position)
      : b(b), target(target), position(position) {}

  /// Lowers a block whose arguments' registers are `arguments`, one after the
  /// other. Returns those of its terminator's operands, likewise.
  mlir::FailureOr<Registers> lowerBlock(mlir::Block &block,
                                        mlir::ValueRange arguments);

  /// Lowers a kernel's body, for one program.
  static mlir::LogicalResult lowerKernel(Builder &b, const Target &target,
                                         const Position &position,
                                         mlir::Block &block);
  /// Lowers a kernel for each of Position::jammedPrograms, op by op.
  static mlir::LogicalResult lowerJammed(Builder &b, const Target &target,
                                         const Position &position,
                                         mlir::Block &block);

  /// How the threads hold a scalar or a tile.
  struct Shape {
    /// With no peeling.
    static Shape of(mlir::Type type);

    int64_t length = 1;
    int64_t threads = 1;
    int64_t lanes = 1;
    /// Of registers.
    int64_t count = 1;
    /// The last so many of them hold one element each of a peeled tile's head
    /// and tail.
    int64_t edges = 0;

    bool isEdge(int64_t reg) const { return reg >= count - edges; }
    int64_t lanesOf(int64_t reg) const { return isEdge(reg) ? 1 : lanes; }
  };

  /// What one thread needs for the rooms in `root`, which may itself be one.
  static int64_t countPrivateBytes(mlir::Operation *root);
  /// The same for the rings.
  static int64_t countStagedBytes(mlir::Operation *root);

private:
  // Layouts.cpp
  Shape shapeOf(mlir::Type type) const;
  void peel(tile::PeelOp op);
  /// The tile indices of `lanes` lanes of a register, from lane `first` on.
  mlir::Value indices(const Shape &shape, int64_t reg, int64_t first,
                      int64_t lanes);
  /// Which of those lanes are not padding. Null if all are, in every thread.
  mlir::Value inside(const Shape &shape, int64_t reg, int64_t first,
                     int64_t lanes);
  /// Of a register's first lane, among the elements of its part of the tile.
  mlir::Value placeOf(const Shape &shape, int64_t reg);

  // ThreadCode.cpp
  mlir::LogicalResult lower(mlir::Operation &op);
  mlir::LogicalResult lowerRegions(mlir::Operation &op);
  mlir::FailureOr<Registers> lowerValue(mlir::Operation &op);
  void define(mlir::ValueRange values, mlir::ValueRange flat);
  Registers flatten(mlir::ValueRange values);
  llvm::SmallVector<mlir::Type> flattenTypes(mlir::TypeRange types);
  /// There the sums across rows leave few registers.
  bool isPersistentLoopOnGpu(mlir::Block &block) const;

  // Reductions.cpp
  void finishCarriedValues(mlir::Block &block);
  /// `total` may be null.
  mlir::Value addRegister(tile::ReduceOp op, mlir::Value total, int64_t reg);
  mlir::Value reduceRegisters(tile::ReduceOp op);
  mlir::Value reduceOwn(tile::ReduceOp op);
  void reduce(tile::ReduceOp first);

  // Pointwise.cpp
  mlir::Value lowerConstant(mlir::arith::ConstantOp op, int64_t lanes);
  /// Null if no target can do the op.
  mlir::Value lowerPointwise(mlir::Operation &op, mlir::ValueRange operands);
  mlir::Value lowerMath(mlir::Operation &op, mlir::ValueRange operands);
  mlir::Value divide(mlir::Operation &op, mlir::Value lhs, mlir::Value rhs);
  /// Empty unless `op` may contract, and adds or subtracts a product.
  Registers fuseProduct(mlir::Operation &op);
  /// Empty unless `op` makes narrow integers of rounded floats, and the target
  /// can do both at once.
  Registers fuseRounding(mlir::Operation &op);
  Registers hideFromOptimiser(tile::OptBarrierOp op);

  // Memory.cpp
  /// Where some lanes of a register go in memory, and which of them do.
  struct Piece {
    mlir::Value address;
    /// Null for all; else a scalar for all or none, or a vector.
    mlir::Value mask;
    unsigned alignment;
  };
  using LaneCache = llvm::DenseMap<mlir::Value, mlir::Value>;
  mlir::Value laneOf(mlir::Value value, int64_t reg, int64_t lane,
                     LaneCache &cache);
  Piece locate(const Access &access, int64_t reg, int64_t first, int64_t lanes);
  mlir::Value gather(const Access &access, tile::LoadOp op, int64_t reg);
  Registers load(const Access &access, tile::LoadOp op);
  /// Null if stores to this operand never do.
  mlir::Value bypassesCache(mlir::Value base);
  void store(const Access &access, tile::StoreOp op);
  void storeFirstOfGroups(const Access &access, tile::StoreOp op, int64_t reg);
  void storeRegisters(const Access &access, tile::StoreOp op, bool pastCache);

  /// Null unless `op` makes a pointer or takes its address.
  mlir::Value lowerPointer(mlir::Operation &op);

  // InlinePtx.cpp
  mlir::Value lowerPtx(tile::PtxOp op, mlir::ValueRange operands);

  // Atomics.cpp
  Registers update(const Access &access, tile::AtomicOp op);
  mlir::Value updateElement(tile::AtomicOp op, mlir::Value address,
                            mlir::ValueRange operands, bool hasReleased);

  // PrivateMemory.cpp
  mlir::Value allocate(tile::PrivateOp op);
  mlir::Value privateAddress(mlir::Value room, mlir::Value row,
                             mlir::Value start, mlir::Type chunk, int64_t reg);
  void stash(tile::StashOp op);
  Registers unstash(tile::UnstashOp op);

  // Staging.cpp
  mlir::Value allocate(tile::RingOp op);
  /// Of the thread's `piece`-th access to a slot.
  mlir::Value stagedAddress(mlir::Value ring, mlir::Value slot, int64_t piece,
                            int64_t bytes);
  mlir::LogicalResult stage(tile::StageOp op);
  Registers unstage(tile::UnstageOp op);

  // Groups.cpp
  /// The operand of a tile.group_reduce or a tile.swap, with its padding
  /// filled.
  Registers padGroups(mlir::Operation &op);
  Registers swap(tile::SwapOp op);
  Registers reduceGroups(tile::GroupReduceOp op);
  mlir::Value shareInGroup(mlir::Value scalar, int64_t lanes);
  /// Null unless `op` computes from what all lanes of the register share.
  mlir::Value lowerOncePerGroup(mlir::Operation &op, int64_t reg);

  // Peeled.cpp
  Registers combineRows(tile::BlockReduceOp op);
  mlir::Value loadShifted(const Access &access, mlir::Value address,
                          mlir::Value mask);
  void storeTransposed(const Access &access, int64_t reg);

  // Prefetch.cpp
  bool isSameInAllPrograms(const Access &access);
  void prefetch(const Access &access, int64_t lanes);
  void prefetch(tile::PrefetchOp op);
  void prefetch(tile::PrefetchEachOp op);
  void prefetchFirstLoads(mlir::Block &kernel);

  /// What tile.peel has said. The body and the edge count elements.
  struct Peeled {
    mlir::Value head, body, edge;
    bool hasWidth = false;
  };

  Builder &b;
  const Target &target;
  const Position &position;
  llvm::DenseMap<mlir::Value, Registers> registers;
  /// Of each register whose lanes all have their group's value.
  llvm::DenseMap<mlir::Value, mlir::Value> groupScalars;
  /// Empty until a prefetch needs them.
  llvm::DenseMap<mlir::Value, Origin> origins;
  Peeled peeled;
  RegisterOrder order{b};
  int64_t privateBytesUsed = 0, stagedBytesUsed = 0;
  int64_t optBarrierCount = 0;
};

} // namespace normc

#endif // NORMC_COMPILER_LOWERING_THREADCODE_H

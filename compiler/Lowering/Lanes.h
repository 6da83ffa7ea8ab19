// Building blocks for per-thread code. A register is a vector of lanes, or a
// scalar where there is one lane; these functions take either.

#ifndef NORMC_COMPILER_LOWERING_LANES_H
#define NORMC_COMPILER_LOWERING_LANES_H

#include "compiler/Lowering/Target.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace normc {

mlir::Type laneType(mlir::Type element, int64_t lanes);
int64_t laneCount(mlir::Value value);

/// The same number in every lane of `type`.
mlir::Value constant(Builder &b, mlir::Type type, mlir::Attribute scalar);
mlir::Value integer(Builder &b, mlir::Type type, int64_t value);
mlir::Value real(Builder &b, mlir::Type type, double value);
inline mlir::Value word(Builder &b, int64_t value) {
  return integer(b, b.getI32Type(), value);
}

/// Of one that returns the type of its first operand.
mlir::Value callIntrinsic(Builder &b, llvm::StringRef name,
                          mlir::ValueRange operands);

mlir::Value broadcast(Builder &b, mlir::Value scalar, int64_t lanes);
mlir::Value slice(Builder &b, mlir::Value value, int64_t start, int64_t lanes);
/// Of a power of two of equal parts.
mlir::Value concatenate(Builder &b, llvm::ArrayRef<mlir::Value> parts);
/// The same bits, as lanes of another type.
mlir::Value reinterpret(Builder &b, mlir::Value value, mlir::Type element);
/// Applies a function of scalars to each lane.
mlir::Value
mapLanes(Builder &b, mlir::ValueRange operands,
         llvm::function_ref<mlir::Value(mlir::ValueRange)> function);

/// `pointer + offset`, counted in `element`s.
mlir::Value advance(Builder &b, mlir::Value pointer, mlir::Type element,
                    mlir::Value offset);
/// A variable of the function, which starts as zero.
mlir::Value createVariable(Builder &b, const Target &target, mlir::Type type);
/// Runs `body` under a branch, or plainly if `condition` is null.
void emitIf(Builder &b, mlir::Value condition, llvm::function_ref<void()> body);
/// Runs `whole` if `mask` is true throughout, else `partial`. Either may give
/// a value. A CPU masks 16-bit lanes one by one, so it must seldom come to
/// that.
mlir::Value branchOnMask(Builder &b, mlir::Value mask,
                         llvm::function_ref<mlir::Value()> whole,
                         llvm::function_ref<mlir::Value()> partial);

/// A bool takes a byte in memory.
mlir::Value toMemory(Builder &b, mlir::Value reg);
mlir::Value fromMemory(Builder &b, mlir::Value stored, mlir::Type tileType);

} // namespace normc

#endif // NORMC_COMPILER_LOWERING_LANES_H

// Puts a stretch of elementwise code in order of registers, not of ops.
//
// A GPU's assembler keeps to the order that it is given. Op by op, every step
// of a formula would be live for all of a tile at once.

#ifndef NORMC_COMPILER_LOWERING_REGISTERORDER_H
#define NORMC_COMPILER_LOWERING_REGISTERORDER_H

#include "compiler/Lowering/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace normc {

class RegisterOrder {
public:
  explicit RegisterOrder(Builder &b) : b(b) {}

  bool isOpen() const { return !ends.empty(); }
  /// Starts a stretch unless one is open. What comes next goes ahead of the
  /// code for any register.
  void open() { moveTo(0); }
  /// What comes next follows the code for this register. With no stretch open,
  /// it does nothing.
  void switchTo(int64_t reg) {
    if (isOpen())
      moveTo(reg + 1);
  }
  void close() {
    if (isOpen())
      b.setInsertionPointAfter(ends.back());
    while (isOpen())
      ends.pop_back_val()->erase();
  }

private:
  void moveTo(int64_t part) {
    while (std::ssize(ends) <= part) {
      if (!ends.empty())
        b.setInsertionPointAfter(ends.back());
      ends.push_back(mlir::UnrealizedConversionCastOp::create(
          b, mlir::TypeRange(), mlir::ValueRange()));
    }
    b.setInsertionPoint(ends[part]);
  }

  Builder &b;
  /// A marker at the end of each part.
  llvm::SmallVector<mlir::Operation *> ends;
};

} // namespace normc

#endif // NORMC_COMPILER_LOWERING_REGISTERORDER_H

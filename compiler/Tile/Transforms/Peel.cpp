#include "compiler/Tile/Analysis/Bounds.h"
#include "compiler/Tile/Analysis/GatherFacts.h"
#include "compiler/Tile/Analysis/Peeling.h"
#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_PEEL
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

/// Computes scalars again, at the start of the kernel.
class Prologue {
public:
  explicit Prologue(func::FuncOp kernel)
      : b(Builder::atBlockBegin(kernel.getLoc(), &kernel.front())) {}

  Value repeat(Value value) {
    auto isMissing = [&](Value each) {
      return each.getDefiningOp() && !copies.contains(each);
    };
    for (SmallVector<Value> path{value}; isMissing(value);) {
      Operation *op = path.back().getDefiningOp();
      if (auto next = llvm::find_if(op->getOperands(), isMissing);
          next != op->operand_end()) {
        path.push_back(*next);
        continue;
      }
      b.clone(*op, copies);
      path.pop_back();
    }
    return copies.lookupOrDefault(value);
  }

  Value computeHead(const Peeling &peeling, int64_t vector) {
    Value head = index(b, 0);
    for (const Peeling::Term &term : peeling.start) {
      Value product = index(b, term.isNegative ? 1 : -1);
      for (Value factor : term.factors)
        product = arith::MulIOp::create(b, product, repeat(factor));
      head = arith::AddIOp::create(b, head, product);
    }
    return arith::AndIOp::create(b, head, index(b, vector - 1));
  }

  Builder b;

private:
  IRMapping copies;
};

struct Peel : impl::PeelBase<Peel> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    int64_t length = measureTiles(kernel).length;
    if (vector < 2 || !llvm::isPowerOf2_64(vector) || kernel.isExternal())
      return;
    std::optional<Peeling> peeling =
        Peeling::find(kernel, length, vector, AxisInfoAnalysis(kernel));
    if (!peeling)
      return;

    Prologue start(kernel);
    Value head = start.computeHead(*peeling, vector), width;
    if (Value mask = peeling->bound) {
      width = start.repeat(Bound::of(mask).value_or(Bound()).value);
      mask.replaceAllUsesWith(arith::ConstantOp::create(
          start.b,
          DenseElementsAttr::get(cast<ShapedType>(mask.getType()), true)));
    }
    tile::PeelOp::create(start.b, head, width, length, vector,
                         peeling->headDivisor);
    for (Operation *access : peeling->accesses)
      if (auto load = dyn_cast<tile::LoadOp>(access))
        load.setVector(vector);
      else
        cast<tile::StoreOp>(access).setVector(vector);
  }
};

} // namespace
} // namespace normc

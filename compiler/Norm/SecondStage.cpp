#include "compiler/Norm/SecondStage.h"

#include "compiler/Norm/Arithmetic.h"
#include "support/Schedule.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace normc {
namespace {

/// Its partials have the shape [rows, count, columns].
struct Sum {
  Value partials, total, spans, count, columns;
  /// The program's number among the sum's own, and whether it is one of them.
  Value span, isOwn;
};

class SecondStage {
public:
  explicit SecondStage(func::FuncOp kernel)
      : kernel(kernel),
        b(Builder::atBlockBegin(kernel.getLoc(), kernel.addEntryBlock())) {}

  void run(ArrayRef<Type> totals, int64_t length, bool widens) {
    SmallVector<Sum> sums;
    Value span = tile::ProgramIdOp::create(b, 0U);
    for (Type total : totals) {
      Type partial = total.isF64() ? total : b.getF32Type();
      Sum sum{addParameter(b.getType<tile::PointerType>(partial)),
              addParameter(b.getType<tile::PointerType>(total)),
              addParameter(b.getI64Type()),
              addParameter(b.getI64Type()),
              addParameter(b.getI64Type()),
              span};
      sum.isOwn =
          arith::CmpIOp::create(b, arith::CmpIPredicate::ult, span, sum.spans);
      span = arith::SubIOp::create(b, span, sum.spans);
      sums.push_back(sum);
    }
    if (length > 1)
      for (const Sum &sum : sums)
        addInTurn(sum, length,
                  widens ? b.getF64Type() : elementOf(sum.partials));
    else
      addAtOnce(sums);
    func::ReturnOp::create(b);
    kernel.setType(b.getFunctionType(kernel.front().getArgumentTypes(), {}));
  }

private:
  Value addParameter(Type type) {
    return kernel.front().addArgument(type, b.getLoc());
  }

  /// The threads of a program share out the partials of one element. All
  /// programs take one path, so that they can share a warp.
  void addAtOnce(ArrayRef<Sum> sums) {
    Value count = index(b, 0);
    for (const Sum &sum : sums)
      count = arith::SelectOp::create(b, sum.isOwn, sum.count, count);
    makeRange(maxTileElements);
    Value inside = isBelow(b, range, splat(count));
    SmallVector<Value> totals;
    for (const Sum &sum : sums) {
      Value column = arith::RemUIOp::create(
          b, sum.span, arith::MaxSIOp::create(b, sum.columns, index(b, 1)));
      Value first = add(
          mul(arith::SubIOp::create(b, sum.span, column), sum.count), column);
      Value parts = load(sum, add(mul(range, splat(sum.columns)), splat(first)),
                         both(b, inside, splat(sum.isOwn)));
      totals.push_back(tile::ReduceOp::create(
          b, tile::ReduceKind::Sum,
          arith::SelectOp::create(b, inside, parts,
                                  filled(b, parts.getType(), 0))));
    }
    for (auto [sum, total] : llvm::zip(sums, totals))
      store(sum, total, sum.span, sum.isOwn);
  }

  void addInTurn(const Sum &sum, int64_t length, Type element) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(
        scf::IfOp::create(b, sum.isOwn, /*withElseRegion=*/false).thenBlock());
    makeRange(length);
    Value perRow = arith::DivUIOp::create(
        b, add(sum.columns, index(b, length - 1)), index(b, length));
    Value start = mul(arith::DivUIOp::create(b, sum.span, perRow), sum.columns);
    Value column =
        mul(arith::RemUIOp::create(b, sum.span, perRow), index(b, length));
    Value inside =
        isBelow(b, range, splat(arith::SubIOp::create(b, sum.columns, column)));
    Value first = add(mul(start, sum.count), column);
    Value zeros = filled(b, tile::withElementType(range.getType(), element), 0);
    auto loop = scf::ForOp::create(
        b, index(b, 0), sum.count, index(b, 1), zeros,
        [&](OpBuilder &, Location, Value part, ValueRange totals) {
          Value row = add(first, mul(part, sum.columns));
          Value parts = convertFloat(
              b, load(sum, add(range, splat(row)), inside), element);
          scf::YieldOp::create(
              b, arith::AddFOp::create(b, totals[0], parts).getResult());
        });
    store(sum, loop.getResult(0), add(range, splat(add(start, column))),
          inside);
  }

  void makeRange(int64_t length) {
    range =
        tile::RangeOp::create(b, RankedTensorType::get(length, b.getI64Type()));
  }

  static Type elementOf(Value pointer) {
    return cast<tile::PointerType>(pointer.getType()).getElementType();
  }
  Value load(const Sum &sum, Value offsets, Value mask) {
    Type type = tile::withElementType(range.getType(), elementOf(sum.partials));
    return tile::LoadOp::create(b, type, sum.partials, offsets, mask,
                                filled(b, type, 0));
  }
  void store(const Sum &sum, Value total, Value offsets, Value mask) {
    tile::StoreOp::create(b, convertFloat(b, total, elementOf(sum.total)),
                          sum.total, offsets, mask)
        .setDistinct(true);
  }

  Value splat(Value scalar) {
    return tile::splatLike(b, b.getLoc(), scalar, range.getType());
  }
  Value add(Value x, Value y) { return arith::AddIOp::create(b, x, y); }
  Value mul(Value x, Value y) { return arith::MulIOp::create(b, x, y); }

  func::FuncOp kernel;
  Builder b;
  Value range;
};

} // namespace

OwningOpRef<ModuleOp> createSecondStage(ArrayRef<Type> totals, int64_t span,
                                        bool widens) {
  MLIRContext *context = totals.front().getContext();
  Builder b(UnknownLoc::get(context), context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
  b.setInsertionPointToEnd(module->getBody());
  SecondStage(
      func::FuncOp::create(b, "normc_second_stage", b.getFunctionType({}, {})))
      .run(totals, span, widens);
  return module;
}

} // namespace normc

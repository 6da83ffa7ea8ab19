#include "compiler/Tile/Analysis/GatherFacts.h"
#include "compiler/Tile/Analysis/Peeling.h"
#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"
#include "dialects/Norm/Norm.h"
#include "support/Arithmetic.h"
#include "support/Schedule.h"

#include "mlir/IR/Matchers.h"

#include <map>

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

bool isPeeled(Value tile, tile::PeelOp peel) {
  return peel && std::cmp_equal(tile::lengthOf(tile), peel.getLength());
}

struct AssignLayouts : impl::AssignLayoutsBase<AssignLayouts> {
  using Base::Base;

  /// In a step, a tile that is much shorter than the others has a few
  /// statistics. It is spread over more threads, so that each does less.
  int64_t vectorOf(Value tile) const {
    constexpr int64_t much = 16;
    int64_t length = tile::lengthOf(tile);
    return length && length <= longestOfStep / much
               ? std::min<int64_t>(vector, floorPowerOfTwo(length / threads))
               : vector;
  }

  int64_t widthOf(const Access &access, const AxisInfoAnalysis &axes,
                  tile::PeelOp peel, int64_t given) {
    if (isPeeled(access.offsets, peel))
      return std::max(
          given, axes.alignedWidth(
                     access, std::min(static_cast<int64_t>(peel.getDivisor()),
                                      maxAccessBytes / access.elementBytes())));
    if (!maskedLanes)
      return axes.alignedWidth(
          access, std::min(vectorOf(access.offsets),
                           maxAccessBytes / access.elementBytes()));
    return axes.get(access.offsets).contiguity >= vector ? vector : 1;
  }

  /// For a store of the first of each group: the elements of the tile that one
  /// access can cover, if that is two groups or more. Else 1.
  int64_t spanOf(tile::StoreOp store, const Access &access,
                 const AxisInfoAnalysis &axes) {
    auto group = static_cast<int64_t>(store.getGroup());
    int64_t length = tile::lengthOf(access.offsets);
    int64_t span = std::min(vectorOf(access.offsets), length & -length);
    auto align = [&](int64_t elements) {
      span = maskedLanes ? span : std::min(span, group * elements);
    };
    align(std::min(access.alignment(), maxAccessBytes) / access.elementBytes());
    // The offsets must be scalars, plus the number of the group.
    Operation *term = access.offsets.getDefiningOp();
    while (isa_and_present<arith::AddIOp, arith::ExtUIOp>(term)) {
      unsigned side = 0;
      if (isa<arith::AddIOp>(term)) {
        side = axes.get(term->getOperand(0)).constancy == AxisInfo::longestRun;
        AxisInfo start = axes.get(term->getOperand(1 - side));
        span = std::min(span, start.constancy);
        align(start.divisibility);
      }
      term = term->getOperand(side).getDefiningOp();
    }
    APInt divisor;
    if (!isa_and_present<arith::DivUIOp>(term) ||
        !matchPattern(term->getOperand(1), m_ConstantInt(&divisor)) ||
        divisor != group)
      return 1;
    AxisInfo column = axes.get(term->getOperand(0));
    span = std::min({span, column.contiguity, column.divisibility});
    // One equality among the mask's terms picks the firsts.
    int64_t equalities = 0;
    for (SmallVector<Value> terms{access.mask}; !terms.empty();) {
      Value each = terms.pop_back_val();
      auto compare = each.getDefiningOp<arith::CmpIOp>();
      if (auto both = each.getDefiningOp<arith::AndIOp>())
        terms.append({both.getLhs(), both.getRhs()});
      else if (!compare || compare.getPredicate() != arith::CmpIPredicate::eq ||
               equalities++)
        span = std::min(span, axes.get(each).constancy);
    }
    return span > group ? span : 1;
  }

  /// Where that takes at most half the instructions.
  bool shouldShift(tile::LoadOp load, const Access &access,
                   const AxisInfoAnalysis &axes) {
    AxisInfo offsets = axes.get(access.offsets);
    int64_t bytes = vector * access.elementBytes();
    return 4 * static_cast<int64_t>(load.getVector()) <= vector && bytes >= 8 &&
           std::min(offsets.contiguity, offsets.divisibility) >= vector &&
           access.alignment() >= std::min(bytes, maxAccessBytes) &&
           (!access.mask || access.mask.getDefiningOp<tile::SplatOp>());
  }

  /// Where each element is repeated in a run, a thread's runs may still be
  /// neighbours in memory.
  void widenAccessesOfRuns(func::FuncOp kernel, const AxisInfoAnalysis &axes) {
    std::map<int64_t, AxisInfoAnalysis> sampled;
    auto countRuns = [&](const Access &access, int64_t run) -> int64_t {
      int64_t most = std::min(vectorOf(access.offsets) / run,
                              maxAccessBytes / access.elementBytes());
      if (run == 1 || most <= 1)
        return 1;
      return sampled.try_emplace(run, kernel, axes, run)
          .first->second.alignedWidth(access, most);
    };
    for (const Access &access : Access::collect(kernel)) {
      auto store = dyn_cast<tile::StoreOp>(access.op);
      auto load = dyn_cast<tile::LoadOp>(access.op);
      if (store && store.getVector() == 1) {
        auto group = static_cast<int64_t>(store.getGroup());
        if (int64_t runs = countRuns(access, group); runs > 1)
          store.setVector(runs * group);
      } else if (load && load.getVector() == 1 &&
                 llvm::none_of(load->getUsers(),
                               llvm::IsaPred<tile::StageOp>)) {
        load.setVector(
            countRuns(access, static_cast<int64_t>(load.getUniform())));
      }
    }
  }

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!tile::LayoutAttr::getChecked([&] { return kernel.emitError(); },
                                      &getContext(), threads.getValue(),
                                      vector.getValue(), /*peeled=*/false))
      return signalPassFailure();

    tile::PeelOp peel;
    kernel.walk([&](tile::PeelOp op) { peel = op; });
    if (peel && std::cmp_not_equal(peel.getVector(), vector.getValue())) {
      peel.emitOpError("is for another vector width");
      return signalPassFailure();
    }

    longestOfStep = kernel->hasAttr(norm::stepAttrName) && !maskedLanes
                        ? measureTiles(kernel).length
                        : 0;
    AxisInfoAnalysis axes(kernel);
    for (const Access &access : Access::collect(kernel)) {
      if (auto load = dyn_cast<tile::LoadOp>(access.op))
        load.setVector(widthOf(access, axes, peel,
                               static_cast<int64_t>(load.getVector())));
      else if (auto store = dyn_cast<tile::StoreOp>(access.op))
        store.setVector(store.getGroup() > 1 && access.mask
                            ? spanOf(store, access, axes)
                            : widthOf(access, axes, peel,
                                      static_cast<int64_t>(store.getVector())));
    }
    for (const Access &access : Access::collect(kernel)) {
      auto load = dyn_cast<tile::LoadOp>(access.op);
      if (load && isPeeled(load, peel))
        load.setShifted(shouldShift(load, access, axes));
      else if (int64_t length = tile::lengthOf(access.offsets);
               load && length &&
               (!load.getOther() ||
                axes.get(load.getOther()).constancy >= vector ||
                matchPattern(load.getOther(), m_Constant())))
        load.setUniform(
            std::min({vectorOf(load), length & -length,
                      axes.get(access.offsets).constancy,
                      access.mask ? axes.get(access.mask).constancy : length}));
    }
    if (!maskedLanes && !peel)
      widenAccessesOfRuns(kernel, axes);
    kernel.walk([&](arith::CmpIOp compare) {
      if (!maskedLanes && tile::isTile(compare) && !isPeeled(compare, peel) &&
          axes.get(compare).constancy >= vector)
        compare->setAttr(tile::uniformAttrName, UnitAttr::get(&getContext()));
    });
    forEachTile(kernel, [&](Value tile) {
      retype(tile, tile::lengthOf(tile),
             tile::LayoutAttr::get(&getContext(), threads, vectorOf(tile),
                                   isPeeled(tile, peel)));
    });
  }

  int64_t longestOfStep = 0;
};

} // namespace
} // namespace normc

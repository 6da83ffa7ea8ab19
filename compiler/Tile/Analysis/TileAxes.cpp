#include "compiler/Tile/Analysis/TileAxes.h"

#include "compiler/Tile/Analysis/Flow.h"
#include "dialects/Tile/Tile.h"

using namespace mlir;

namespace normc {

TileAxes::TileAxes(Operation *kernel) {
  auto tie = [&](ArrayRef<Value> values) {
    Value first;
    for (Value value : values)
      if (tile::isTile(value) || value.getDefiningOp<tile::PrivateOp>())
        tiles.unionSets(first = first ? first : value, value);
  };
  kernel->walk([&](Operation *op) {
    for (const Link &link : getLinks(op)) {
      SmallVector<Value> values(link.targets.begin(), link.targets.end());
      for (OpOperand *source : link.sources)
        values.push_back(source->get());
      tie(values);
    }
    if (op->getNumRegions() || op->hasTrait<OpTrait::IsTerminator>())
      return;
    SmallVector<Value> values(op->getOperands());
    llvm::append_range(values, op->getResults());
    tie(values);
  });
}

} // namespace normc

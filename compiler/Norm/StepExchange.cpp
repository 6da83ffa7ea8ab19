// One pass across the grid. Each program holds a chunk in its registers,
// publishes the chunk's partial results, and waits for those of its sharers.
//
//   chunk = own
//   do {
//     load the chunk, and publish its partial results
//     read all of them, until none is missing or patience ends
//     next = a chunk whose results are missing, or else own
//   } until none is missing, and chunk == own
//
// So no program depends on another to run. One that has waited in vain does the
// missing chunks itself, and gets the same bits.
//
// A missing result has all its bits set, by an earlier step. As each one shows
// by itself whether it is there, no fence is needed.

#include "compiler/Norm/SavePlanner.h"
#include "compiler/Norm/StepEmitter.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using arith::CmpIPredicate;

namespace normc {

/// Rounds of reading, of about a microsecond each. Sharers that have room on
/// the GPU take a fraction of that.
constexpr int64_t patientRounds = 64;

static unsigned bitsOf(Value value) {
  return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

/// Its body is `before`, which returns whether to go on and then the results.
/// The first of those are the next state.
static scf::WhileOp
createLoop(Builder &b, ValueRange initial,
           function_ref<SmallVector<Value>(scf::WhileOp, ValueRange)> before) {
  auto draft = scf::WhileOp::create(b, TypeRange(), initial);
  SmallVector<Location> places(initial.size(), b.getLoc());
  Block *body =
      b.createBlock(&draft.getBefore(), {}, initial.getTypes(), places);
  SmallVector<Value> all = before(draft, body->getArguments());
  ValueRange results = ValueRange(all).drop_front();
  b.setInsertionPointToEnd(body);
  scf::ConditionOp::create(b, all.front(), results);

  b.setInsertionPointAfter(draft);
  auto loop = scf::WhileOp::create(b, results.getTypes(), initial);
  loop.getBefore().takeBody(draft.getBefore());
  draft.erase();
  places.resize(results.size(), b.getLoc());
  Block *after =
      b.createBlock(&loop.getAfter(), {}, results.getTypes(), places);
  scf::YieldOp::create(b, after->getArguments().take_front(initial.size()));
  b.setInsertionPointAfter(loop);
  return loop;
}

SmallVector<Value> StepEmitter::listHeld() {
  SmallVector<Value> held;
  for (BlockArgument argument : binding.function.getArguments())
    if (binding.axes.of(argument) == frame.getDomain() &&
        binding.memories[argument.getArgNumber()].getAxes() ==
            frame.getDomain())
      held.push_back(argument);
  return held;
}

/// In a backward, that is the gradient once it has gone through an activation.
Value StepEmitter::findCostly(const Place &lanes) {
  DenseSet<Value> costly;
  for (Operation &op : binding.function.front().without_terminator()) {
    bool isFunction =
        isa<tile::SigmoidOp>(op) || (isa<math::MathDialect>(op.getDialect()) &&
                                     !isa<math::FmaOp, math::AbsFOp>(op));
    if (lanes.values.contains(op.getResult(0)) &&
        (isFunction || llvm::any_of(op.getOperands(), [&](Value operand) {
           return costly.contains(operand);
         })))
      costly.insert(op.getResult(0));
  }
  SmallVector<Value> needed(
      reach(llvm::map_to_vector(step.sinks, std::mem_fn(&Sink::value)),
            [&](Value value) {
              return costly.contains(value) ||
                     frame.exchanged.contains(value.getDefiningOp());
            })
          .getArrayRef());
  llvm::erase_if(needed, [&](Value value) { return !costly.contains(value); });
  return needed.size() == 1 ? needed.front() : Value();
}

/// Only the first result counts. A chunk may have been overwritten in place by
/// the time that a second program reads it.
void StepEmitter::publish(Value partial) {
  Value value = evaluate(partial, *program);
  moveTo(*program);
  unsigned bits = bitsOf(value);
  int32_t buffer = steps.buffers.at(partial);
  // That changes only a NaN, into another.
  Value marked = apply<arith::MinUIOp>(
      arith::BitcastOp::create(b, b.getIntegerType(bits), value),
      arith::ConstantIntOp::create(b, -2, bits));
  tile::AtomicOp::create(
      b, marked.getType(), marked,
      getPointer(buffer, /*isWritten=*/true, /*isTile=*/false, bits),
      locate(*program, binding.memories[buffer].strides).offsets, Value(),
      arith::ConstantIntOp::create(b, -1, bits), tile::ReduceKindAttr());
}

/// Memory would otherwise idle while the programs wait.
void StepEmitter::prefetchLaterChunk() {
  constexpr int64_t requestBytes = 64;
  int64_t distance = frames.profile.leadBytes / frames.profile.heldBytes;
  Axes axes = frame.grid;
  axes.push_back(frame.laneChunks);
  Value later = apply<arith::MinSIOp>(
      apply<arith::AddIOp>(tile::ProgramIdOp::create(b, 0U),
                           index(b, distance)),
      getSize(emitted.programs - 1));
  Place &next = enter(nullptr, axes, later);
  Value start = apply<arith::MulIOp>(number(next, frame.laneChunks).offsets,
                                     index(b, frame.length));
  for (Value argument : listHeld()) {
    auto operand =
        static_cast<int32_t>(cast<BlockArgument>(argument).getArgNumber());
    int64_t stride = requestBytes / tile::elementBytes(argument.getType());
    Value requests = tile::RangeOp::create(
        b, RankedTensorType::get(frame.length / stride, b.getI64Type()));
    Value lanes = apply<arith::MinSIOp>(
        apply<arith::AddIOp>(apply<arith::MulIOp>(requests, index(b, stride)),
                             start),
        getSize(binding.extentOf(frame.lanes) - 1));
    tile::PrefetchEachOp::create(
        b, getPointer(operand, /*isWritten=*/false, /*isTile=*/true),
        locate(enter(&next, frame.lanes, lanes),
               binding.memories[operand].strides)
            .offsets);
  }
}

StepEmitter::State StepEmitter::poll(ArrayRef<Value> partials, Place &sharers,
                                     Value start, Value patience) {
  Value count = narrow(sharers.count);
  // The search begins at `start`, and wraps round.
  Value order = apply<arith::SubIOp>(narrow(sharers.index), start);
  order = apply<arith::MinUIOp>(order, apply<arith::AddIOp>(order, count));
  auto read = [&](scf::WhileOp, ValueRange state) {
    State tiles;
    Value first = spread(count, order);
    for (Value partial : partials) {
      int32_t buffer = steps.buffers.at(partial);
      unsigned bits = bitsOf(partial);
      Type type =
          tile::withElementType(order.getType(), b.getIntegerType(bits));
      auto load = tile::LoadOp::create(
          b, type,
          getPointer(buffer, /*isWritten=*/true, /*isTile=*/false, bits),
          locate(sharers, binding.memories[buffer].strides).offsets,
          sharers.mask, arith::ConstantOp::create(b, b.getZeroAttr(type)));
      load.setFresh(true);
      tiles.push_back(load);
      first = keepIf(compare(CmpIPredicate::eq, load,
                             arith::ConstantIntOp::create(b, -1, bits)),
                     order, first);
    }
    Value rounds = apply<arith::AddIOp>(state[0], index(b, 1));
    first = tile::ReduceOp::create(b, tile::ReduceKind::Min, first);
    State results{
        conjoin(isBelow(b, first, count), isBelow(b, rounds, patience)), rounds,
        first};
    results.append(tiles);
    return results;
  };
  State found(createLoop(b, index(b, 0), read).getResults().drop_front());
  Value sharer = apply<arith::AddIOp>(found[0], start);
  sharer = apply<arith::MinUIOp>(sharer, apply<arith::SubIOp>(sharer, count));
  found[0] = arith::ExtUIOp::create(
      b, b.getI64Type(), keepIf(isBelow(b, found[0], count), sharer, count));
  return found;
}

void StepEmitter::exchange() {
  SmallVector<Value> partials, held = listHeld();
  for (Operation *op : step.reductions)
    if (frame.exchanged.contains(op))
      partials.push_back(op->getResult(0));
  size_t keptCount = program->axes.size() - frame.sharers.size();
  Value own = takeDigit(*program, keptCount, program->axes.size());
  Place &kept =
      enter(nullptr, ArrayRef(program->axes).take_front(keptCount),
            keptCount ? takeDigit(*program, 0, keptCount) : index(b, 0));
  isLeader = isEqual(b, own, index(b, 0));
  Place &sharers = enter(
      &kept, frame.sharers,
      tile::RangeOp::create(b, RankedTensorType::get(frames.profile.mostSharers,
                                                     b.getI64Type())));
  sharers.count = getSize(binding.extentOf(frame.sharers));
  sharers.mask = compare(CmpIPredicate::slt, sharers.index, sharers.count);

  auto takeChunk = [&](scf::WhileOp loop, ValueRange state) {
    Value chunk = state[0], round = state[1];
    openLoop = loop;
    program = &enter(&kept, frame.sharers, chunk);
    program->isInLoop = true;
    State tiles;
    for (Value argument : held)
      tiles.push_back(evaluate(argument, enterLanes(frame.lanes)));
    for (Value partial : partials)
      publish(partial);
    // Beside several tensors, it takes the place of one.
    if (Value costly =
            held.size() > 1 ? findCostly(enterLanes(frame.lanes)) : Value()) {
      held.push_back(costly);
      tiles.push_back(evaluate(costly, enterLanes(frame.lanes)));
      emitted.schedule.blocksPerSm = frames.profile.holdingBlocks - 1;
    }
    moveTo(*program);
    prefetchLaterChunk();

    // Programs that have waited in vain scatter over the missing chunks.
    constexpr int64_t scatter = 157;
    Value start = apply<arith::RemUIOp>(
        narrow(apply<arith::MulIOp>(apply<arith::AddIOp>(own, round),
                                    index(b, scatter))),
        narrow(sharers.count));
    State found = poll(partials, sharers, start,
                       keepIf(isEqual(b, round, index(b, 0)),
                              index(b, patientRounds), index(b, 0)));
    Value isMissing = isBelow(b, found[0], sharers.count);
    State results{
        apply<arith::OrIOp>(isMissing, compare(CmpIPredicate::ne, chunk, own)),
        keepIf(isMissing, found[0], own),
        apply<arith::AddIOp>(round, index(b, 1))};
    results.append(tiles);
    llvm::append_range(results, llvm::drop_begin(found));
    return results;
  };
  // The chunk and the round come first.
  ValueRange results =
      createLoop(b, {own, index(b, 0)}, takeChunk).getResults().drop_front(2);

  openLoop = nullptr;
  program = &enter(&kept, frame.sharers, own);
  lanePlaces = {{binding.sort(setOf(frame.sharers)), &sharers}};
  Place &lanes = enterLanes(frame.lanes);
  for (auto [value, tile] : llvm::zip(held, results))
    lanes.values[value] = isa<BlockArgument>(value) ? hide(tile) : tile;
  for (auto [partial, bits] :
       llvm::zip(partials, results.drop_front(held.size())))
    sharers.values[partial] = arith::BitcastOp::create(
        b, tile::withElementType(bits.getType(), partial.getType()), bits);
}

} // namespace normc

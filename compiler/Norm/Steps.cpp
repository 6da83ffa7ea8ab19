#include "compiler/Norm/Steps.h"

#include "support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/DenseSet.h"

#include <unordered_set>

using namespace mlir;

namespace normc {
namespace {

/// All that a sink's step must read or reduce for it.
struct Needs {
  /// Arguments and statistics, and the axes along which each is taken at other
  /// points.
  SmallVector<std::pair<Value, AxisSet>> loaded;
  SmallVector<Operation *> reductions;
};

class StepFormer {
public:
  StepFormer(Frames &frames, Homes homes)
      : frames(frames), binding(frames.binding), profile(frames.profile),
        body(binding.function.front()) {
    plan.homes = std::move(homes);
    plan.statistics = findStatistics(body, binding.axes, binding.partials);
  }

  Steps run() {
    for (OpOperand &result : body.getTerminator()->getOpOperands()) {
      int32_t target =
          binding.firstResult + static_cast<int32_t>(result.getOperandNumber());
      const Memory &memory = binding.memories[target];
      if (binding.isEmpty(norm::flatten(memory.dims)))
        continue;
      if (auto scatter = result.get().getDefiningOp<norm::ScatterOp>())
        addScatter(scatter, target);
      else
        addResult({result.get(), target});
    }
    // Nothing waits for a result, so it can go with a later step of its frame.
    for (Entry &entry : entries)
      for (const Entry &other : entries)
        if (entry.sink.value && entry.sink.target < binding.firstBuffer &&
            other.frame == entry.frame)
          entry.level = std::max(entry.level, other.level);
    stageOverwrites();
    for (Entry &entry : entries)
      if (!entry.frame->byColumns &&
          entry.sink.getAxes(binding) == entry.frame->getDomain())
        skipUnchanged(binding, entry.sink);

    for (const Entry &entry : entries) {
      auto step = llvm::find_if(plan.steps, [&](const StepPlan &each) {
        return each.frame == entry.frame && each.level == entry.level;
      });
      if (step == plan.steps.end())
        step =
            plan.steps.insert(std::ranges::upper_bound(plan.steps, entry.level,
                                                       {}, &StepPlan::level),
                              {entry.frame, entry.level});
      step->sinks.push_back(entry.sink);
      step->reductions.insert_range(entry.needs.reductions);
    }
    for (StepPlan &step : plan.steps)
      if (step.frame->role == Frame::Pointwise)
        rereadResults(step);
    return std::move(plan);
  }

private:
  struct Entry {
    Sink sink;
    const Frame *frame;
    int level = 0;
    Needs needs;
  };

  /// With no frame, it stops at every statistic.
  Needs findNeeds(Value root, const Frame *frame,
                  const StepPlan::Stored &reread = StepPlan::Stored()) {
    Needs needs;
    DenseMap<Value, std::unordered_set<AxisSet>> seen;
    SmallVector<std::pair<Value, AxisSet>> pending{{root, {}}};
    while (!pending.empty()) {
      auto [value, moved] = pending.pop_back_val();
      moved &= binding.axes.of(value);
      if (!seen[value].insert(moved).second)
        continue;
      Operation *op = value.getDefiningOp();
      if (!op || plan.isLoaded(value, frame, moved.any()) ||
          (moved.none() && reread.contains(value))) {
        needs.loaded.emplace_back(value, moved);
        continue;
      }
      if (isa<norm::ReduceOp>(op))
        needs.reductions.push_back(op);
      for (OpOperand &operand : op->getOpOperands())
        pending.emplace_back(operand.get(),
                             operand.getOperandNumber()
                                 ? moved
                                 : moved | setOf(norm::getRebound(op)));
    }
    return needs;
  }

  Needs findNeeds(const Sink &sink, const Frame *frame) {
    Needs all = findNeeds(sink.value, frame);
    for (const Sink::Move &move : sink.moves) {
      Needs own = findNeeds(move.index, frame);
      all.loaded.append(own.loaded);
      all.reductions.append(own.reductions);
    }
    return all;
  }

  /// Returns its level.
  int add(const Sink &sink, const Frame *frame, int lowest = 0) {
    Entry entry{sink, frame, lowest, findNeeds(sink, frame)};
    for (Operation *op : entry.needs.reductions)
      if (frame->exchanged.contains(op))
        keep(op->getResult(0));
    for (Value value : llvm::make_first_range(entry.needs.loaded))
      if (value.getDefiningOp())
        entry.level = std::max(entry.level, keep(value) + 1);
    return entries.emplace_back(std::move(entry)).level;
  }

  /// Gives a statistic a buffer. Returns the level of the step that fills it.
  int keep(Value statistic) {
    if (plan.buffers.contains(statistic))
      return levels.lookup(statistic);
    int32_t buffer =
        binding.addBuffer(statistic.getType(), binding.axes.of(statistic));
    plan.buffers[statistic] = buffer;
    const Frame *home = plan.homes.lookup(plan.statistics.lookup(statistic));
    if (home->exchanged.contains(statistic.getDefiningOp()))
      clear(buffer);
    int level = add({statistic, buffer}, home);
    return levels[statistic] = level;
  }

  /// Before all else, marks a buffer's partial results as missing.
  void clear(int32_t buffer) {
    const Memory &memory = binding.memories[buffer];
    auto type = cast<FloatType>(memory.element);
    OpBuilder b = OpBuilder::atBlockBegin(&body);
    Value missing = arith::ConstantFloatOp::create(
        b, binding.function.getLoc(), type,
        APFloat::getAllOnesValue(type.getFloatSemantics()));
    entries.push_back({{missing, buffer},
                       &frames.byRows(Frame::Pointwise, {}, memory.order),
                       /*level=*/-1});
  }

  /// Whether the frame's programs can store all of `target`, each point once
  /// and at no great cost.
  bool canHold(const Frame &frame, const Memory &target) {
    AxisSet axes = target.getAxes(), kept = setOf(frame.grid);
    kept |= setOf(frame.byColumns ? frame.lanes : frame.rows);
    bool isWhole = frame.role == Frame::Whole || frame.role == Frame::Combine;
    if (frame.role == Frame::Grid && axes == (kept & ~setOf(frame.sharers)))
      return true;
    if (axes == kept)
      return isWhole || (frame.laneChunks == noAxis && !frame.byColumns);
    if (frame.role == Frame::Combine || !isSubset(kept, axes))
      return false;
    Axes lanes = frame.byColumns ? frame.lanes : binding.sort(axes & ~kept);
    // What follows from a group is known only along the frame's own lanes.
    if (frame.hasGroups && axes != frame.getDomain())
      return isSubset(axes, frame.getDomain()) &&
             frames.findGroupSize(frame, frame.getDomain() & ~axes);
    if (lanes.back() != target.order.back() &&
        !(frame.rowRun > 1 && frame.rows.back() == target.order.back()))
      return false;
    if (axes == frame.getDomain())
      return true;
    Size extent = binding.extentOf(lanes);
    constexpr int64_t slack = 4;
    return isWhole && !frame.byColumns && !extent.isOpen() &&
           extent.isBelow(binding.extentOf(frame.lanes) * slack + 1);
  }

  /// That of some reductions, or null.
  const Frame *findHolder(const Memory &target, const Needs &needs) {
    norm::ReduceOp last;
    for (Value each : llvm::make_first_range(needs.loaded))
      if (norm::ReduceOp own = plan.statistics.lookup(each);
          own && (!last || last->isBeforeInBlock(own)))
        last = own;
    if (last)
      return canHold(*plan.homes.lookup(last), target) ? plan.homes.lookup(last)
                                                       : nullptr;
    // It shares the loads of a reduction over the same elements.
    for (const Frame &frame : frames.all)
      if (frame.role <= Frame::Partial &&
          frame.getDomain() == target.getAxes() && canHold(frame, target))
        return &frame;
    return nullptr;
  }

  /// Whether the frame's programs have all that the sink needs, with no step
  /// before them.
  bool isSelfSufficient(const Sink &sink, const Frame &frame) {
    return llvm::all_of(llvm::make_first_range(findNeeds(sink, &frame).loaded),
                        llvm::IsaPred<BlockArgument>);
  }

  /// Saves a step, if the programs of some whole rows can store the sink as
  /// they go. It may be a slice of those rows, as q is of a packed qkv.
  bool joinWholeRows(const Sink &sink, int lowest = 0) {
    const Memory &target = binding.memories[sink.target];
    if (sink.moves.empty() && target.twin >= 0)
      return false;
    AxisSet axes = sink.getAxes(binding);
    for (const Frame &frame : frames.all) {
      if (!frame.hasWholeRows())
        continue;
      bool fits = sink.moves.empty()
                      ? canHold(frame, target)
                      : axes == frame.getDomain() || axes == setOf(frame.grid);
      std::optional<Sink> joined =
          fits ? sink : undoSlice(binding, sink, frame);
      if (joined && isSelfSufficient(*joined, frame)) {
        add(*joined, &frame, lowest);
        return true;
      }
    }
    return false;
  }

  /// The same for a sink with a few more rows.
  bool joinPaddedRows(const Sink &sink) {
    const Memory &target = binding.memories[sink.target];
    if (!profile.launchElements || target.twin >= 0)
      return false;
    for (const Frame &frame : frames.all) {
      std::optional<Sink> joined =
          frame.hasWholeRows()
              ? undoPad(binding, sink, frame, profile.launchElements)
              : std::nullopt;
      if (!joined)
        continue;
      auto padsOtherwise = [&](const Entry &other) {
        return other.frame == &frame && other.sink.padding &&
               !padAlike(other.sink.padding, joined->padding);
      };
      // The target as it would lie with no padding.
      Memory real;
      for (Axis axis : target.order)
        if (joined->domain[axis])
          real.order.push_back(axis);
        else
          llvm::append_range(real.order, joined->padding.getFrom());
      if (canHold(frame, real) && isSelfSufficient(*joined, frame) &&
          llvm::none_of(entries, padsOtherwise)) {
        add(*joined, &frame);
        return true;
      }
    }
    return false;
  }

  void addResult(const Sink &sink) {
    const Memory &target = binding.memories[sink.target];
    Needs needs = findNeeds(sink.value, nullptr);
    if (const Frame *holder = findHolder(target, needs))
      add(sink, holder);
    else if (!joinWholeRows(sink) && !joinPaddedRows(sink))
      add(sink, &pickPointwiseFrame(target, needs));
  }

  /// A result with memory of its own first gets a copy of the argument.
  void addScatter(norm::ScatterOp op, int32_t target) {
    const Memory &memory = binding.memories[target];
    auto source = static_cast<int32_t>(
        cast<BlockArgument>(op.getTarget()).getArgNumber());
    if (memory.twin >= 0 && memory.twin != source)
      throw Failure(ErrorKind::Argument,
                    "a tensor whose rows are written by an index cannot have "
                    "its new value stored over another argument");
    int lowest = memory.twin < 0 ? 1 : 0;
    if (lowest)
      entries.push_back(
          {{{}, target, source}, &pickPointwiseFrame(memory, {})});
    Sink sink = makeSink(binding, op, target);
    if (binding.isEmpty(op.getAlong()) || joinWholeRows(sink, lowest))
      return;
    add(sink, &pickScatterFrame(frames, sink), lowest);
  }

  /// Threads lie along the target's innermost axes. They take several rows if
  /// that saves loads of small tensors, or if a large one is transposed.
  const Frame &pickPointwiseFrame(const Memory &target, const Needs &needs) {
    SmallVector<AxisSet> small;
    Axis innermost = noAxis;
    for (auto [value, moved] : needs.loaded) {
      auto argument = dyn_cast<BlockArgument>(value);
      const Memory *memory =
          argument ? &binding.memories[argument.getArgNumber()] : nullptr;
      AxisSet axes = memory ? memory->getAxes() : binding.axes.of(value);
      if (moved.any() || axes.none())
        continue;
      if (!isSubset(target.getAxes(), axes))
        small.push_back(axes);
      else if (memory && innermost == noAxis)
        innermost = memory->order.back();
    }

    Axes outside = target.order, lanes;
    while (!outside.empty()) {
      Axes group = binding.takeInnerGroup(outside);
      bool varies = false, saves = true;
      for (const AxisSet &axes : small)
        if ((axes & setOf(lanes)).any()) {
          varies = true;
          saves &= (axes & setOf(group)).none();
        }
      Size width = binding.extentOf(lanes);
      bool isTransposed =
          innermost != noAxis && llvm::is_contained(outside, innermost);
      if (!lanes.empty() &&
          !width.isAtMost(std::min<int64_t>(profile.shortRun / 2, 16) - 1) &&
          (isTransposed || (varies && saves))) {
        Axes rows = isTransposed ? Axes{innermost} : group;
        llvm::erase_if(
            outside, [&](Axis axis) { return llvm::is_contained(rows, axis); });
        return frames.byColumns(Frame::Pointwise, outside, rows, lanes);
      }
      if (!lanes.empty() && !width.isAtMost(profile.longRun - 1))
        break;
      outside.pop_back_n(group.size());
      lanes.insert(lanes.begin(), group.begin(), group.end());
    }
    return frames.byRows(Frame::Pointwise, outside, lanes);
  }

  /// Whether no program can see the result in the place of the argument that it
  /// overwrites.
  bool isSafeInPlace(const Entry &writer, int32_t twin) {
    const Memory &target = binding.memories[writer.sink.target];
    bool isOwn = target.dims == binding.memories[twin].dims;
    for (const Entry &reader : entries)
      for (auto [value, moved] : reader.needs.loaded) {
        if (value != body.getArgument(twin) || reader.level < writer.level)
          continue;
        bool isBeside = reader.frame == writer.frame &&
                        reader.level == writer.level &&
                        target.getAxes() == writer.frame->getDomain();
        if (!isOwn || !(&reader == &writer || isBeside) ||
            (moved.any() && !(isBeside && staysInRow(moved, *writer.frame))))
          return false;
      }
    return true;
  }

  /// A program reads all of a short row before it stores any.
  bool staysInRow(const AxisSet &moved, const Frame &frame) const {
    constexpr int64_t shortRow = 1024;
    return frame.hasWholeRows() && isSubset(moved, setOf(frame.lanes)) &&
           binding.extentOf(frame.lanes).isAtMost(shortRow);
  }

  /// Such a result goes to a buffer, and is copied when all else is done.
  void stageOverwrites() {
    int last = 0;
    for (const Entry &entry : entries)
      last = std::max(last, entry.level);
    std::vector<Entry> copies;
    for (Entry &entry : entries) {
      const Memory &target = binding.memories[entry.sink.target];
      if (target.twin < 0 || isSafeInPlace(entry, target.twin))
        continue;
      int32_t buffer = binding.addBuffer(target.element, target.getAxes());
      copies.push_back({{{}, std::exchange(entry.sink.target, buffer), buffer},
                        &pickPointwiseFrame(target, {}),
                        last + 1});
    }
    llvm::append_range(entries, copies);
  }

  /// For each point, of the tensors that vary along all of the step.
  int64_t countBitsRead(const StepPlan &step) {
    DenseSet<std::pair<Value, unsigned>> loaded;
    for (const Sink &sink : step.sinks)
      if (sink.value)
        for (auto [value, moved] :
             findNeeds(sink.value, step.frame, step.reread).loaded)
          loaded.insert({value, moved.any()});
    int64_t bits = 0;
    for (auto [value, isMoved] : loaded) {
      auto stored = step.reread.find(value);
      if (stored != step.reread.end())
        bits +=
            binding.memories[stored->second].element.getIntOrFloatBitWidth();
      else if (binding.axes.of(value) == step.frame->getDomain())
        bits += value.getType().getIntOrFloatBitWidth();
    }
    return bits;
  }

  /// In the backward of relu(norm(x) + residual), the residual's gradient
  /// stands for both the incoming gradient and the residual.
  void rereadResults(StepPlan &step) {
    for (const Entry &entry : entries) {
      const Memory &target = binding.memories[entry.sink.target];
      if (entry.level >= step.level || !entry.sink.value || target.twin >= 0 ||
          !entry.sink.moves.empty() || step.frame->lanes.empty() ||
          target.getAxes() != step.frame->getDomain() ||
          target.order.back() != step.frame->lanes.back())
        continue;
      Value value = findRecoverable(entry.sink.value);
      int64_t before = countBitsRead(step);
      if (value.getDefiningOp() && binding.axes.of(value) == target.getAxes() &&
          step.reread.try_emplace(value, entry.sink.target).second &&
          countBitsRead(step) >= before)
        step.reread.erase(value);
    }
  }

  Frames &frames;
  Binding &binding;
  const FrameProfile &profile;
  Block &body;
  Steps plan;
  std::vector<Entry> entries;
  /// Of the step that fills each statistic's buffer.
  DenseMap<Value, int> levels;
};

} // namespace

Steps formSteps(Frames &frames, Homes homes) {
  return StepFormer(frames, std::move(homes)).run();
}

} // namespace normc

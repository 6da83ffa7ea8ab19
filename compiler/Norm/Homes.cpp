// Picks each reduction's schedule by where its axes lie in memory.

#include "compiler/Norm/Frames.h"
#include "compiler/Norm/SavePlanner.h"
#include "dialects/Tile/Tile.h"

using namespace mlir;
using normc::norm::ReduceOp;
using normc::norm::Reduction;

namespace normc {
namespace {

class HomeFinder {
public:
  explicit HomeFinder(Frames &frames)
      : frames(frames), binding(frames.binding), profile(frames.profile) {}

  /// Those that are broadcast back come first. The others, such as a weight's
  /// gradient, then join their frames if they can, and so read nothing again.
  Homes run() {
    SmallVector<ReduceOp> others, first;
    for (ReduceOp op : binding.function.getOps<ReduceOp>())
      (op.getKind() == Reduction::Squares || isBroadcastBack(op) ? first
                                                                 : others)
          .push_back(op);
    // A block's maximum finds the frame of its row's mean.
    SmallVector<ReduceOp> inner;
    for (ReduceOp op : first)
      if (llvm::any_of(first,
                       [&](ReduceOp other) { return isInside(op, other); }))
        inner.push_back(op);
      else
        place(op);
    for (ReduceOp op : inner)
      place(op);
    mayWait = false;
    for (Frame &frame : frames.all)
      persistFor(frame, others);
    // A reduction of everything goes last, as it can join any frame.
    for (bool keepsAxes : {true, false})
      for (ReduceOp op : others)
        if (binding.axes.of(op).any() == keepsAxes && !isDone(op) && !join(op))
          place(op);
    return homes;
  }

private:
  bool isDone(ReduceOp op) const { return homes.contains(op); }
  AxisSet domainOf(ReduceOp op) {
    return binding.axes.of(op) | setOf(op.getAxes());
  }

  bool isBroadcastBack(ReduceOp op) {
    llvm::SetVector<Operation *> users;
    users.insert(op);
    for (size_t i = 0; i < users.size(); ++i)
      users.insert_range(users[i]->getUsers());
    return op.getKind() == Reduction::Mean ||
           llvm::any_of(users, [&](Operation *user) {
             return user->getNumResults() &&
                    (binding.axes.of(user->getResult(0)) & ~binding.axes.of(op))
                        .any();
           });
  }

  void place(ReduceOp op) {
    if (isDone(op))
      return;
    if (op.getKind() == Reduction::Squares) {
      homes[op] = homes.lookup(op.getMean().getDefiningOp());
      return;
    }
    if (placeInGroups(op))
      return;
    AxisSet over = setOf(op.getAxes());
    Axes domain = binding.sort(domainOf(op)), reduced = binding.sort(over);
    // From the inside: reduced axes, kept ones, and whatever lies outside.
    ArrayRef<Axis> outside = domain;
    while (!outside.empty() && over[outside.back()])
      outside = outside.drop_back();
    Axes run(ArrayRef<Axis>(domain).drop_front(outside.size()));
    while (!outside.empty() && !over[outside.back()])
      outside = outside.drop_back();
    Axes lanes(ArrayRef<Axis>(domain).drop_front(outside.size()));
    Axes rows = binding.sort(setOf(outside) & over);
    if (rows.empty() || prefersRows(run, rows, lanes))
      return placeByRows(op, reduced);

    Axes grid = binding.sort(setOf(outside) & ~over);
    if (run.empty() && binding.extentOf(rows).isAtMost(profile.wholeRows)) {
      homes[op] = &frames.byColumns(Frame::Whole, grid, rows, lanes);
      return;
    }
    Frame &frame = frames.byColumns(Frame::Partial, grid, rows, lanes);
    split(op, frame, rows, frame.rowChunks, frame.chunkRows);
  }

  /// A backward sums its groups as segments instead, which may be longer.
  bool isInside(ReduceOp op, ReduceOp other) {
    AxisSet own = setOf(op.getAxes()), all = setOf(other.getAxes());
    return own != all && isSubset(own, all) &&
           domainOf(op) == domainOf(other) &&
           !binding.function->hasAttr(tile::backwardAttrName);
  }

  /// Whether the frame needs what follows from `op` only along all its lanes,
  /// or along the first of them to store it.
  bool staysInGroups(ReduceOp op, const Frame &frame) {
    AxisSet outer = binding.axes.of(op) & setOf(frame.lanes);
    llvm::SetVector<Operation *> users(llvm::from_range, op->getUsers());
    for (size_t i = 0; i < users.size(); ++i) {
      Operation *user = users[i];
      // What is taken at other points comes from a buffer, and a scatter is a
      // store.
      auto pad = dyn_cast<norm::PadOp>(user);
      if (!user->getNumResults() || isa<norm::ScatterOp>(user) ||
          (setOf(norm::getRebound(user)) & binding.axes.of(op)).any() ||
          (pad && pad.getFrom().empty() &&
           !isSubset(setOf(pad.getTo()), frame.getDomain())))
        continue;
      AxisSet axes = binding.axes.of(user->getResult(0)),
              lanes = axes & setOf(frame.lanes);
      auto reduce = dyn_cast<ReduceOp>(user);
      if (reduce
              ? domainOf(reduce) != frame.getDomain()
              : !isSubset(axes, frame.getDomain()) ||
                    lanes !=
                        setOf(ArrayRef(frame.lanes).take_front(lanes.count())))
        return false;
      if ((axes & outer).any())
        users.insert_range(user->getUsers());
    }
    return true;
  }

  /// A reduction of a few neighbours needs no pass of its own.
  bool placeInGroups(ReduceOp op) {
    if (binding.function->hasAttr(tile::backwardAttrName))
      return false;
    for (Frame &frame : frames.all)
      if (frame.role == Frame::Whole && !frame.byColumns &&
          domainOf(op) == frame.getDomain() && staysInGroups(op, frame) &&
          frames.findGroupSize(frame, setOf(op.getAxes()))) {
        frame.hasGroups = true;
        homes[op] = &frame;
        return true;
      }
    return false;
  }

  /// By columns, few rows would leave as many partial results as elements, and
  /// few lanes would leave threads idle.
  bool prefersRows(const Axes &run, const Axes &rows, const Axes &lanes) {
    constexpr int64_t fewRows = 31;
    if (!run.empty() &&
        (!binding.extentOf(run).isAtMost(profile.shortRun - 1) ||
         binding.extentOf(rows).isAtMost(fewRows)))
      return true;
    return binding.extentOf(lanes).isAtMost(profile.split.fewestRowThreads -
                                            1) &&
           !binding.extentOf(rows).isAtMost(fewRows);
  }

  void placeByRows(ReduceOp op, const Axes &reduced) {
    Axes group = binding.takeInnerGroup(reduced);
    bool fits = binding.extentOf(reduced).isAtMost(
        (group == reduced ? profile.runBytes : profile.wholeBytes) /
        binding.countBytesRead(domainOf(op)));
    // Otherwise a number is divided by the group's length: that of each vector
    // where a GPU has whole ones, and else that of each element.
    bool takesGroup = false;
    if (Size run = binding.extentOf(group); group != reduced)
      takesGroup = !profile.hostLanes && (run.isOpen() || (run % 8).equals(0))
                       ? !fits && !run.isAtMost(profile.chunkBytes / 2 - 1)
                       : !run.isAtMost(
                             profile.longRun / (profile.hostLanes ? 1 : 4) - 1);
    // Its groups are no gaps in memory.
    if (fits &&
        llvm::any_of(binding.function.getOps<ReduceOp>(), [&](ReduceOp inner) {
          return setOf(inner.getAxes()) == setOf(group) && isInside(inner, op);
        }))
      takesGroup = false;
    const Axes &lanes = takesGroup ? group : reduced;
    Axes grid = binding.sort(domainOf(op) & ~setOf(lanes));
    if (fits && !takesGroup) {
      homes[op] = &frames.byRows(Frame::Whole, grid, lanes);
      return;
    }
    if (placeAcrossGrid(op, lanes))
      return;
    Frame &frame = frames.byRows(Frame::Partial, grid, lanes);
    split(op, frame, lanes, frame.laneChunks,
          binding.sizes.constant(frame.length));
  }

  /// It pays if a result can be stored from the chunks that are held. Programs
  /// exchange only once, so `op` must not follow from what they exchange.
  bool placeAcrossGrid(ReduceOp op, const Axes &lanes) {
    bool hasResult = llvm::any_of(
        llvm::seq(binding.firstResult, binding.firstBuffer), [&](int32_t i) {
          const Memory &result = binding.memories[i];
          return result.getAxes() == domainOf(op) &&
                 result.order.back() == lanes.back();
        });
    Frame *frame =
        mayWait && hasResult && isa<FloatType>(op.getType())
            ? frames.acrossGrid(
                  binding.sort(binding.axes.of(op)),
                  binding.sort(setOf(op.getAxes()) & ~setOf(lanes)), lanes)
            : nullptr;
    if (!frame ||
        llvm::any_of(reach(op.getValue(), [](Value) { return false; }),
                     [&](Value source) {
                       return homes.lookup(source.getDefiningOp()) == frame;
                     }))
      return false;
    Split parts = splitReduction(binding, op, lanes, frame->laneChunks,
                                 binding.sizes.constant(frame->length));
    frame->exchanged.insert_range(parts.partial);
    for (ReduceOp each :
         llvm::concat<ReduceOp>(parts.replaced, parts.partial, parts.combining))
      homes[each] = frame;
    return true;
  }

  void split(ReduceOp op, Frame &frame, const Axes &inner, Axis chunks,
             Size chunkLength) {
    if (chunks == noAxis && inner.size() == op.getAxes().size()) {
      homes[op] = &frame;
      return;
    }
    Split parts = splitReduction(binding, op, inner, chunks, chunkLength);
    for (ReduceOp each : llvm::concat<ReduceOp>(parts.replaced, parts.partial))
      homes[each] = &frame;
    for (ReduceOp each : parts.combining)
      if ((frame.role == Frame::Whole && chunks == noAxis) ||
          sumsManySamples(frame, each) ||
          (frame.byColumns &&
           isSubset(setOf(frame.lanes), setOf(each.getAxes()))))
        place(each); // One for each row, or for each column, may still be many.
      else
        placeCombine(each);
  }

  /// A weight's gradient has a partial result for each sample, if the samples
  /// have gradients of their own.
  bool sumsManySamples(const Frame &frame, ReduceOp op) {
    AxisSet samples = setOf(frame.grid) & setOf(op.getAxes());
    return frame.isPersistent() && !profile.hostLanes && samples.any() &&
           binding.axes.of(op).any() &&
           !binding.extentOf(binding.sort(samples)).isAtMost(profile.wholeRows);
  }

  void placeCombine(ReduceOp op) {
    AxisSet over = setOf(op.getAxes()), kept = binding.axes.of(op);
    Axes rows = binding.sort(over), domain = binding.sort(domainOf(op)), lanes;
    while (!over[domain.back()])
      lanes.insert(lanes.begin(), domain.pop_back_val());
    Size height = binding.extentOf(rows);
    bool byColumns = !lanes.empty() &&
                     (height.isOpen() || (profile.hostLanes &&
                                          height.isAtMost(profile.threadRows)));
    homes[op] =
        byColumns
            ? &frames.byColumns(Frame::Combine,
                                binding.sort(kept & ~setOf(lanes)), rows, lanes)
            : &frames.byRows(Frame::Combine, binding.sort(kept), rows);
  }

  /// Whether it adds up a whole frame's rows, as for a weight's gradient.
  bool sumsRowsOf(const Frame &frame, ReduceOp op) {
    return frame.role == Frame::Whole && !frame.byColumns && !isDone(op) &&
           op.getKind() == Reduction::Sum && isa<FloatType>(op.getType()) &&
           domainOf(op) == frame.getDomain() &&
           (setOf(op.getAxes()) & setOf(frame.lanes)).none();
  }

  /// Its programs carry the sums along the axes that all of those run over.
  void persistFor(Frame &frame, ArrayRef<ReduceOp> ops) {
    AxisSet common;
    for (ReduceOp op : ops) {
      AxisSet over = setOf(op.getAxes());
      if (sumsRowsOf(frame, op) && (common.none() || (common & over).any()))
        common = common.none() ? over : common & over;
    }
    if (common.any())
      frames.persist(frame, common);
  }

  bool canSegment(Frame &frame, ReduceOp op, const Axes &inner) {
    return !frame.byColumns && !inner.empty() &&
           op.getKind() == Reduction::Sum && isa<FloatType>(op.getType()) &&
           ArrayRef(frame.lanes).take_back(inner.size()) == ArrayRef(inner) &&
           frames.segment(frame, inner);
  }

  bool join(ReduceOp op) {
    AxisSet over = setOf(op.getAxes());
    bool isTotal = op.getKind() == Reduction::Sum && binding.axes.of(op).none();
    for (Frame &frame : frames.all) {
      if (frame.role > Frame::Partial || domainOf(op) != frame.getDomain())
        continue;
      AxisSet rows = setOf(frame.rows), lanes = setOf(frame.lanes);
      if (isSubset(lanes, over) && (!frame.byColumns || (rows & over).none()))
        split(op, frame, frame.lanes, frame.laneChunks,
              binding.sizes.constant(frame.length));
      else if (Axes inner = binding.sort(lanes & over);
               canSegment(frame, op, inner))
        split(op, frame, inner, frame.segments,
              binding.sizes.constant(frame.segmentLength));
      else if (rows.any() && isSubset(rows, over) &&
               (frame.byColumns ? (lanes & over).none() || isTotal
                                : sumsRowsOf(frame, op)))
        split(op, frame, frame.rows, frame.rowChunks, frame.chunkRows);
      else
        continue;
      return true;
    }
    return false;
  }

  Frames &frames;
  Binding &binding;
  const FrameProfile &profile;
  Homes homes;
  /// Whether the reductions at hand are broadcast back.
  bool mayWait = true;
};

} // namespace

Homes splitReductions(Frames &frames) { return HomeFinder(frames).run(); }

} // namespace normc

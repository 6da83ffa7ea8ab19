// Builds one step's kernel. A value is computed where a sink or a reduction
// needs it, at a *place* that gives each of its axes an index. That is a
// scalar, or a tile for the frame's lanes.

#ifndef NORMC_COMPILER_NORM_STEPEMITTER_H
#define NORMC_COMPILER_NORM_STEPEMITTER_H

#include "compiler/Norm/Steps.h"
#include "compiler/Tile/Transforms/Rewriting.h"
#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace normc {

class StepEmitter {
public:
  StepEmitter(const Frames &frames, const Steps &steps, int32_t number);
  EmittedStep run();

private:
  struct Place {
    /// Has the other axes.
    Place *parent = nullptr;
    Axes axes;
    /// The number of the point.
    mlir::Value index;
    /// Where it is false, there is no such point, and nothing may be accessed.
    mlir::Value mask;
    /// Where it is false, the index repeats a real point, which must not count.
    mlir::Value exists;
    /// Of lanes: how many points a tile has.
    mlir::Value count;
    bool isInLoop = false;
    /// Whether a slice, a pad, a gather or a flip has made it.
    bool isMoved = false;
    llvm::DenseMap<mlir::Value, mlir::Value> values;
    /// Of a row in a run: the rows of that run, up to and with this one.
    llvm::SmallVector<Place *> run;
    /// By operand: the elements of this row and the next few, as one integer.
    llvm::DenseMap<int32_t, mlir::Value> packs;
  };
  using State = llvm::SmallVector<mlir::Value>;

  // Places.cpp
  /// Ops go before the open loop, unless the place is in it.
  void moveTo(const Place &place);
  Place &enter(Place *parent, llvm::ArrayRef<Axis> axes, mlir::Value index);
  void enterProgram();
  void enterPaddedProgram(norm::PadOp padding);
  void enterPersistentProgram();
  void scheduleCombine(int64_t length);
  Place &enterLanes(const Axes &lanes);
  /// The row that a thread takes after those `before` it.
  Place &enterRow(mlir::Value first, llvm::ArrayRef<Place *> before);
  /// Gives `visit` the rows that this thread takes at once, until it has had
  /// all. Returns the last state.
  State forEachRound(
      State initial,
      llvm::function_ref<void(llvm::ArrayRef<Place *>, State &)> visit);
  /// With `isAligned`, the kernel is told what divides it.
  mlir::Value getSize(Size size, bool isAligned = false);
  /// With `bits`, it points to integers of that size.
  mlir::Value getPointer(int32_t operand, bool isWritten, bool isTile,
                         unsigned bits = 0);
  struct Position {
    mlir::Value offsets, mask, exists;
  };
  Position locate(Place &place, const std::map<Axis, Size> &strides);
  /// The number of the point of `axes`.
  Position number(Place &place, llvm::ArrayRef<Axis> axes);
  /// The quotient of a number below 2**31, and a size that is no larger.
  mlir::Value divideSmall(mlir::Value number, Size divisor);
  mlir::Value takeDigit(const Place &place, size_t first, size_t end);
  /// To 32 bits.
  mlir::Value narrow(mlir::Value number);
  /// Splats those that are scalars, if any is a tile.
  void match(llvm::MutableArrayRef<mlir::Value> values);
  mlir::Value spread(mlir::Value value, mlir::Value like) {
    return tile::isTile(value)
               ? value
               : tile::splatLike(b, b.getLoc(), value, like.getType());
  }
  template <typename Op, typename... Extra>
  mlir::Value apply(mlir::Value lhs, mlir::Value rhs, Extra... extra) {
    std::array operands{lhs, rhs};
    match(operands);
    return Op::create(b, operands[0], operands[1], extra...);
  }
  mlir::Value compare(mlir::arith::CmpIPredicate predicate, mlir::Value lhs,
                      mlir::Value rhs);
  /// Either may be null, which means true.
  mlir::Value conjoin(mlir::Value lhs, mlir::Value rhs);
  /// `value`, or `other` where the condition is false. It may be null.
  mlir::Value keepIf(mlir::Value condition, mlir::Value value,
                     mlir::Value other);

  // StepEmitter.cpp
  mlir::Value evaluate(mlir::Value value, Place &where);
  mlir::Value compute(mlir::Operation *op, Place &place, Place &where);
  void prefetchLaterRow(int32_t operand, const Place &place);
  mlir::Value load(int32_t operand, Place &place);
  mlir::Value reread(mlir::Value value, Place &place);
  mlir::Value evaluate(const Sink &sink, Place &place);
  tile::StoreOp store(int32_t operand, mlir::Value value, Place &place,
                      mlir::Value condition);
  /// Has a narrow tile stay so in the registers, and be widened again.
  mlir::Value hide(mlir::Value held);
  /// Keeps what has been loaded at this place, and has the rest computed again.
  void forget(Place &place);
  mlir::Value isFirstOf(int64_t group, const Place &lanes);
  void emitSegments(const Sink &sink);
  void emitRows();
  void emitColumns();

  // StepMoves.cpp
  /// Where there is no such point it gives `filler`, or else zero.
  mlir::Value evaluateMoved(mlir::Operation *op, Place &place,
                            mlir::TypedAttr filler = {});
  /// Null unless the op gives a constant for the rows that a gather lacks.
  mlir::Value evaluateFilled(mlir::Operation *op, Place &place);
  void scheduleShortRows(llvm::ArrayRef<Axis> lanes, int64_t length);
  /// Makes constants of the distances between the pairs that are flipped.
  void fixPairs(llvm::ArrayRef<Axis> lanes);
  void fixHeads(llvm::ArrayRef<Axis> lanes);
  /// How far apart in a tile of these lanes the two points lie that it
  /// exchanges. Nothing if it does anything else, or they are far apart.
  std::optional<Size> findPairDistance(norm::FlipOp flip,
                                       llvm::ArrayRef<Axis> lanes) const;
  mlir::Value evaluateFlip(norm::FlipOp flip, Place &place);
  /// Where the sink is stored, and on what condition, which may be null.
  std::pair<Place *, mlir::Value> findDestination(const Sink &sink,
                                                  Place &place);

  // StepRuns.cpp
  /// How many rows of the operand one access takes at this place.
  int64_t findRun(int32_t operand, const Place &place) const;
  Position locateRun(int32_t operand, Place &first, int64_t run);
  mlir::Value loadFromRun(int32_t operand, Place &row, int64_t run);
  /// The last row of the run does the store.
  void storeInRun(int32_t operand, mlir::Value value, Place &row, int64_t run);

  // StepExchange.cpp
  /// Leaves `program` with its chunk loaded, and all its sharers' partial
  /// results known.
  void exchange();
  /// The arguments that vary along all of the frame.
  llvm::SmallVector<mlir::Value> listHeld();
  /// The one value at this place that the sinks need and that would take long
  /// to compute again, or null.
  mlir::Value findCostly(const Place &lanes);
  void publish(mlir::Value partial);
  void prefetchLaterChunk();
  /// Returns a sharer whose results are missing, or else their count, and then
  /// each of the partials as a tile of bits.
  State poll(llvm::ArrayRef<mlir::Value> partials, Place &sharers,
             mlir::Value start, mlir::Value patience);

  // StepReductions.cpp
  /// Each thread's or element's part of a mean and its squares. The weight and
  /// the squares are null for single elements.
  struct Moments {
    mlir::Value mean, squares, weight;
  };
  /// Null if the step has none for this mean.
  norm::ReduceOp findSquares(norm::ReduceOp mean) const;
  Moments merge(Moments own, mlir::Value count, bool wantsSquares, bool isExact,
                llvm::function_ref<mlir::Value(mlir::Value)> sum);
  mlir::Value reduceLanes(norm::ReduceOp op, Place &place, Place &where);
  void recentre(norm::ReduceOp op, llvm::MutableArrayRef<mlir::Value> state);
  /// Computes the reductions down the rows, with a pass for each that must wait
  /// for another. The last pass also gives each row to `alongside`, if that is
  /// not null. Returns whether there was a pass.
  bool reduceRows(llvm::function_ref<void(Place &)> alongside);
  void reduceRows(llvm::ArrayRef<norm::ReduceOp> ops,
                  llvm::function_ref<void(Place &)> alongside);

  const Frames &frames;
  Binding &binding;
  const Steps &steps;
  const StepPlan &step;
  const Frame &frame;
  int32_t stepNumber;
  bool onCpu;
  EmittedStep emitted;
  mlir::func::FuncOp kernel;
  Builder b;

  std::deque<Place> places;
  /// Has all but the lanes, and by columns all but the rows too.
  Place *program = nullptr;
  std::map<Axes, Place *> lanePlaces;
  /// By columns.
  llvm::SmallVector<Place *> heldRows;
  mlir::Value rowInBlock, firstRow, endRow, rowStep, rowCount;
  mlir::Operation *openLoop = nullptr;
  /// Whether the program is the first of its block if it is persistent, or of
  /// its sharers across the grid.
  mlir::Value isLeader;
  /// In a step with padded sinks: whether the program has a real row.
  mlir::Value hasRow;
  std::map<Slot, unsigned> arguments;
};

} // namespace normc

#endif // NORMC_COMPILER_NORM_STEPEMITTER_H

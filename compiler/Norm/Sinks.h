// What a step stores, and where. Most sinks are stored at their own points. One
// that is scattered, or is a slice of its frame, is *moved* to others. One that
// has more rows than its frame is *padded*.

#ifndef NORMC_COMPILER_NORM_SINKS_H
#define NORMC_COMPILER_NORM_SINKS_H

#include "compiler/Norm/Frames.h"

#include <optional>

namespace normc {

struct Sink {
  /// Gives the target's axes `to` the point `index`. Nothing is stored where
  /// they have no such point.
  struct Move {
    mlir::Value index;
    Axes to;
  };

  /// Those along which it is computed.
  AxisSet getAxes(const Binding &binding) const {
    return moves.empty() && !padding ? binding.memories[target].getAxes()
                                     : domain;
  }

  mlir::Value value;
  /// Operands. With a source, it is a copy of that.
  int32_t target, source = -1;
  /// Of two that name one axis, the later counts.
  std::vector<Move> moves;
  /// If not null, its step has a program for each point that this pads the
  /// frame's rows to. Those of no real row store only the padded sinks.
  norm::PadOp padding;
  /// Its axes, if it has moves or padding.
  AxisSet domain;
  /// If not null, nothing is stored where this is false.
  mlir::Value condition;
  /// The sizes in its moves that are not those of a batch, by their look.
  std::vector<Size> geometry;
};

/// The earliest value that can be had back from a stored one, bit for bit.
mlir::Value findRecoverable(mlir::Value stored);

Sink makeSink(const Binding &binding, norm::ScatterOp scatter, int32_t target);
/// For such a sink, if it is to have a step of its own.
const Frame &pickScatterFrame(Frames &frames, const Sink &sink);

/// For a sink that is pointwise work on a slice of the frame's rows: one that
/// all the frame's programs compute, and only those in the slice store.
std::optional<Sink> undoSlice(Binding &binding, const Sink &sink,
                              const Frame &frame);

/// For a sink that is the frame's rows with a few more of padding, as swizzled
/// scales are: one that the frame stores, with a program for each of those too.
/// Those programs repeat a real row's work, on at most so many elements in all.
std::optional<Sink> undoPad(Binding &binding, const Sink &sink,
                            const Frame &frame, int64_t mostRepeated);
/// Whether they put the same points in the same places.
bool padAlike(norm::PadOp first, norm::PadOp second);

/// Stores `where(c, new, x)` over `x` only where `c` holds.
void skipUnchanged(Binding &binding, Sink &sink);

} // namespace normc

#endif // NORMC_COMPILER_NORM_SINKS_H

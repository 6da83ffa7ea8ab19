// One call of a kernel: its results bound too, and its variant chosen.

#ifndef NORMC_RUNTIME_LAUNCH_BOUNDCALL_H
#define NORMC_RUNTIME_LAUNCH_BOUNDCALL_H

#include "runtime/Launch/BoundArguments.h"
#include "runtime/Launch/Place.h"

namespace normc {

/// All functions throw Failure.
class BoundCall : public BoundArguments {
public:
  /// To launch or to inspect.
  BoundCall(Kernel &kernel, const normc_call &call, Purpose purpose);

  void launch();

  const Place &getPlace() const { return *place; }
  /// Whether its program is planned for its layout, and has formulas. That is
  /// so for a tensor function, and for transposed rows.
  bool isPlanned() const { return planned; }
  /// Computes a planned program's formulas, and says whether their
  /// guards hold. Until it is loaded, only that answer is right.
  bool meets(const Formulas &formulas, const LoadedProgram *program);
  std::span<const View> getResults() const {
    return {results.data(), results.size()};
  }
  const Signature &getSignature() const { return signature; }
  VariantRequest getRequest() const;
  /// "aligned", "peeled", "unaligned" or "transposed". It is empty unless this
  /// is a call of a row function, with code for its very width.
  std::string_view describeAlignment() const;
  /// If the request is for rows that can be peeled, makes it the one that any
  /// other misaligned rows would have, and says so.
  bool forgoPeeling();
  /// Of an argument or a result.
  std::string_view nameOperand(int32_t operand) const;
  /// The types by which a length that was left to the runtime is picked, if one
  /// is.
  std::vector<ArgumentType> getTrialTypes() const;
  /// Of a pointer-level kernel, by index among all its parameters.
  bool isStored(size_t parameter) const;
  /// What the runtime chose for a constexpr that was left to it, if anything.
  std::optional<std::pair<std::string_view, int64_t>> getPickedLength() const;

private:
  // BoundCall.cpp
  const LoadedProgram &findProgram();
  const LoadedProgram &findVariantThatFits();
  void checkResultCount(size_t count) const;
  /// What the call gives or allocates for it. Null strides are contiguous.
  View makeResult(size_t index, size_t count, DType dtype, Extents &shape,
                  int64_t *strides);

  // RowBinding.cpp
  void bindRows();
  bool addResultOperands();

  // TensorBinding.cpp
  void bindTensors();
  void addTensorResult(const View &view, size_t inputCount);

  // PointerBinding.cpp
  void bindPointers();
  int64_t pickLength(size_t parameter);
  std::array<int64_t, 3> checkGrid() const;
  void findAliases();

  const Place *place;
  Signature signature;
  Parameters parameters;
  /// Reserved ahead, because the signature points into it.
  SmallList<View, 4> results;
  int64_t length = 0;
  bool hasWork = false, planned = false;
};

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_BOUNDCALL_H

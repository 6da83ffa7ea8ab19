// One call of a kernel: its arguments bound and typed, and its variant chosen.

#ifndef NORMC_RUNTIME_LAUNCH_BOUNDCALL_H
#define NORMC_RUNTIME_LAUNCH_BOUNDCALL_H

#include "normc/normc.h"
#include "runtime/Launch/Kernel.h"
#include "runtime/Launch/Place.h"
#include "runtime/Launch/RowCall.h"
#include "runtime/Launch/Values.h"

#include <functional>

namespace normc {

/// All functions throw Failure.
class BoundCall {
public:
  enum class Purpose : uint8_t {
    Launch,
    /// Only the tensors' dtypes and shapes count.
    Describe,
    /// The tensors only describe, and the target need not be present.
    Inspect
  };

  BoundCall(Kernel &kernel, const normc_call &call, Purpose purpose);
  BoundCall(const BoundCall &) = delete;
  BoundCall &operator=(const BoundCall &) = delete;

  void launch();

  /// Binds the arguments and goes no further.
  static std::vector<ArgumentType>
  findTypes(Kernel &kernel, const normc_call &call, Purpose purpose);

  Kernel &getKernel() const { return kernel; }
  const Signature &getSignature() const { return kernel.signature; }
  Types getTypes() const { return {types.data(), types.size()}; }
  const Instance &getInstance() const { return *instance; }
  std::span<const View> getResults() const {
    return {results.data(), results.size()};
  }
  VariantRequest getRequest() const;
  /// "aligned", "peeled" or "unaligned". It is empty unless this is a call of a
  /// row function, with code for its very width.
  std::string_view describeAlignment() const;
  /// If the request is for rows that can be peeled, makes it the one that any
  /// other misaligned rows would have, and says so.
  bool forgoPeeling();
  /// The argument behind one of the request's assumptions, and whether that is
  /// about its address.
  std::pair<std::string_view, bool> nameSlot(size_t slot) const;
  /// The types by which a length that was left to the runtime is picked, if one
  /// is.
  std::vector<ArgumentType> getTrialTypes() const;
  using Visitor = std::function<void(BoundCall &)>;
  /// Visits the call that finishes this one's sums, if it has any.
  void visitFinisher(const Visitor &visit) const;
  /// Of a pointer-level kernel, by index among all its parameters.
  bool isStored(size_t parameter) const;
  /// What the runtime chose for a constexpr that was left to it, if anything.
  std::optional<std::pair<std::string_view, int64_t>> getPickedLength() const;

private:
  // BoundCall.cpp
  BoundCall(Kernel &kernel, const normc_call &call, Purpose purpose,
            std::nullopt_t);
  void bind(size_t index, const normc_value &value);
  void bindConstant(const Signature::Parameter &parameter,
                    const Constant &constant);
  View makeView(const DLTensor &tensor, std::string_view name);
  Instance &findInstance();
  const LoadedKernel &findVariantThatFits();

  // RowBinding.cpp
  void classifyRows();
  void bindRows();
  View makeResult(size_t index, bool isGiven);

  // PersistentLaunch.cpp
  void launchPersistent(const LoadedKernel &loaded);
  void bindFinisher(std::span<const RowCall::Sum> sums,
                    const Visitor &visit) const;

  // PointerBinding.cpp
  void bindPointers();
  int64_t pickLength(size_t parameter);
  std::array<int64_t, 3> checkGrid() const;
  void findAliases();

  Kernel &kernel;
  const normc_call &call;
  Purpose purpose;
  /// One for each parameter.
  SmallList<ArgumentType, 12> types;
  /// One for each parameter that is not Known.
  SmallList<Operand, 12> operands;
  /// The tensors among them. Reserved ahead, because operands point into it.
  SmallList<View> views;
  std::optional<size_t> pickedParameter;
  DLDevice device{kDLCPU, 0};
  const Place *place = nullptr;
  Instance *instance = nullptr;
  Parameters parameters;
  std::optional<RowCall> rows;
  RowCall::WidthPolicy policy{};
  /// Reserved ahead, because `rows` points into it.
  SmallList<View, 4> results;
  SmallList<unsigned> summed;
  int64_t length = 0;
  /// A tensor that is given twice has one made-up address.
  SmallList<const DLTensor *> standIns;
  bool hasWork = false;
};

/// A finisher takes, for each sum, its partials, its total, its number of
/// programs, and the count and the columns of RowCall::Sum. On a GPU a program
/// adds up one element. On a CPU it has a span of columns, whose length comes
/// last.
Signature nameFinisher(size_t sumCount, bool onCpu);

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_BOUNDCALL_H

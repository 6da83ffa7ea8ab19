// A call's arguments, checked against a kernel's parameters and typed.

#ifndef NORMC_RUNTIME_LAUNCH_BOUNDARGUMENTS_H
#define NORMC_RUNTIME_LAUNCH_BOUNDARGUMENTS_H

#include "runtime/Launch/Kernel.h"
#include "runtime/Launch/Signature.h"
#include "runtime/Launch/Values.h"

namespace normc {

/// The byte_offset of a tensor that a tensor function's backward does not read.
inline constexpr uint64_t unreadOffset = UINT64_MAX;

enum class Purpose : uint8_t {
  Launch,
  /// Only the tensors' dtypes and shapes count, and those may have symbols.
  /// For a tensor function they have none, and their strides count too.
  Describe,
  /// The tensors have no memory, and the target need not be present.
  Inspect
};

/// All functions throw Failure.
class BoundArguments {
public:
  BoundArguments(Kernel &kernel, const normc_call &call, Purpose purpose);
  BoundArguments(const BoundArguments &) = delete;
  BoundArguments &operator=(const BoundArguments &) = delete;

  Kernel &getKernel() const { return kernel; }
  const Declaration &getDeclaration() const { return kernel.declaration; }
  const normc_call &getCall() const { return call; }
  /// One for each parameter.
  Types getTypes() const { return {types.data(), types.size()}; }
  /// One for each of those that is a tensor.
  std::span<const View> getViews() const {
    return {views.data(), views.size()};
  }
  /// Of a row function.
  const Broadcast &getBroadcast() const { return broadcast; }
  /// Other functions than a tensor function have one only in a BoundCall.
  const Instance &getInstance() const { return *instance; }
  /// `typing` is the function's, or that of its derived forward.
  Extents shapeOf(const Typing &typing, size_t result) const;
  size_t findParameter(int32_t operand) const;

  // Of a tensor function.

  /// In a planned BoundCall the results follow, with their twins for bits.
  std::span<const Operand> getOperands() const {
    return {operands.data(), operands.size()};
  }
  /// Calls `visit(name, type, operand)` for each argument that is not Known.
  void forEachInput(auto visit) const {
    const Operand *operand = operands.data();
    for (size_t i = 0; i < types.size(); ++i)
      if (types[i].kind != ArgumentType::Known)
        visit(kernel.declaration.parameters[i].name, types[i], *operand++);
  }
  /// Computes its formulas, and says whether their guards hold.
  bool meets(const Typing &typing);
  /// The formulas' values.
  std::span<const int64_t> getSizes() const {
    return {sizes.data(), sizes.size()};
  }

protected:
  View makeView(const DLTensor &tensor, std::string_view name);
  std::optional<int64_t> read(const Formula &leaf) const;

  Kernel &kernel;
  Instance *instance = nullptr;
  SmallList<int64_t, 384> sizes;
  const normc_call &call;
  Purpose purpose;
  SmallList<ArgumentType, 12> types;
  /// One for each parameter that is not Known.
  SmallList<Operand, 12> operands;
  /// Reserved ahead, because operands point into it.
  SmallList<View> views;
  Broadcast broadcast;
  /// A constexpr that is left to the runtime.
  std::optional<size_t> pickedParameter;
  DLDevice device{kDLCPU, 0};
  /// A tensor that is given twice has one made-up address.
  SmallList<const DLTensor *> standIns;

private:
  void bind(size_t index, const normc_value &value);
  void bindConstant(const Declaration::Parameter &parameter,
                    const Constant &constant);
  void classifyTensors();
};

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_BOUNDARGUMENTS_H

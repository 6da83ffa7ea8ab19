// A call's arguments, checked against a kernel's parameters and typed.

#ifndef NORMC_RUNTIME_LAUNCH_BOUNDARGUMENTS_H
#define NORMC_RUNTIME_LAUNCH_BOUNDARGUMENTS_H

#include "runtime/Launch/Kernel.h"
#include "runtime/Launch/Signature.h"
#include "runtime/Launch/Values.h"

namespace normc {

enum class Purpose : uint8_t {
  Launch,
  /// Only the tensors' dtypes and shapes count, and those may have symbols.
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

protected:
  View makeView(const DLTensor &tensor, std::string_view name);

  Kernel &kernel;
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
  void classifyRows();
};

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_BOUNDARGUMENTS_H

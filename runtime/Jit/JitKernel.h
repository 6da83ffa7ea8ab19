// A kernel that is compiled from its source as calls need it.

#ifndef NORMC_RUNTIME_JIT_JITKERNEL_H
#define NORMC_RUNTIME_JIT_JITKERNEL_H

#include "compiler/Driver/Transforms.h"
#include "runtime/Jit/Variants.h"
#include "runtime/Launch/Kernel.h"

#include "runtime/Launch/Derivative.h"
#include <functional>

namespace normc {

/// The first widths that a kernel sees get code of their own, and later ones
/// share general variants. So a width that keeps changing stops compiling.
class WidthBudget {
public:
  static constexpr size_t capacity = 64;

  bool admits(int64_t width);

private:
  std::array<std::atomic<int64_t>, capacity> widths{};
};

class JitKernel;

class JitInstance : public Instance {
public:
  /// `widths` is shared by the instances that differ only in their constants.
  JitInstance(TypedKernel kernel, const JitKernel &owner, WidthBudget &widths);
  /// Throws Failure if the call is of an artifact's kernel.
  static const JitInstance &of(const BoundArguments &call);

  bool specialises(int64_t width) override;
  /// The call's, with a tuned schedule if there is one.
  VariantRequest getRequest(const BoundCall &call) const;
  const LoadedProgram &findProgram(BoundCall &call) override;
  bool plansTransposed(const BoundCall &call) const override;
  const LoadedProgram *findTransposed(BoundCall &call) override;
  /// Of a tensor function: the call's own, or else a tuned one.
  static std::string_view findSchedule(const BoundCall &call);

  /// Tells a tensor function's instances apart, in an artifact.
  std::string digestWithGuards() const;

  const TypedKernel typed;
  /// Of the IR. An artifact's code for it is found by this.
  const std::string digest;
  const JitKernel &owner;

private:
  LoadedProgram load(const BoundCall &call) override;

  WidthBudget &widths;
  Memo<Guarded<LoadedProgram>> programs;
  mutable Memo<std::string> tuned;
  /// Of a row function: how many more programs it may plan.
  std::atomic<int64_t> plansLeft = 2 * WidthBudget::capacity;
};

class JitKernel : public Kernel {
public:
  using Typer = std::function<TypedKernel(Types)>;

  explicit JitKernel(const frontend::FunctionRef &source);
  /// A derived kernel has a `typer` in place of the front end, and takes only
  /// its defaults from `source`.
  JitKernel(Declaration declaration, frontend::FunctionRef source, Typer typer,
            const TypedKernel *original = nullptr);

  /// As normc_kernel_transform.
  JitKernel(const JitKernel &parent, Transform transform, size_t results);

  const Constant &getDefault(size_t parameter) override;
  Instance &findInstance(BoundArguments &call) override;
  const TypedKernel &getTyped(Types types) {
    return static_cast<JitInstance &>(getInstance(types)).typed;
  }

  const frontend::FunctionRef source;
  /// Of a derived forward: the function that it extends. They are tuned as one,
  /// so that training and inference give the same bits.
  const TypedKernel *const original = nullptr;

private:
  std::unique_ptr<Instance> makeInstance(Types types) override {
    return type(types, {});
  }
  std::unique_ptr<Instance> type(Types types, Example example);
  std::unique_ptr<Derivative> makeDerivative(const BoundArguments &call,
                                             Flags wanted,
                                             Flags shared) override;

  Typer typer;
  std::vector<Transform> transforms;
  /// Each launch asks for these, so they are found without a lock.
  std::vector<Once<Constant>> defaults{declaration.parameters.size()};
  Memo<WidthBudget> budgets;
  /// Of a tensor function.
  Memo<Guarded<Instance>> typings;
};

Example makeExample(const BoundArguments &call);

struct TensorProgram {
  Program<KernelRequest> program;
  /// For people: what each step does.
  std::vector<std::string> purposes;
};
/// Throws Failure.
TensorProgram planCall(const BoundCall &call, std::string_view schedule);

/// `typed` is the kernel for these types, and must outlive the result.
std::unique_ptr<Derivative> derive(const JitKernel &kernel,
                                   const TypedKernel &typed, Types types,
                                   Flags wanted, Flags shared);

} // namespace normc

#endif // NORMC_RUNTIME_JIT_JITKERNEL_H

// Walks a function's tree. What is known at compile time is computed, the rest
// becomes IR, and helpers are inlined.

#ifndef NORMC_COMPILER_FRONTEND_INTERPRETER_H
#define NORMC_COMPILER_FRONTEND_INTERPRETER_H

#include "compiler/Frontend/Budget.h"
#include "compiler/Frontend/Emitter.h"

#include <map>

namespace normc::frontend {

using Locals = std::map<std::string, Object, std::less<>>;

class Interpreter {
public:
  explicit Interpreter(Emitter &emitter)
      : emitter(emitter), budget(emitter.builder) {}

  /// Runs `callee` with one argument for each parameter. Leaves the emitter at
  /// the `return` statement that ended it, if any.
  llvm::Expected<Object> run(const FunctionRef &callee,
                             std::vector<Object> arguments);

  llvm::Expected<Object> evaluateDefault(const FunctionRef &callee,
                                         const Expr &value);

private:
  struct Frame {
    std::shared_ptr<const Module> module;
    /// Outside names are as the module had them at this offset.
    size_t visibleUpTo = SIZE_MAX;
    Locals locals;
    std::optional<Object> returned;
    int loopDepth = 0;
    /// Has the variables that `locals` lacks.
    const Frame *outer = nullptr;

    /// For a loop's body or a side of a branch. It holds only what that sets,
    /// so the other variables cost nothing.
    Frame enter() const {
      return {module, visibleUpTo, {}, std::nullopt, loopDepth, this};
    }
    /// Null if there is no such variable.
    const Object *find(std::string_view name) const {
      for (const Frame *frame = this; frame; frame = frame->outer)
        if (auto found = frame->locals.find(name); found != frame->locals.end())
          return &found->second;
      return nullptr;
    }
  };

  /// The statements that follow one, in its block and then in those around it.
  struct Rest {
    llvm::ArrayRef<Stmt> statements;
    const Rest *outer;
  };

  // ControlFlow.cpp
  /// Runs one side of a branch: (frame, whether the condition holds, whether
  /// the other side runs too).
  using Arm = llvm::function_ref<llvm::Expected<Object>(Frame &, bool, bool)>;
  /// Gives the carried variables these values.
  using Binder = llvm::function_ref<void(mlir::ValueRange)>;
  /// Creates a loop that starts with these values, and enters its body.
  using LoopOpener = llvm::function_ref<llvm::Expected<mlir::Operation *>(
      Frame &, mlir::ValueRange, Binder)>;
  llvm::Expected<mlir::Value> toCondition(const Object &condition,
                                          const Expr &expr);
  llvm::Expected<Object> branch(Frame &frame, const Expr &condition, Arm arm);
  llvm::Error executeIf(Frame &frame, const Stmt &statement, const Rest &rest);
  llvm::Error executeFor(Frame &frame, const Stmt &statement);
  llvm::Error executeWhile(Frame &frame, const Stmt &statement);
  llvm::Error repeat(Frame &frame, const Stmt &statement, LoopOpener open);
  llvm::Error executeWith(Frame &frame, const Stmt &statement);
  llvm::Error unroll(Frame &frame, const Stmt &statement,
                     llvm::ArrayRef<Object> items);

  // Interpreter.cpp
  llvm::Error execute(Frame &frame, llvm::ArrayRef<Stmt> statements,
                      const Rest *outer);
  llvm::Error execute(Frame &frame, const Stmt &statement, const Rest &rest);
  llvm::Error assign(Frame &frame, const Expr &target, const Object &value);

  llvm::Expected<Object> evaluate(Frame &frame, const Expr &expr);
  llvm::Expected<Object> dispatch(Frame &frame, const Expr &expr);
  llvm::Expected<std::vector<Object>> evaluateAll(Frame &frame,
                                                  llvm::ArrayRef<Expr> exprs);

  llvm::Expected<Object> evaluateName(Frame &frame, const Expr &expr);
  llvm::Expected<Object> evaluateBinding(Frame &frame, const Expr &use,
                                         const Module::Binding &binding);
  llvm::Expected<Object> evaluateLogic(Frame &frame, const Expr &expr);
  llvm::Expected<Object> evaluateComparison(Frame &frame, const Expr &expr);
  llvm::Expected<Object> evaluateCall(Frame &frame, const Expr &expr);
  llvm::Expected<Object> callHelper(const FunctionRef &callee, const Expr &call,
                                    std::vector<Object> given);
  llvm::Expected<Object> callBuiltin(const BoundBuiltin &callee,
                                     const Expr &call,
                                     std::vector<Object> given);
  llvm::Expected<Object> compare(Operator op, const Object &lhs,
                                 const Object &rhs);
  llvm::Expected<Object> combineTruths(Operator op, const Object &lhs,
                                       const Object &rhs);
  llvm::Expected<Object> binary(Operator op, const Object &lhs,
                                const Object &rhs);
  /// As a condition. In a tensor function that is a constant if it can be.
  Object decide(const Object &value);
  llvm::Expected<Object> subscript(const Object &owner, const Object &index);

  Emitter &emitter;
  Budget budget;
  int returningPaths = 0;
  std::vector<const Function *> callStack;
};

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_INTERPRETER_H

// Reads a file's `def`s and classes, and the decorators that make kernels.

#ifndef NORMC_COMPILER_FRONTEND_DEFINITIONPARSER_H
#define NORMC_COMPILER_FRONTEND_DEFINITIONPARSER_H

#include "compiler/Frontend/FunctionParser.h"
#include "compiler/Frontend/HostCode.h"

#include "llvm/ADT/StringSet.h"

namespace normc::frontend {

/// A mistake in a kernel is kept with its name, and stops nothing else.
class DefinitionParser : public FunctionParser {
public:
  DefinitionParser(Module &module, const Tokens &tokens)
      : FunctionParser(tokens), names(module), module(module) {}

protected:
  bool atDefinition() const;
  void parseDefinition();
  /// `name = triton.jit(function)` or `name = triton.autotune(...)(kernel)`,
  /// which ends at the token `end`. Says whether the statement is one.
  bool parseDecoratorCall(size_t end);

  std::string takeDottedName();
  /// The measure of a range of tokens, for TopLevelNames::keep.
  size_t measure(size_t start, size_t end) const;
  HostCode asHostCode(size_t start, size_t end) {
    return {tokens, start, end, names};
  }

  TopLevelNames names;
  bool isInLoop = false;

private:
  struct Decorator {
    enum Kind : uint8_t {
      // As FunctionForm.
      Jit,
      Rowwise,
      Fuse,
      /// As `autotune` is: it adds arguments to a launch.
      Wrapper,
      Other
    };
    Kind kind;
    /// Its tokens.
    size_t start, end;
  };

  Decorator::Kind classify(llvm::StringRef dotted) const;
  /// The next token is its `def`. The decorators are in the source's order.
  llvm::Expected<Function *> parseKernel(llvm::ArrayRef<Decorator> decorators);
  void bindKernel(const Token &name, llvm::Expected<Function *> kernel);
  void dropSuppliedDefaults(Function &function, const Decorator &wrapper);
  llvm::StringSet<> listKeys(size_t start, size_t end) const;

  Module &module;
  struct PlainFunction {
    /// Of its `def`.
    size_t position;
    /// How often its name had been bound then.
    size_t bindings;
  };
  std::map<std::string, PlainFunction> plainFunctions;
  /// Of all the file's dictionaries.
  std::optional<llvm::StringSet<>> allKeys;
};

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_DEFINITIONPARSER_H

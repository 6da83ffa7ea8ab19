// A parsed file: its kernels, and the names that they can use from outside.

#ifndef NORMC_COMPILER_FRONTEND_MODULE_H
#define NORMC_COMPILER_FRONTEND_MODULE_H

#include "compiler/Frontend/Ast.h"

#include "llvm/ADT/ArrayRef.h"

#include <deque>
#include <map>
#include <memory>

namespace normc::frontend {

class Module;

/// A function, and the module that keeps it and its outside names alive.
struct FunctionRef {
  std::shared_ptr<const Module> module;
  const Function *function = nullptr;
};

/// A Python module or builtin, by its full name: "normc.language.sum".
struct Symbol {
  std::string path;
};

/// Something that no kernel can use, described for the error: "a list".
struct Unusable {
  std::string description;
};

/// What a name outside a function stands for. An Expr is evaluated on use.
using Meaning = std::variant<Constant, Expr, Symbol, const Function *,
                             FunctionRef, Unusable>;

/// A value that the caller has computed, and its name.
struct Capture {
  std::string name;
  /// None for a tuple of `items`.
  std::optional<Meaning> meaning;
  std::vector<Capture> items;
};

/// Immutable once built, so threads may share it.
class Module {
public:
  /// Reads the decorated functions, imports and assignments of a file, and
  /// steps over the rest. It fails for a kernel only if there is no other.
  static llvm::Expected<std::shared_ptr<const Module>>
  parse(std::string name, llvm::StringRef text);

  /// Reads one `def` cut from a file at `firstLine`, whose outside names the
  /// caller has resolved. `defaults` are named after their parameters.
  static llvm::Expected<FunctionRef>
  define(std::string file, int firstLine, llvm::StringRef text,
         FunctionForm form, llvm::ArrayRef<Capture> captures,
         llvm::ArrayRef<std::string> unspecialised = {},
         llvm::ArrayRef<Capture> defaults = {});

  explicit Module(SourceFile source) : source(std::move(source)) {}
  Module(const Module &) = delete;
  Module &operator=(const Module &) = delete;

  /// A name that the file leaves bound to a kernel, or may.
  struct Export {
    std::string name;
    /// Null if it is refused, for the reason in `problem`.
    const Function *function = nullptr;
    std::string problem;
  };

  /// In source order.
  llvm::ArrayRef<Export> getExports() const { return exports; }
  /// Those that are not refused.
  std::vector<const Function *> getKernels() const;

  struct Binding {
    /// Where in the text it takes effect.
    size_t offset;
    Meaning meaning;
  };

  /// The last binding of `name` that takes effect before `offset`, or null.
  const Binding *lookup(const std::string &name,
                        size_t offset = SIZE_MAX) const;
  std::vector<llvm::StringRef> getNames() const;

private:
  friend class DefinitionParser;
  friend class TopLevelNames;

  /// Returns an expression that has the captured value. A part that no literal
  /// can hold is bound under `label`, by which errors refer to it.
  Expr quote(const Capture &capture, const std::string &label, SourceLoc loc);

  SourceFile source;
  std::deque<Function> functions;
  std::map<std::string, std::vector<Binding>> bindings;
  std::vector<Export> exports;
};

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_MODULE_H

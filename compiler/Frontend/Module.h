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

struct Capture {
  std::string name;
  Meaning meaning;
};

/// Immutable once built, so threads may share it.
class Module {
public:
  /// Reads the decorated functions, imports and assignments of a file, and
  /// steps over the rest. It fails for a kernel only if there is no other.
  static llvm::Expected<std::shared_ptr<const Module>>
  parse(std::string name, llvm::StringRef text);

  /// Reads one `def` cut from a file at `firstLine`, whose outside names the
  /// caller has resolved. The capture "eps=" is the value of that parameter's
  /// default. For a tuple, "shape=[]" is its length and "shape=[0]" an item.
  static llvm::Expected<FunctionRef>
  define(std::string file, int firstLine, llvm::StringRef text, bool isRowwise,
         std::vector<Capture> captures,
         llvm::ArrayRef<std::string> unspecialised = {});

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

  std::optional<Expr> findDefault(const std::string &name, SourceLoc loc) const;

  SourceFile source;
  std::deque<Function> functions;
  std::map<std::string, std::vector<Binding>> bindings;
  std::vector<Export> exports;
};

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_MODULE_H

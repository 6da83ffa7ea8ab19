// What a file's names stand for as its statements go by. Where that depends on
// code which normc does not run, a name is unusable, and says at which line.

#ifndef NORMC_COMPILER_FRONTEND_TOPLEVELNAMES_H
#define NORMC_COMPILER_FRONTEND_TOPLEVELNAMES_H

#include "compiler/Frontend/Module.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringSet.h"

namespace normc::frontend {

class TopLevelNames {
public:
  explicit TopLevelNames(Module &module) : module(module) {}

  /// Null if the name is unbound.
  template <typename T = Meaning>
  const T *find(llvm::StringRef name) const {
    const Module::Binding *binding = module.lookup(name.str());
    if constexpr (std::is_same_v<T, Meaning>)
      return binding ? &binding->meaning : nullptr;
    else
      return binding ? std::get_if<T>(&binding->meaning) : nullptr;
  }
  /// "triton.jit" for `t.jit` after `import triton as t`. Empty unless the
  /// first name has been imported.
  std::string resolve(llvm::StringRef dotted) const;
  bool isList(llvm::StringRef name) const { return lists.contains(name); }
  size_t countBindings(llvm::StringRef name) const {
    auto found = module.bindings.find(name.str());
    return found == module.bindings.end() ? 0 : found->second.size();
  }

  void bind(const std::string &name, Meaning meaning, SourceLoc at);
  /// Of a kernel that cannot be used. `problem` is a whole message.
  void bindRefused(const std::string &name, std::string problem, SourceLoc at);
  /// `from path import *`.
  void importAll(llvm::StringRef path, SourceLoc at);
  void remove(llvm::StringRef name, SourceLoc at);

  // What host code does.

  /// It may have set the name.
  void forget(llvm::StringRef name, SourceLoc at);
  /// It may have set any name.
  void forgetAll(SourceLoc at);
  /// It may set the name at any time from now on.
  void expose(llvm::StringRef name, SourceLoc at);
  /// It may set any name at any time from now on.
  void exposeAll(SourceLoc at) { anyExposure = at; }
  /// It gets hold of the name's value, and so may change it if that is a list.
  void lend(llvm::StringRef name, SourceLoc at);
  /// It sets an attribute of an imported module.
  void patch(llvm::StringRef dotted, SourceLoc at);

  /// Counts tokens, or what costs as much, and says whether there is room.
  bool keep(size_t count, SourceLoc at);
  bool isFull() const { return excess.has_value(); }
  llvm::Error checkRoom() const;
  /// Gives the module its exports.
  void finish();

  /// Where in the text the changes take effect.
  size_t offset = 0;
  /// False in a block that may not run.
  bool isCertain = true;

  static constexpr size_t bytesPerToken = 128;

private:
  /// A name that has been a kernel's.
  struct Entry {
    size_t order;
    const Function *function = nullptr;
    std::string problem;
  };

  void set(const std::string &name, Meaning meaning, SourceLoc at);
  void bindPerhaps(const std::string &name, Meaning meaning, SourceLoc at);
  Entry &getEntry(const std::string &name);

  Module &module;
  std::map<std::string, Entry> kernels;
  size_t entryCount = 0;
  /// The keys point into the module's text.
  llvm::DenseMap<llvm::StringRef, SourceLoc> exposed, lent;
  /// The names whose values are or hold lists.
  llvm::StringSet<> lists;
  std::map<std::string, SourceLoc> patched;
  std::optional<SourceLoc> anyExposure;
  /// Whether an unbound name may have a value all the same.
  bool hasUnknownNames = false;
  size_t kept = 0;
  /// Where `kept` has passed its limit, if it has.
  std::optional<SourceLoc> excess;
};

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_TOPLEVELNAMES_H

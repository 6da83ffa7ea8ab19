// Finds, from its tokens alone, what Python that normc does not run may do to a
// file's names.

#ifndef NORMC_COMPILER_FRONTEND_HOSTCODE_H
#define NORMC_COMPILER_FRONTEND_HOSTCODE_H

#include "compiler/Frontend/Lexer.h"
#include "compiler/Frontend/TopLevelNames.h"

namespace normc::frontend {

/// A range of tokens.
class HostCode {
public:
  HostCode(const Tokens &tokens, size_t start, size_t end, TopLevelNames &names)
      : tokens(tokens), start(start), end(end), names(names) {}

  /// For a simple statement or the header of a block: what stands before `=`,
  /// after `for`, `as`, `del` or `case`.
  void forgetTargets() const;
  /// What any code can do besides: `:=`, `global`, writes through `globals()`,
  /// and changes to lists. The body of a `def` or a class may run at any time.
  void noteEffects(bool isBody) const;
  /// Whether it takes a list of the file's whole, and not just items of it.
  bool sharesList() const;

private:
  /// Outside the range it is of the kind End.
  Token at(size_t index) const;
  bool isVariable(size_t index) const;
  bool assignsAt(size_t index) const;
  /// Past the brackets that open at `index`. Nothing if that is far.
  std::optional<size_t> skipBrackets(size_t index) const;
  bool handsOnValue(size_t index) const;
  void forgetTarget(size_t index, bool isDeleted) const;
  void noteNamespaceUse(size_t index, bool isBody) const;

  const Tokens &tokens;
  size_t start, end;
  TopLevelNames &names;
};

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_HOSTCODE_H

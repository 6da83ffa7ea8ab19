// Source text, places in it, and errors that point at them.

#ifndef NORMC_COMPILER_FRONTEND_SOURCE_H
#define NORMC_COMPILER_FRONTEND_SOURCE_H

#include "compiler/Error.h"

#include "llvm/ADT/STLExtras.h"

#include <memory>
#include <optional>
#include <vector>

namespace normc::frontend {

class SourceFile {
public:
  /// Drops a byte order mark and turns every line ending into "\n". The text
  /// may be an excerpt that starts at `firstLine` of the file.
  SourceFile(std::string name, llvm::StringRef contents, int firstLine);

  llvm::StringRef getName() const { return name; }
  llvm::StringRef getText() const { return text; }
  /// Replaces as many bytes as `bytes` has.
  void overwrite(size_t offset, llvm::StringRef bytes) {
    llvm::copy(bytes, text.data() + offset);
  }
  int lineOf(size_t offset) const;
  /// Counts characters, from 1.
  int columnOf(size_t offset) const;
  size_t startOfLine(size_t offset) const;
  /// Nothing if the text has no such line.
  std::optional<size_t> offsetOf(int64_t line, int64_t column) const;

private:
  std::string name;
  std::string text;
  int firstLine;
  std::vector<size_t> lineStarts;
};

using SourceFiles = std::vector<std::shared_ptr<const SourceFile>>;

struct SourceLoc {
  const SourceFile *file = nullptr;
  size_t offset = 0;
};

/// "file:line:column: label: message", then the line, with a caret under it.
std::string describeAt(SourceLoc loc, llvm::StringRef label,
                       const llvm::Twine &message);

inline llvm::Error errorAt(SourceLoc loc, const llvm::Twine &message) {
  return makeError(ErrorKind::Source, describeAt(loc, "error", message));
}

/// "; did you mean 'x'?" if one of `known` is close to `name`, else nothing.
std::string suggest(llvm::StringRef name,
                    llvm::ArrayRef<llvm::StringRef> known);

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_SOURCE_H

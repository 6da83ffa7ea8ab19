// Python's tokens. The whole file is tokenised, host code too, so that the
// parser can step over what is not a kernel.

#ifndef NORMC_COMPILER_FRONTEND_LEXER_H
#define NORMC_COMPILER_FRONTEND_LEXER_H

#include "compiler/Frontend/Source.h"

#include "llvm/ADT/STLExtras.h"

namespace normc::frontend {

/// LLVM's conversion of a decimal has room for only so many digits.
inline constexpr size_t maxNumberLength = 4096;

struct Token {
  enum Kind : uint8_t {
    Name,
    Number,
    String,
    Symbol,
    Newline,
    Indent,
    Dedent,
    End
  };

  Kind kind;
  llvm::StringRef text;
  SourceLoc loc;

  /// Whether this is the given keyword or punctuation.
  bool is(llvm::StringRef spelling) const {
    return (kind == Name || kind == Symbol) && text == spelling;
  }
  bool isAny(std::initializer_list<llvm::StringRef> spellings) const {
    return (kind == Name || kind == Symbol) &&
           llvm::is_contained(spellings, text);
  }
  /// 1 for a bracket that opens, and -1 for one that closes.
  int changeOfDepth() const {
    return isAny({"(", "[", "{"}) - isAny({")", "]", "}"});
  }
};

/// Keeps a token in eight bytes, because a file may have one for each of its
/// own.
class Tokens {
public:
  explicit Tokens(const SourceFile &file) : file(&file) {}

  void add(Token::Kind kind, size_t offset, size_t length) {
    spans.push_back(
        {static_cast<uint32_t>(offset), static_cast<uint32_t>(length), kind});
  }
  size_t size() const { return spans.size(); }
  Token operator[](size_t index) const {
    Span span = spans[index];
    return {static_cast<Token::Kind>(span.kind),
            {file->getText().data() + span.offset, span.length},
            {file, span.offset}};
  }

private:
  struct Span {
    uint32_t offset;
    uint32_t length : 28;
    uint32_t kind : 4;
  };

  const SourceFile *file;
  std::vector<Span> spans;
};

/// Every statement ends in a Newline, and the last token is End. The first
/// line sets the margin, so an indented excerpt is fine. Names get the spelling
/// that Python gives them.
llvm::Expected<Tokens> tokenize(SourceFile &file);

/// The contents of a String token, without its prefix, quotes and escapes.
std::string unquote(llvm::StringRef spelling);

/// With mu for the micro sign, and likewise for the symbols that are Greek
/// letters. The result has as many bytes.
std::string respellGreekSymbols(llvm::StringRef name);

/// Whether it has a subscript, a ligature, a styled letter or the like.
bool hasVariantLetter(llvm::StringRef name);

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_LEXER_H

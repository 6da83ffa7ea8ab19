#include "compiler/Frontend/Lexer.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"

using namespace llvm;

namespace normc::frontend {
namespace {

bool isNameByte(char c) { return isAlnum(c) || c == '_' || !isASCII(c); }
bool isQuote(char c) { return c == '"' || c == '\''; }
bool isPrefix(StringRef word) {
  return word.size() <= 2 &&
         word.find_first_not_of("rRbBuUfFtT") == StringRef::npos;
}

constexpr size_t maxSourceBytes = 16 << 20;

/// Spaces that come with text from a web page or a word processor: no-break,
/// thin, zero-width, narrow and ideographic ones, and a stray byte order mark.
constexpr std::array<StringLiteral, 6> oddSpaces{"\u00A0", "\u2009", "\u200B",
                                                 "\u202F", "\u3000", "\uFEFF"};

/// Longest first.
constexpr std::array<StringLiteral, 24> longSymbols{
    "**=", "//=", ">>=", "<<=", "...", "**", "//", "<<",
    ">>",  "<=",  ">=",  "==",  "!=",  "->", "+=", "-=",
    "*=",  "/=",  "%=",  "&=",  "|=",  "^=", "@=", ":="};
constexpr StringLiteral secondOfLongSymbol = "*/<>.=";
constexpr StringLiteral shortSymbols = "+-*/%@&|^~<>()[]{},:.;=";
constexpr StringLiteral openers = "([{";
constexpr StringLiteral closers = ")]}";

bool skipString(StringRef prefix, StringRef &text, int depth = 0);

/// Steps over the expression of an f-string's field, up to its `:` or `}`. From
/// Python 3.12, it may hold line breaks and strings in the same quotes.
bool skipField(StringRef &text, int depth) {
  size_t brackets = 0;
  while (!text.empty()) {
    StringRef word = text.take_while(isNameByte);
    text = text.drop_front(word.size());
    char c = text.empty() ? '\0' : text.front();
    if (!brackets && (c == ':' || c == '}'))
      return true;
    if (isQuote(c)) {
      if (!skipString(isPrefix(word) ? word : "", text, depth + 1))
        return false;
      continue;
    }
    brackets += openers.contains(c);
    brackets -= brackets && closers.contains(c);
    text = text.substr(c == '#' ? text.find('\n') : 1);
  }
  return false;
}

/// Steps from a string's opening quote past its end. False if it has none.
bool skipString(StringRef prefix, StringRef &text, int depth) {
  constexpr int maxDepth = 200;
  bool hasFields = prefix.find_first_of("fFtT") != StringRef::npos;
  bool triple = text.starts_with("\"\"\"") || text.starts_with("'''");
  StringRef quote = text.take_front(triple ? 3 : 1);
  text = text.drop_front(quote.size());
  size_t openFields = 0;
  while (!text.empty() && depth < maxDepth) {
    if (text.consume_front(quote))
      return true;
    char c = text.front();
    text = text.drop_front();
    if (c == '\n' && !triple)
      return false;
    if (c == '\\' && !text.starts_with("{") && !text.starts_with("}"))
      text = text.substr(1);
    openFields -= openFields && c == '}';
    if (hasFields && c == '{' && (openFields || !text.consume_front("{"))) {
      ++openFields;
      if (!skipField(text, depth))
        return false;
    }
  }
  return false;
}

class Lexer {
public:
  explicit Lexer(SourceFile &file)
      : file(file), text(file.getText()), tokens(file) {}

  Expected<Tokens> run() {
    if (text.size() > maxSourceBytes)
      return errorAt(
          {&file, maxSourceBytes},
          "the source passes 16 MiB here, the most that normc reads");
    if (size_t nul = text.find('\0'); nul != StringRef::npos)
      return errorAt({&file, nul}, "this is not UTF-8 text: it has a NUL byte; "
                                   "if the file is UTF-16, save it as UTF-8");
    while (position < text.size())
      NORMC_CHECK(lexLine());
    for (size_t level = 1; level < margins.size(); ++level)
      push(Token::Dedent, 0);
    push(Token::End, 0);
    return std::move(tokens);
  }

private:
  struct Margin {
    size_t columns = 0, characters = 0;
  };

  SourceLoc here() const { return {&file, position}; }
  StringRef rest() const { return text.substr(position); }
  char peek(size_t ahead = 0) const {
    return position + ahead < text.size() ? text[position + ahead] : '\0';
  }
  void push(Token::Kind kind, size_t length) {
    tokens.add(kind, position, length);
    position += length;
  }
  void skipToLineEnd() {
    position = std::min(text.find('\n', position), text.size());
  }

  /// One logical line, which brackets and backslashes may spread over several.
  Error lexLine() {
    Margin margin;
    for (; is_contained({' ', '\t', '\f'}, peek()); ++position)
      margin = peek() == '\f'
                   ? Margin()
                   : Margin{alignTo(margin.columns + 1, peek() == '\t' ? 8 : 1),
                            margin.characters + 1};
    if (is_contained({'#', '\n', '\0'}, peek())) {
      skipToLineEnd();
      position = std::min(position + 1, text.size());
      return Error::success();
    }
    NORMC_CHECK(changeMargin(margin));
    while (peek() && (peek() != '\n' || !brackets.empty()))
      NORMC_CHECK(lexToken());
    if (!brackets.empty())
      return errorAt({&file, brackets.back()},
                     "this '" + Twine(text[brackets.back()]) +
                         "' is never closed");
    push(Token::Newline, peek() ? 1 : 0);
    return Error::success();
  }

  Error changeMargin(Margin margin) {
    bool isConsistent = true;
    if (margins.empty()) {
      margins.push_back(margin);
    } else if (margin.columns > margins.back().columns) {
      isConsistent = margin.characters > margins.back().characters;
      push(Token::Indent, 0);
      margins.push_back(margin);
    }
    for (; margins.size() > 1 && margin.columns < margins.back().columns;
         margins.pop_back())
      push(Token::Dedent, 0);
    if (margin.columns != margins.back().columns)
      return errorAt(here(), "this indentation matches no enclosing block");
    if (!isConsistent || margin.characters != margins.back().characters)
      return errorAt(here(), "which block this line is in depends on the width "
                             "of a tab; indent with spaces or tabs, not both");
    return Error::success();
  }

  Error lexToken() {
    char c = peek();
    if (isSpace(c)) {
      ++position;
    } else if (c == '#') {
      skipToLineEnd();
    } else if (c == '\\' && peek(1) == '\n') {
      position += 2;
    } else if (isDigit(c) || (c == '.' && isDigit(peek(1)))) {
      lexNumber();
    } else if (isNameByte(c) || isQuote(c)) {
      StringRef word = rest().take_while(isNameByte);
      if (isQuote(peek(word.size())) && isPrefix(word))
        return lexString(word.size());
      return lexName(word);
    } else {
      return lexSymbol();
    }
    return Error::success();
  }

  Error lexName(StringRef word) {
    if (!isASCII(word))
      NORMC_CHECK(checkSpelling(word));
    push(Token::Name, word.size());
    return Error::success();
  }

  Error checkSpelling(StringRef word) {
    for (StringRef space : oddSpaces)
      if (size_t at = word.find(space); at != StringRef::npos)
        return errorAt({&file, position + at},
                       "this is a no-break or invisible space; delete it, or "
                       "type a plain one");
    file.overwrite(position, respellGreekSymbols(word));
    if (hasVariantLetter(word))
      return errorAt(here(), "Python takes this name for one in plain letters; "
                             "write it so, without subscripts, ligatures or "
                             "styled letters");
    return Error::success();
  }

  void lexNumber() {
    bool hex = rest().starts_with_insensitive("0x");
    size_t length = 0;
    auto isExponentSign = [&] {
      return !hex && is_contained({'+', '-'}, peek(length)) &&
             toLower(peek(length - 1)) == 'e';
    };
    while (isNameByte(peek(length)) || peek(length) == '.' || isExponentSign())
      ++length;
    push(Token::Number, length);
  }

  Error lexString(size_t prefix) {
    StringRef after = rest().substr(prefix);
    if (!skipString(rest().take_front(prefix), after))
      return errorAt(here(), "this string is never closed");
    push(Token::String, rest().size() - after.size());
    return Error::success();
  }

  Error lexSymbol() {
    if (secondOfLongSymbol.contains(peek(1)))
      for (StringRef symbol : longSymbols)
        if (symbol[0] == peek() && rest().starts_with(symbol)) {
          push(Token::Symbol, symbol.size());
          return Error::success();
        }
    char c = peek();
    if (c == '\\')
      return errorAt(here(),
                     "a backslash must be the last character of its line");
    if (!shortSymbols.contains(c))
      return errorAt(here(), "this character has no meaning here");
    if (size_t kind = closers.find(c); kind != StringRef::npos) {
      if (brackets.empty() || text[brackets.back()] != openers[kind])
        return errorAt(here(), "this '" + Twine(c) + "' has no matching '" +
                                   Twine(openers[kind]) + "'");
      brackets.pop_back();
    }
    if (openers.contains(c))
      brackets.push_back(position);
    push(Token::Symbol, 1);
    return Error::success();
  }

  SourceFile &file;
  StringRef text;
  size_t position = 0;
  Tokens tokens;
  /// The offsets of those that are open.
  std::vector<uint32_t> brackets;
  std::vector<Margin> margins;
};

/// Takes what follows a backslash from `body`, and adds what it stands for.
void takeEscape(StringRef &body, std::string &contents) {
  constexpr StringLiteral letters = "abfnrtv\\'\"",
                          meanings = "\a\b\f\n\r\t\v\\'\"";
  if (body.consume_front("\n"))
    return;
  char first = body.front();
  if (size_t letter = letters.find(first); letter != StringRef::npos) {
    contents += meanings[letter];
    body = body.drop_front();
    return;
  }
  size_t hexDigits = first == 'x' ? 2 : first == 'u' ? 4 : first == 'U' ? 8 : 0;
  StringRef digits = hexDigits ? body.substr(1, hexDigits)
                               : body.take_front(3).take_while([](char c) {
                                   return c >= '0' && c <= '7';
                                 });
  std::array<char, UNI_MAX_UTF8_BYTES_PER_CODE_POINT> bytes{};
  char *end = bytes.data();
  if (unsigned code = 0; digits.size() < hexDigits ||
                         digits.getAsInteger(hexDigits ? 16 : 8, code) ||
                         !ConvertCodePointToUTF8(code, end)) {
    contents += '\\';
    return;
  }
  contents.append(bytes.data(), end);
  body = body.drop_front(digits.end() - body.begin());
}

} // namespace

Expected<Tokens> tokenize(SourceFile &file) { return Lexer(file).run(); }

std::string unquote(StringRef spelling) {
  StringRef prefix = spelling.take_until(isQuote);
  StringRef body = spelling.substr(prefix.size());
  size_t quote = body.size() >= 6 && body[1] == body[0] ? 3 : 1;
  body = body.drop_front(quote).drop_back(quote);
  if (prefix.contains_insensitive('r'))
    return body.str();
  std::string contents;
  while (!body.empty())
    if (body.consume_front("\\")) {
      takeEscape(body, contents);
    } else {
      contents += body.front();
      body = body.drop_front();
    }
  return contents;
}

} // namespace normc::frontend

// A cursor over tokens that parses expressions.

#ifndef NORMC_COMPILER_FRONTEND_EXPRPARSER_H
#define NORMC_COMPILER_FRONTEND_EXPRPARSER_H

#include "compiler/Frontend/Ast.h"
#include "compiler/Frontend/Lexer.h"

namespace normc::frontend {

class ExprParser {
public:
  explicit ExprParser(const Tokens &tokens) : tokens(tokens) {}

  Token peek(size_t ahead = 0) const {
    return tokens[std::min(position + ahead, tokens.size() - 1)];
  }
  Token take() {
    Token token = peek();
    position += token.kind != Token::End;
    return token;
  }
  bool accept(llvm::StringRef spelling);
  bool accept(Token::Kind kind);
  llvm::Error expect(llvm::StringRef spelling);
  llvm::Expected<std::string> expectName();
  /// "expected `what`, but found ...", at the next token.
  llvm::Error expected(const llvm::Twine &what) const;

  llvm::Expected<Expr> parseExpr();
  /// Commas make a tuple, as on either side of `=`.
  llvm::Expected<Expr> parseExprList();
  /// What stands between `for` and `in`.
  llvm::Expected<Expr> parseLoopTarget();

  /// The operator of `+=` and its like, if one is next. It is not taken.
  std::optional<Operator> peekAugmentation() const;

  static llvm::Expected<Expr> makeNode(Expr::Kind kind, SourceLoc loc,
                                       std::vector<Expr> operands,
                                       std::vector<Operator> operators = {});

protected:
  /// Bounds the recursion of the parser and of all that walks its trees.
  static constexpr int maxNesting = 200;

  /// An error for valid Python that the language lacks. It is also recorded in
  /// `lacking`, so that a caller can put it off.
  llvm::Error unsupported(SourceLoc loc, const llvm::Twine &problem);
  llvm::Error checkNesting() const;

  const Tokens &tokens;
  size_t position = 0;
  int nesting = 0;
  std::optional<Stmt> lacking;
  /// Whether strings are only shown here, so that their values do not matter.
  bool isInMessage = false;
  /// A tensor function may have `*items` and `with`.
  bool isInTensorFunction = false;

private:
  llvm::Expected<Expr> parseBinary(int minPrecedence);
  llvm::Expected<Expr> parseComparison(Expr first);
  std::optional<Operator> acceptComparison();
  llvm::Expected<Expr> parseUnary(int minPrecedence);
  llvm::Expected<Expr> parsePostfix();
  llvm::Expected<Expr> parseCall(Expr callee);
  llvm::Expected<Expr> parseSubscript(Expr owner);
  llvm::Expected<Expr> parseIndex();
  llvm::Expected<Expr> parseAtom();
  llvm::Expected<Expr> parseStrings();
  llvm::Expected<Expr> parseBracketed();
  llvm::Expected<Expr> parseNumber();
};

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_EXPRPARSER_H

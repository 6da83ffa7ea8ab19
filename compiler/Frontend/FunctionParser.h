// Parses a `def` and its statements.

#ifndef NORMC_COMPILER_FRONTEND_FUNCTIONPARSER_H
#define NORMC_COMPILER_FRONTEND_FUNCTIONPARSER_H

#include "compiler/Frontend/ExprParser.h"

namespace normc::frontend {

class FunctionParser : public ExprParser {
public:
  using ExprParser::ExprParser;
  using DefaultFinder =
      llvm::function_ref<std::optional<Expr>(const std::string &, SourceLoc)>;

  llvm::Expected<Function> parseFunction(FunctionForm form);
  /// A `def` after any decorators. Python has computed `defaults`, which stand
  /// for those of the source.
  llvm::Expected<Function> parseExcerpt(FunctionForm form,
                                        DefaultFinder defaults);

protected:
  /// A statement with no block, without what ends it.
  llvm::Expected<Stmt> parseSimpleStatement();
  /// Steps over the rest of this line, and any block and clauses under it.
  void skipStatement();
  /// The index of the `:` that opens a block, or else of the line's end.
  size_t findEndOfHeader() const;

private:
  llvm::Error parseParameters(Function &function);
  llvm::Expected<Expr> parseDefault(const std::string &parameter);
  llvm::Expected<std::string> parseAnnotation();
  llvm::Expected<std::vector<Stmt>> parseBlock();
  llvm::Error parseLineOrPutOff(std::vector<Stmt> &statements);
  llvm::Error parseLine(std::vector<Stmt> &statements);
  llvm::Expected<Stmt> parseIf();
  llvm::Expected<Stmt> parseLoop();
  llvm::Expected<Stmt> parseAssignment(SourceLoc loc, Expr first);

  DefaultFinder findDefault;
};

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_FUNCTIONPARSER_H

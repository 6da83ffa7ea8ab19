#include "compiler/Frontend/FunctionParser.h"

#include "compiler/Frontend/Torch/Prelude.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace llvm;

namespace normc::frontend {

static bool isConstexpr(StringRef annotation) {
  return annotation.ends_with("constexpr");
}

static Error checkTarget(const Expr &target, bool inTensorFunction) {
  if (target.kind != Expr::Name && target.kind != Expr::Tuple &&
      target.kind != Expr::Starred)
    return errorAt(target.loc,
                   Twine("only names can be assigned to; ") +
                       (inTensorFunction
                            ? "build the tensor with torch.where or torch.cat, "
                              "or write an argument's rows with index_copy_"
                            : "use nl.where, or to write to memory nl.store"));
  for (const Expr &item : target.operands)
    NORMC_CHECK(checkTarget(item, inTensorFunction));
  return Error::success();
}

/// For text that is only shown.
static std::string toUtf8(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

/// On one line, and without comments.
static std::string spell(const Tokens &tokens, size_t start, size_t end) {
  std::string text;
  for (size_t i = start; i < end; ++i) {
    if (i > start && tokens[i - 1].text.end() != tokens[i].text.begin())
      text += ' ';
    text += tokens[i].text;
  }
  return text;
}

/// A pointer-level kernel reads an annotation as Triton does, but that `int`
/// still takes a number past 32 bits.
static std::optional<DType> findNumberType(StringRef annotation,
                                           FunctionForm form) {
  if (form == FunctionForm::Pointers)
    return dtypeNamed(StringSwitch<StringRef>(annotation)
                          .Cases({"float", "fp32"}, "float32")
                          .Cases({"half", "fp16"}, "float16")
                          .Cases({"double", "fp64"}, "float64")
                          .Cases({"int1", "i1", "u1"}, "bool")
                          .Default(annotation));
  std::optional<DType> dtype = dtypeNamed(annotation);
  return dtype && isFloat(*dtype) && annotation == StringRef(nameOf(*dtype))
             ? dtype
             : std::nullopt;
}

Expected<Function> FunctionParser::parseFunction(FunctionForm form) {
  SaveAndRestore syntax(isInTensorFunction, form == FunctionForm::Tensors);
  NORMC_CHECK(expect("def"));
  Function function{.loc = peek().loc, .form = form};
  function.name = NORMC_TRY(expectName());
  NORMC_CHECK(parseParameters(function));
  if (accept("->"))
    NORMC_CHECK(parseAnnotation().takeError());
  function.body = NORMC_TRY(parseBlock());

  const Stmt &first = function.body.front();
  if (first.kind == Stmt::Expression)
    if (const auto *doc = std::get_if<std::string>(&first.exprs[0].literal))
      function.doc = toUtf8(StringRef(*doc).trim());
  return function;
}

Expected<Function> FunctionParser::parseExcerpt(FunctionForm form,
                                                DefaultFinder defaults) {
  SaveAndRestore finder(findDefault, defaults);
  while (peek().is("@"))
    skipStatement();
  return parseFunction(form);
}

Expected<Expr> FunctionParser::parseDefault(const std::string &parameter) {
  std::optional<Expr> computed =
      findDefault ? findDefault(parameter, peek().loc) : std::nullopt;
  if (!computed)
    return parseExpr();
  for (int depth = 0; depth > 0 || !peek().isAny({",", ")"});)
    depth += take().changeOfDepth();
  return *computed;
}

Error FunctionParser::parseParameters(Function &function) {
  NORMC_CHECK(expect("("));
  function.signature = function.name + "(";
  StringSet<> names;
  while (!accept(")")) {
    // The markers for keyword-only and positional-only change nothing here.
    if ((peek().is("*") || peek().is("/")) && peek(1).kind != Token::Name) {
      take();
      accept(",");
      continue;
    }
    bool isStarred = isInTorchPrelude(peek().loc) && accept("*");
    if (peek().is("*") || peek().is("**"))
      return errorAt(peek().loc, "a kernel cannot take *args or **kwargs");
    Parameter parameter{.loc = peek().loc, .isStarred = isStarred};
    parameter.name = NORMC_TRY(expectName());
    if (!names.insert(parameter.name).second)
      return errorAt(parameter.loc, "there is already a parameter named '" +
                                        parameter.name + "'");
    function.signature +=
        (function.parameters.empty() ? "" : ", ") + parameter.name;
    if (accept(":")) {
      std::string type = NORMC_TRY(parseAnnotation());
      parameter.isConstexpr = isConstexpr(type);
      parameter.isNonnegative = type == "nonnegative";
      parameter.numberType = findNumberType(type, function.form);
    }
    if (accept("=")) {
      size_t start = position;
      parameter.defaultValue = NORMC_TRY(parseDefault(parameter.name));
      function.signature += "=" + toUtf8(spell(tokens, start, position));
    }
    function.parameters.push_back(std::move(parameter));
    if (!accept(",") && !peek().is(")"))
      return expected("',' or ')'");
  }
  function.signature += ")";
  return Error::success();
}

/// Returns its last word. Most annotations are for other tools, so the rest is
/// stepped over unread.
Expected<std::string> FunctionParser::parseAnnotation() {
  std::string last;
  int depth = 0;
  auto atEnd = [&] {
    return peek().kind == Token::Newline || peek().isAny({",", ")", "=", ":"});
  };
  if (atEnd())
    return expected("an annotation");
  while (depth > 0 || !atEnd()) {
    Token token = take();
    depth += token.changeOfDepth();
    last = token.kind == Token::String ? unquote(token.text) : token.text.str();
  }
  return last.substr(last.rfind('.') + 1);
}

Expected<std::vector<Stmt>> FunctionParser::parseBlock() {
  SaveAndRestore deeper(nesting, nesting + 1);
  NORMC_CHECK(checkNesting());
  NORMC_CHECK(expect(":"));
  std::vector<Stmt> statements;
  if (!accept(Token::Newline)) {
    NORMC_CHECK(parseLine(statements));
    return statements;
  }
  if (!accept(Token::Indent))
    return expected("an indented block");
  while (!accept(Token::Dedent))
    NORMC_CHECK(parseLineOrPutOff(statements));
  return statements;
}

Error FunctionParser::parseLineOrPutOff(std::vector<Stmt> &statements) {
  size_t start = position;
  lacking.reset();
  Error error = parseLine(statements);
  if (!error || !lacking)
    return error;
  consumeError(std::move(error));
  statements.push_back(*std::exchange(lacking, std::nullopt));
  position = start;
  skipStatement();
  return Error::success();
}

Error FunctionParser::parseLine(std::vector<Stmt> &statements) {
  if (peek().is("if") || peek().is("for") || peek().is("while")) {
    statements.push_back(NORMC_TRY(peek().is("if") ? parseIf() : parseLoop()));
    return Error::success();
  }
  if (isInTensorFunction && peek().is("with")) {
    Stmt scope{Stmt::With, take().loc};
    scope.exprs.push_back(NORMC_TRY(parseExpr()));
    scope.body = NORMC_TRY(parseBlock());
    statements.push_back(std::move(scope));
    return Error::success();
  }
  do
    statements.push_back(NORMC_TRY(parseSimpleStatement()));
  while (accept(";") && peek().kind != Token::Newline);
  return accept(Token::Newline) ? Error::success()
                                : expected("the end of the line");
}

Expected<Stmt> FunctionParser::parseIf() {
  SaveAndRestore deeper(nesting, nesting + 1);
  Stmt branch{Stmt::If, take().loc};
  branch.exprs.push_back(NORMC_TRY(parseExpr()));
  branch.body = NORMC_TRY(parseBlock());
  if (peek().is("elif"))
    branch.orElse.push_back(NORMC_TRY(parseIf()));
  else if (accept("else"))
    branch.orElse = NORMC_TRY(parseBlock());
  return branch;
}

Expected<Stmt> FunctionParser::parseLoop() {
  Stmt loop{peek().is("for") ? Stmt::For : Stmt::While, take().loc};
  if (loop.kind == Stmt::For) {
    NORMC_CHECK(
        checkTarget(loop.exprs.emplace_back(NORMC_TRY(parseLoopTarget())),
                    isInTensorFunction));
    NORMC_CHECK(expect("in"));
  }
  loop.exprs.push_back(NORMC_TRY(parseExprList()));
  loop.body = NORMC_TRY(parseBlock());
  if (peek().is("else"))
    return unsupported(peek().loc, "'else' after a loop is not supported");
  return loop;
}

Expected<Stmt> FunctionParser::parseSimpleStatement() {
  Token first = peek();
  for (StringRef word :
       {"for", "while", "with", "try", "def", "class", "raise", "del", "global",
        "nonlocal", "import", "from", "async", "break", "continue", "@"})
    if (first.is(word))
      return unsupported(first.loc,
                         "'" + word + "' is not supported inside a kernel");
  if (accept("pass"))
    return Stmt{Stmt::Pass, first.loc};
  if (accept("return")) {
    Stmt statement{Stmt::Return, first.loc};
    if (peek().kind != Token::Newline && !peek().is(";"))
      statement.exprs.push_back(NORMC_TRY(parseExprList()));
    return statement;
  }
  if (accept("assert")) {
    Stmt statement{Stmt::Assert, first.loc};
    statement.exprs.push_back(NORMC_TRY(parseExpr()));
    SaveAndRestore shown(isInMessage, true);
    if (accept(","))
      statement.exprs.push_back(NORMC_TRY(parseExpr()));
    return statement;
  }
  return parseAssignment(first.loc, NORMC_TRY(parseExprList()));
}

Expected<Stmt> FunctionParser::parseAssignment(SourceLoc loc, Expr first) {
  Stmt statement{Stmt::Assign, loc};
  statement.exprs.push_back(std::move(first));
  if (accept(":")) {
    statement.isConstexpr = isConstexpr(NORMC_TRY(parseAnnotation()));
    if (!peek().is("="))
      return expected("'='");
  }
  if (std::optional<Operator> op = peekAugmentation()) {
    SourceLoc operatorLoc = take().loc;
    statement.isAugmented = true;
    std::vector<Expr> operands{statement.exprs[0]};
    operands.push_back(NORMC_TRY(parseExprList()));
    statement.exprs.push_back(NORMC_TRY(
        makeNode(Expr::Binary, operatorLoc, std::move(operands), {*op})));
  } else {
    while (accept("="))
      statement.exprs.push_back(NORMC_TRY(parseExprList()));
  }
  if (statement.exprs.size() == 1)
    statement.kind = Stmt::Expression;
  for (const Expr &target : drop_end(statement.exprs))
    NORMC_CHECK(checkTarget(target, isInTensorFunction));
  return statement;
}

size_t FunctionParser::findEndOfHeader() const {
  size_t ahead = 0;
  // A lambda has a colon of its own.
  for (int depth = 0, lambdas = 0;; ++ahead) {
    Token token = peek(ahead);
    depth += token.changeOfDepth();
    lambdas += !depth && token.is("lambda");
    if (token.kind == Token::Newline || token.kind == Token::End ||
        (!depth && token.is(":") && lambdas-- == 0))
      return position + ahead;
  }
}

void FunctionParser::skipStatement() {
  int depth = 0;
  while (peek().kind != Token::End) {
    Token::Kind kind = take().kind;
    depth += (kind == Token::Indent) - (kind == Token::Dedent);
    if (depth <= 0 && (kind == Token::Newline || kind == Token::Dedent) &&
        peek().kind != Token::Indent &&
        !peek().isAny({"elif", "else", "except", "finally"}))
      return;
  }
}

} // namespace normc::frontend

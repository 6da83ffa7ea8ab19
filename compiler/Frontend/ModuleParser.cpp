// Follows the top level of a file as an import would, without running it.

#include "compiler/Frontend/DefinitionParser.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace llvm;

namespace normc::frontend {
namespace {

class ModuleParser : public DefinitionParser {
public:
  using DefinitionParser::DefinitionParser;

  Error parseFile() {
    while (peek().kind != Token::End && !names.isFull()) {
      enter(blocks.back());
      if (peek().kind == Token::Indent)
        return expected("a statement");
      if (accept(Token::Dedent))
        blocks.pop_back();
      else if (atDefinition())
        parseDefinition();
      else if (atClause())
        parseClause();
      else
        parseSimpleStatements();
    }
    names.offset = peek().loc.offset;
    names.finish();
    return names.checkRoom();
  }

private:
  /// No kernel could evaluate a longer one, so it is left to the host.
  static constexpr size_t maxConstantTokens = 500'000;
  /// Under an `if`, only None and other names for a thing are of use.
  static constexpr size_t maxUncertainTokens = 16;
  /// What costs as much time as a token.
  static constexpr size_t tokensPerMistake = 8;

  struct Block {
    bool isCertain = true;
    bool isInLoop = false;
    /// Whether a clause of its latest statement has run, if that is known.
    std::optional<bool> hasChosen;
  };

  void enter(const Block &block) {
    names.isCertain = block.isCertain;
    isInLoop = block.isInLoop;
  }

  bool atClause() const {
    if (peek().isAny({"if", "elif", "else", "while", "for", "try", "except",
                      "finally", "with", "async"}))
      return true;
    // These two are also names, and `case: int = 1` is an assignment.
    return peek().isAny({"match", "case"}) && !peek(1).is(":") &&
           tokens[findEndOfHeader()].is(":");
  }

  /// Of the tokens from the next one up to `end`, at an import.
  std::optional<bool> evaluateCondition(size_t end) const {
    if (end == position + 1 && peek().isAny({"True", "False"}))
      return peek().is("True");
    if (end == position + 3 && peek().is("__name__") &&
        peek(1).isAny({"==", "!="}) && peek(2).kind == Token::String &&
        unquote(peek(2).text) == "__main__")
      return peek(1).is("!=");
    return std::nullopt;
  }

  void parseClause() {
    size_t start = position, colon = findEndOfHeader();
    Token word = take();
    std::optional<bool> &hasChosen = blocks.back().hasChosen, runs;
    if (word.is("if"))
      hasChosen = false;
    if (!word.isAny({"if", "elif", "else"})) {
      hasChosen.reset();
    } else if (hasChosen == true) {
      runs = false;
    } else if (hasChosen.has_value()) {
      hasChosen = runs = word.is("else") ? true : evaluateCondition(colon);
    }
    Block block{names.isCertain && runs == true,
                isInLoop || word.isAny({"for", "while"})};
    position = colon;
    take();
    if (runs == false)
      return skipBlock();

    names.offset = tokens[colon].loc.offset;
    HostCode header = asHostCode(start, position);
    header.noteEffects(/*isBody=*/false);
    header.forgetTargets();
    if (tokens[colon].kind != Token::Newline && !accept(Token::Newline)) {
      enter(block);
      parseSimpleStatements();
    } else if (accept(Token::Indent)) {
      blocks.push_back(block);
    }
  }

  /// Steps over the rest of the line, and what is indented under it.
  void skipBlock() {
    while (peek().kind != Token::End && take().kind != Token::Newline) {
    }
    for (int depth = accept(Token::Indent); depth > 0;) {
      Token::Kind kind = take().kind;
      depth += (kind == Token::Indent) - (kind == Token::Dedent);
    }
  }

  void parseSimpleStatements() {
    bool followsHostCode = false;
    do {
      size_t start = position;
      while (peek().kind != Token::Newline && peek().kind != Token::End &&
             !peek().is(";"))
        take();
      size_t end = position;
      names.offset = peek().loc.offset;
      followsHostCode |= !parseSimple(start, end, followsHostCode);
      position = end;
    } while (take().is(";") && !names.isFull());
  }

  /// False for host code. Assignments after that on a line belong to it.
  bool parseSimple(size_t start, size_t end, bool followsHostCode) {
    position = start;
    if (peek().isAny({"from", "import"})) {
      parseImport();
      return true;
    }
    HostCode code = asHostCode(start, end);
    bool isHostCode = followsHostCode || code.sharesList();
    code.noteEffects(/*isBody=*/false);
    if (parseDecoratorCall(end))
      return true;
    position = start;
    if (!isHostCode && parseConstant(end))
      return true;
    code.forgetTargets();
    return false;
  }

  /// Many packages hand Triton on under its usual names.
  static Symbol imported(const std::string &from, const std::string &name) {
    return {
        StringSwitch<std::string>(name)
            .Case("triton", "triton")
            .Case("tl", "triton.language")
            .Cases({"libdevice", "tldevice"}, "triton.language.extra.libdevice")
            .Default(from + name)};
  }

  void parseImport() {
    std::string from = accept("from") ? takeDottedName() + "." : "";
    if (!accept("import"))
      return;
    if (peek().is("*"))
      return names.importAll(StringRef(from).substr(0, from.size() - 1),
                             peek().loc);
    accept("(");
    do {
      SourceLoc at = peek().loc;
      std::string path = takeDottedName();
      std::string root = StringRef(path).split('.').first.str();
      if (accept("as"))
        names.bind(take().text.str(), imported(from, path), at);
      else if (!path.empty())
        names.bind(root, imported(from, root), at);
    } while (accept(",") && !names.isFull());
  }

  bool parseConstant(size_t end) {
    size_t start = position, count = measure(start, end);
    bool assigns = false;
    for (; position < end; take())
      assigns |= peek().is("=") || peekAugmentation();
    position = start;
    if (!assigns ||
        end - start >
            (names.isCertain ? maxConstantTokens : maxUncertainTokens) ||
        !names.keep(count, peek().loc))
      return false;
    std::optional<Stmt> statement =
        expectedToStdOptional(parseSimpleStatement());
    if (!statement)
      names.keep(tokensPerMistake, peek().loc);
    if (!statement || statement->kind != Stmt::Assign || position != end)
      return false;
    // Each further target gets a copy.
    if (!names.keep(count * (statement->exprs.size() - 2), peek().loc))
      return false;
    // All values are taken first, as in `a, b = b, a`.
    std::vector<std::pair<const Expr *, Meaning>> assignments;
    for (const Expr &target : drop_end(statement->exprs))
      if (!matchTarget(target, statement->exprs.back(), assignments))
        return false;
    for (auto &[target, meaning] : assignments)
      names.bind(target->name, std::move(meaning), target->loc);
    return true;
  }

  bool matchTarget(const Expr &target, const Expr &value,
                   std::vector<std::pair<const Expr *, Meaning>> &found) const {
    if (target.kind == Expr::Name) {
      found.emplace_back(&target, meaningOf(value));
      return true;
    }
    return value.kind == Expr::Tuple &&
           value.operands.size() == target.operands.size() &&
           all_of(zip(target.operands, value.operands), [&](auto pair) {
             return matchTarget(std::get<0>(pair), std::get<1>(pair), found);
           });
  }

  /// Another name for a kernel, a module or a decorator is known for one now.
  Meaning meaningOf(const Expr &value) const {
    std::string dotted = value.dottedName();
    if (const auto *kernel = names.find<const Function *>(dotted))
      return *kernel;
    if (value.kind == Expr::Name || value.name == "jit" ||
        value.name == "rowwise" || value.name == "fuse")
      if (std::string path = names.resolve(dotted); !path.empty())
        return Symbol{path};
    return value;
  }

  std::vector<Block> blocks{1};
};

} // namespace

Expected<std::shared_ptr<const Module>> Module::parse(std::string name,
                                                      StringRef text) {
  auto module = std::make_shared<Module>(SourceFile(std::move(name), text, 1));
  Tokens tokens = NORMC_TRY(tokenize(module->source));
  NORMC_CHECK(ModuleParser(*module, tokens).parseFile());
  if (!module->exports.empty() && module->getKernels().empty())
    return makeError(ErrorKind::Source, module->exports.front().problem);
  return module;
}

} // namespace normc::frontend

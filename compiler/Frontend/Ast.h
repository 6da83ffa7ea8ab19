// The syntax tree of the language.

#ifndef NORMC_COMPILER_FRONTEND_AST_H
#define NORMC_COMPILER_FRONTEND_AST_H

#include "compiler/Frontend/Source.h"
#include "support/Constant.h"
#include "support/FunctionForm.h"

namespace normc::frontend {

enum class Operator : uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Remainder,
  Power,
  ShiftLeft,
  ShiftRight,
  BitAnd,
  BitOr,
  BitXor,
  // Comparisons.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Is,
  IsNot,
  In,
  NotIn,
  // Logic.
  And,
  Or,
  // Unary.
  Not,
  Negate,
  Plus,
  Invert,
};

constexpr bool isComparison(Operator op) {
  return op >= Operator::Equal && op <= Operator::NotIn;
}

inline llvm::StringRef spellingOf(Operator op) {
  static constexpr std::array<llvm::StringLiteral, 28> spellings{
      "+",  "-",      "*",   "/",  "//",  "%",  "**", "<<", ">>", "&",
      "|",  "^",      "==",  "!=", "<",   "<=", ">",  ">=", "is", "is not",
      "in", "not in", "and", "or", "not", "-",  "+",  "~"};
  return spellings[static_cast<size_t>(op)];
}

struct Expr {
  enum Kind : uint8_t {
    Literal,     // literal
    Name,        // name
    Attribute,   // operands[0].name
    Call,        // operands[0](operands[1...]); the last ones have `keywords`
    Subscript,   // operands[0][operands[1]]
    Unary,       // operators[0] operands[0]
    Binary,      // operands[0] operators[0] operands[1]
    Compare,     // a chain, with an operator between each two operands
    Conditional, // operands[0] if operands[1] else operands[2]
    Tuple,       // also a list
    Slice,       // `:`, in an index; or with three operands for its bounds
    Ellipsis,    // `...`, in an index
    Starred,     // *operands[0]
  };

  Kind kind;
  SourceLoc loc;
  std::vector<Expr> operands;
  std::vector<Operator> operators;
  std::vector<std::string> keywords;
  std::string name;
  Constant literal;
  /// Of the tree under this node. The parser bounds it, to bound recursion.
  int height = 1;

  /// "a.b.c" if this is a chain of attributes on a name, else empty.
  std::string dottedName() const {
    if (kind == Name)
      return name;
    std::string owner = kind == Attribute ? operands[0].dottedName() : "";
    return owner.empty() ? owner : owner + "." + name;
  }
};

struct Stmt {
  enum Kind : uint8_t {
    Assign,     // exprs: the targets, then the value
    Expression, // exprs[0]
    If,         // exprs[0], body, orElse
    For,        // exprs: the target, then what it runs over; body
    While,      // exprs[0], body
    With,       // exprs[0] is called; body
    Return,     // exprs[0], if any
    Assert,     // exprs: the condition, and perhaps a message
    Pass,
    /// Python that the language lacks. It is an error only if it is reached.
    Unsupported, // problem
  };

  Kind kind;
  SourceLoc loc;
  std::vector<Expr> exprs;
  std::vector<Stmt> body;
  std::vector<Stmt> orElse;
  std::string problem;
  /// Of an assignment that is annotated so.
  bool isConstexpr = false;
  /// Of an assignment that was written as `x += y`.
  bool isAugmented = false;
};

struct Parameter {
  std::string name;
  SourceLoc loc;
  bool isConstexpr = false;
  std::optional<Expr> defaultValue;
  /// False if it is listed in `do_not_specialize`.
  bool isSpecialised = true;
  /// What a number that is passed for it becomes, if it is annotated so.
  std::optional<DType> numberType;
  /// A number below zero, or a NaN, is refused for it.
  bool isNonnegative = false;
  /// Only in PyTorch's prelude: several positional arguments become one tuple,
  /// as in `zeros(2, 3)`.
  bool isStarred = false;
};

struct Function {
  std::string name;
  SourceLoc loc;
  FunctionForm form = FunctionForm::Pointers;
  std::vector<Parameter> parameters;
  std::vector<Stmt> body;
  /// "name(a, b=1)", as the source spells it.
  std::string signature;
  std::string doc;
};

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_AST_H

#include "compiler/Frontend/Interpreter.h"

#include "compiler/Frontend/Builtins.h"
#include "compiler/Frontend/Folding.h"
#include "compiler/Frontend/Rows.h"
#include "compiler/Frontend/Torch/Prelude.h"
#include "compiler/Frontend/Tuples.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace llvm;

namespace normc::frontend {
namespace {

size_t countItems(const Object &object) {
  size_t count = 1;
  if (const auto *tuple = object.as<Tuple>())
    for (const Object &item : tuple->items)
      count += countItems(item);
  return count;
}

/// Puts each argument in its parameter's place. The last of `given` belong to
/// the call's keywords.
Expected<std::vector<std::optional<Object>>>
matchArguments(const Expr &call, StringRef callee, ArrayRef<StringRef> names,
               std::vector<Object> given) {
  size_t positional = given.size() - call.keywords.size();
  std::string signature = (callee + "(" + join(names, ", ") + ")").str();
  if (positional > names.size())
    return errorAt(call.loc, "too many arguments for " + signature);
  std::vector<std::optional<Object>> matched(names.size());
  for (auto [i, argument] : enumerate(given)) {
    size_t slot = i;
    if (i >= positional) {
      const std::string &keyword = call.keywords[i - positional];
      slot = find(names, keyword) - names.begin();
      // PyTorch takes NumPy's names too.
      if (slot == names.size() && (keyword == "axis" || keyword == "keepdims"))
        slot =
            find(names, keyword == "axis" ? "dim" : "keepdim") - names.begin();
      if (slot == names.size())
        return errorAt(call.loc,
                       signature + " has no parameter '" + keyword + "'");
      if (matched[slot])
        return errorAt(call.loc, "'" + keyword + "' is given twice");
    }
    matched[slot] = std::move(argument);
  }
  return matched;
}

Error missingArgument(const Expr &call, StringRef callee, StringRef name) {
  return errorAt(call.loc, callee + "() needs its argument '" + name + "'");
}

} // namespace

//===- Statements ---------------------------------------------------------===//

Expected<Object> Interpreter::run(const FunctionRef &callee,
                                  std::vector<Object> arguments) {
  Frame frame{callee.module};
  for (auto [parameter, argument] : zip(callee.function->parameters, arguments))
    frame.locals[parameter.name] = std::move(argument);
  callStack.push_back(callee.function);
  NORMC_CHECK(execute(frame, callee.function->body, nullptr));
  callStack.pop_back();
  if (!frame.returned)
    emitter.moveTo(callee.function->loc);
  return frame.returned.value_or(Object());
}

Error Interpreter::execute(Frame &frame, ArrayRef<Stmt> statements,
                           const Rest *outer) {
  SaveAndRestore deeper(budget.depth, budget.depth + 1);
  while (!statements.empty() && !frame.returned) {
    const Stmt &statement = statements.consume_front();
    NORMC_CHECK(budget.spend(statement.loc, sizeof(Stmt)));
    NORMC_CHECK(execute(frame, statement, {statements, outer}));
  }
  return Error::success();
}

Error Interpreter::execute(Frame &frame, const Stmt &statement,
                           const Rest &rest) {
  ArrayRef<Expr> exprs = statement.exprs;
  switch (statement.kind) {
  case Stmt::Assign: {
    Object value = NORMC_TRY(evaluate(frame, exprs.back()));
    if (!statement.isConstexpr)
      value = emitter.strengthen(std::move(value));
    if (const Object *old =
            statement.isAugmented ? frame.find(exprs[0].name) : nullptr;
        old && old->as<Array>())
      value = NORMC_TRY(emitter.tensors->assign(*old->as<Array>(), value));
    for (const Expr &target : exprs.drop_back())
      NORMC_CHECK(assign(frame, target, value));
    break;
  }
  case Stmt::Expression:
    return evaluate(frame, exprs[0]).takeError();
  case Stmt::If:
    return executeIf(frame, statement, rest);
  case Stmt::For:
    return executeFor(frame, statement);
  case Stmt::While:
    return executeWhile(frame, statement);
  case Stmt::With:
    return executeWith(frame, statement);
  case Stmt::Return:
    if (frame.loopDepth)
      return errorAt(statement.loc, "'return' inside a loop is not supported");
    frame.returned =
        exprs.empty() ? Object() : NORMC_TRY(evaluate(frame, exprs[0]));
    emitter.moveTo(statement.loc);
    break;
  case Stmt::Assert: {
    SaveAndRestore held(budget.heldBytes);
    std::vector<Object> arguments = NORMC_TRY(evaluateAll(frame, exprs));
    arguments.resize(2);
    arguments[0] = decide(arguments[0]);
    // As in Triton without its debug mode.
    if (arguments[0].as<Tensor>() && !emitter.takesValues)
      break;
    emitter.moveTo(statement.loc);
    return findLanguageBuiltin(emitter, "static_assert")
        ->emit(emitter, arguments)
        .takeError();
  }
  case Stmt::Pass:
    break;
  case Stmt::Unsupported:
    return errorAt(statement.loc, statement.problem);
  }
  return Error::success();
}

Error Interpreter::assign(Frame &frame, const Expr &target,
                          const Object &value) {
  if (target.kind == Expr::Name) {
    auto [slot, isNew] = frame.locals.try_emplace(target.name);
    size_t bytes = weigh(value);
    NORMC_CHECK(budget.hold(target.loc,
                            bytes + (isNew ? target.name.size() : 0),
                            isNew ? 0 : weigh(slot->second)));
    slot->second = value;
    return budget.spend(target.loc, bytes + sizeof(Expr) + target.name.size());
  }
  const auto *tuple = value.as<Tuple>();
  size_t names = target.operands.size();
  size_t stars =
      std::ranges::count(target.operands, Expr::Starred, &Expr::kind);
  if (!tuple || target.kind == Expr::Starred || stars > 1 ||
      (stars ? tuple->items.size() + 1 < names : tuple->items.size() != names))
    return errorAt(target.loc, "cannot unpack " + value.describe() + " into " +
                                   Twine(names) + " names");
  ArrayRef<Object> rest = tuple->items;
  for (const Expr &part : target.operands) {
    if (part.kind != Expr::Starred) {
      NORMC_CHECK(assign(frame, part, rest.consume_front()));
      continue;
    }
    size_t count = tuple->items.size() + 1 - names;
    NORMC_CHECK(
        assign(frame, part.operands[0], {Tuple{rest.take_front(count).vec()}}));
    rest = rest.drop_front(count);
  }
  return Error::success();
}

//===- Expressions --------------------------------------------------------===//

Expected<Object> Interpreter::evaluate(Frame &frame, const Expr &expr) {
  SaveAndRestore deeper(budget.depth, budget.depth + 1);
  SaveAndRestore held(budget.heldBytes);
  NORMC_CHECK(budget.countStep(expr.loc));
  Object value = NORMC_TRY(dispatch(frame, expr));
  NORMC_CHECK(budget.spend(expr.loc, weigh(value)));
  if (emitter.tensors)
    NORMC_CHECK(emitter.tensors->checkLimits());
  if (emitter.rows)
    NORMC_CHECK(emitter.rows->check());
  return value;
}

Expected<Object> Interpreter::dispatch(Frame &frame, const Expr &expr) {
  ArrayRef<Expr> operands = expr.operands;
  switch (expr.kind) {
  case Expr::Literal:
    return Object{expr.literal};
  case Expr::Name:
  case Expr::Attribute:
    return evaluateName(frame, expr);
  case Expr::Call:
    return evaluateCall(frame, expr);
  case Expr::Compare:
    return evaluateComparison(frame, expr);
  case Expr::Conditional:
    return branch(frame, operands[1], [&](Frame &own, bool holds, bool) {
      return evaluate(own, operands[holds ? 0 : 2]);
    });
  case Expr::Slice:
    return Object{Slice{NORMC_TRY(evaluateAll(frame, operands))}};
  case Expr::Ellipsis:
    return Object{Symbol{"..."}};
  case Expr::Starred:
    return errorAt(expr.loc, "'*' unpacks only into a call or a tuple");
  default:
    break;
  }
  if (expr.kind == Expr::Binary && expr.operators[0] >= Operator::And)
    return evaluateLogic(frame, expr);

  std::vector<Object> values = NORMC_TRY(evaluateAll(frame, operands));
  emitter.moveTo(expr.loc);
  if (expr.kind == Expr::Unary)
    return emitter.tensors
               ? emitter.tensors->unary(expr.operators[0], values[0])
               : emitter.unary(expr.operators[0], values[0]);
  if (expr.kind == Expr::Binary)
    return binary(expr.operators[0], values[0], values[1]);
  if (expr.kind == Expr::Subscript)
    return subscript(values[0], values[1]);
  Object tuple{Tuple{std::move(values)}};
  if (countItems(tuple) > Tuple::maxItems)
    return emitter.fail("a tuple holds at most " + Twine(Tuple::maxItems) +
                        " items");
  return tuple;
}

Expected<std::vector<Object>> Interpreter::evaluateAll(Frame &frame,
                                                       ArrayRef<Expr> exprs) {
  std::vector<Object> values;
  for (const Expr &expr : exprs) {
    bool isStarred = expr.kind == Expr::Starred;
    Object value =
        NORMC_TRY(evaluate(frame, isStarred ? expr.operands[0] : expr));
    NORMC_CHECK(budget.hold(expr.loc, weigh(value)));
    if (!isStarred)
      values.push_back(std::move(value));
    else if (const auto *tuple = value.as<Tuple>())
      append_range(values, tuple->items);
    else
      return errorAt(expr.loc,
                     "'*' unpacks a tuple or a list, not " + value.describe());
  }
  return values;
}

Expected<Object> Interpreter::binary(Operator op, const Object &lhs,
                                     const Object &rhs) {
  return emitter.tensors ? emitter.tensors->binary(op, lhs, rhs)
                         : emitter.binary(op, lhs, rhs);
}

Object Interpreter::decide(const Object &value) {
  if (emitter.tensors)
    return emitter.tensors->decide(value);
  if (const auto *tuple = value.as<Tuple>(); tuple && !emitter.takesValues)
    return constantObject(!tuple->items.empty());
  if (const auto *pointer = value.as<Pointer>())
    return {emitter.cast(emitter.addressOf(*pointer), DType::Bool)};
  return value;
}

Expected<Object> Interpreter::evaluateDefault(const FunctionRef &callee,
                                              const Expr &value) {
  Frame outside{callee.module, callee.function->loc.offset};
  return evaluate(outside, value);
}

/// The prelude's own builtins do not check their arguments.
static llvm::Error refusePrivate(Emitter &emitter, const Expr &expr,
                                 StringRef name) {
  if (emitter.tensors && name.starts_with('_') && !isInTorchPrelude(expr.loc))
    return emitter.fail(
        "'" + name +
        "' is private to PyTorch, and not supported in a tensor function");
  return llvm::Error::success();
}

Expected<Object> Interpreter::evaluateName(Frame &frame, const Expr &expr) {
  std::string name = expr.dottedName();
  // Each link of a dotted name has made a copy.
  if (!name.empty())
    NORMC_CHECK(
        budget.spend(expr.loc, expr.height * (sizeof(Expr) + name.size())));
  if (const Object *local = frame.find(name)) {
    if (const auto *lost = local->as<Unbound>())
      return errorAt(expr.loc,
                     "'" + name + "' has no value here: " + lost->reason);
    return *local;
  }
  if (!frame.find(name.substr(0, name.find('.'))))
    if (const auto *binding = frame.module->lookup(name, frame.visibleUpTo))
      return evaluateBinding(frame, expr, *binding);
  if (expr.kind == Expr::Attribute) {
    Object owner = NORMC_TRY(evaluate(frame, expr.operands[0]));
    emitter.moveTo(expr.loc);
    NORMC_CHECK(refusePrivate(emitter, expr, expr.name));
    return getAttribute(emitter, owner, expr.name);
  }
  if (emitter.tensors)
    if (auto function = NORMC_TRY(emitter.tensors->findSymbol(name)))
      return *function;
  if (const Builtin *builtin = findPythonBuiltin(name))
    return Object{BoundBuiltin{builtin}};

  std::vector<StringRef> known = frame.module->getNames();
  for (const Frame *own = &frame; own; own = own->outer)
    append_range(known, make_first_range(own->locals));
  std::string hint = suggest(name, known);
  if (name == "nl")
    hint = "; add `import normc.language as nl`";
  else if (name == "torch" || name == "F")
    hint = name == "F" ? "; add `import torch.nn.functional as F`"
                       : "; add `import torch`";
  else if (findLanguageBuiltin(emitter, name) && !emitter.tensors)
    hint = "; did you mean 'nl." + name + "'?";
  return errorAt(expr.loc, "'" + name + "' is not defined" + hint);
}

Expected<Object> Interpreter::evaluateBinding(Frame &frame, const Expr &use,
                                              const Module::Binding &binding) {
  const Meaning &meaning = binding.meaning;
  emitter.moveTo(use.loc);
  if (const auto *constant = std::get_if<Constant>(&meaning))
    return Object{*constant};
  if (const auto *symbol = std::get_if<Symbol>(&meaning)) {
    NORMC_CHECK(refusePrivate(emitter, use,
                              StringRef(symbol->path).rsplit('.').second));
    return resolveSymbol(emitter, symbol->path);
  }
  if (const auto *local = std::get_if<const Function *>(&meaning))
    return Object{FunctionRef{frame.module, *local}};
  if (const auto *helper = std::get_if<FunctionRef>(&meaning))
    return Object{*helper};
  if (const auto *value = std::get_if<Expr>(&meaning)) {
    Frame outside{frame.module, binding.offset - 1};
    return evaluate(outside, *value);
  }
  return emitter.fail("a kernel cannot use '" + use.dottedName() + "': it is " +
                      std::get<Unusable>(meaning).description);
}

Expected<Object> Interpreter::combineTruths(Operator op, const Object &lhs,
                                            const Object &rhs) {
  for (const Object *side : {&lhs, &rhs})
    if (const auto *tensor = side->as<Tensor>();
        tensor ? tensor->dtype != DType::Bool : !side->constant<bool>())
      return emitter.fail("at run time '" + spellingOf(op) +
                          "' takes bools, not " + side->describe() +
                          "; compare it, or use `is None`");
  return emitter.binary(
      op == Operator::And ? Operator::BitAnd : Operator::BitOr, lhs, rhs);
}

Expected<Object> Interpreter::evaluateLogic(Frame &frame, const Expr &expr) {
  Operator op = expr.operators[0];
  Object lhs = NORMC_TRY(evaluate(frame, expr.operands[0]));
  NORMC_CHECK(budget.hold(expr.loc, weigh(lhs)));
  Object truth = decide(lhs);
  const auto *known = truth.as<Constant>();
  if (known && isTruthy(*known) == (op == Operator::Or))
    return lhs;
  Object rhs = NORMC_TRY(evaluate(frame, expr.operands[1]));
  emitter.moveTo(expr.loc);
  if (known)
    return rhs;
  return combineTruths(op, lhs.as<Pointer>() ? truth : lhs,
                       rhs.as<Pointer>() ? decide(rhs) : rhs);
}

Expected<Object> Interpreter::evaluateComparison(Frame &frame,
                                                 const Expr &expr) {
  Object all = constantObject(true);
  Object lhs = NORMC_TRY(evaluate(frame, expr.operands[0]));
  for (auto [op, operand] : zip(expr.operators, drop_begin(expr.operands))) {
    if (const auto *known = all.constant<bool>(); known && !*known)
      break;
    SaveAndRestore held(budget.heldBytes);
    NORMC_CHECK(budget.hold(expr.loc, weigh(lhs)));
    Object rhs = NORMC_TRY(evaluate(frame, operand));
    emitter.moveTo(expr.loc);
    Object one = NORMC_TRY(compare(op, lhs, rhs));
    all = all.as<Constant>()
              ? one
              : NORMC_TRY(combineTruths(Operator::And, all, one));
    lhs = std::move(rhs);
  }
  return all;
}

Expected<Object> Interpreter::compare(Operator op, const Object &lhs,
                                      const Object &rhs) {
  for (const Object *side : {&lhs, &rhs})
    if (side->as<Symbol>() &&
        !(emitter.tensors && (lhs.isNone() || rhs.isNone())))
      return emitter.fail("the value of " + side->describe() +
                          " is not known: normc opens no file that the source "
                          "imports");
  if (op < Operator::Is)
    return binary(op, lhs, rhs);
  const auto *left = lhs.as<Constant>();
  if (op == Operator::Is || op == Operator::IsNot) {
    const auto *right = rhs.as<Constant>();
    if (!left && !right)
      return emitter.fail("'is' needs a compile-time value such as None");
    return constantObject((left && right && *left == *right) ==
                          (op == Operator::Is));
  }
  const auto *tuple = rhs.as<Tuple>();
  // Each item is compared, which takes longer than a copy.
  NORMC_CHECK(budget.spend(emitter.getLoc(),
                           weigh(rhs) + countItems(rhs) * weigh(lhs)));
  bool found = false;
  for (const Object &item : tuple ? ArrayRef(tuple->items) : rhs) {
    auto isKnown = [](const Object &value) {
      return value.as<Constant>() || value.as<Size>() || value.as<Real>();
    };
    if (!tuple || !isKnown(lhs) || !isKnown(item))
      return emitter.fail(
          "'in' needs a compile-time value and a tuple of them");
    found |= isTrue(NORMC_TRY(binary(Operator::Equal, lhs, item)));
  }
  return constantObject(found == (op == Operator::In));
}

Expected<Object> Interpreter::subscript(const Object &owner,
                                        const Object &index) {
  if (emitter.tensors)
    return emitter.tensors->subscript(owner, index);
  const auto *tuple = owner.as<Tuple>();
  ArrayRef<Object> axes =
      index.as<Tuple>() ? ArrayRef(index.as<Tuple>()->items) : index;
  if (emitter.rows && axes.size() == 2 && isEllipsis(axes.front()))
    axes = axes.drop_front();
  if (const auto *slice = axes.size() == 1 ? axes[0].as<Slice>() : nullptr;
      emitter.rows && owner.as<Tensor>() && slice && !slice->bounds.empty())
    return emitter.rows->slice(*owner.as<Tensor>(), *slice);
  if (const auto *tensor = owner.as<Tensor>())
    return Object{
        Tensor{NORMC_TRY(emitter.addAxes(tensor->value, axes)), tensor->dtype}};
  if (const auto *pointer = owner.as<Pointer>();
      pointer && (axes.size() > 1 || index.isNone()))
    return Object{Pointer{pointer->base,
                          NORMC_TRY(emitter.addAxes(pointer->offsets, axes)),
                          pointer->element}};
  if (!tuple)
    return emitter.fail(
        "only tuples and tiles can be indexed, and this is " +
        owner.describe() +
        (owner.as<Pointer>() ? "; use nl.load(pointer + offset)" : ""));
  if (const auto *slice = index.as<Slice>(); slice && !emitter.takesValues)
    return sliceTuple(emitter, *tuple, *slice);
  auto size = static_cast<int64_t>(tuple->items.size());
  const auto *position = index.constant<int64_t>();
  if (!position || *position < -size || *position >= size)
    return emitter.fail(index.describe() + " is not a constant index into " +
                        owner.describe());
  return tuple->items[(*position + size) % size];
}

//===- Calls --------------------------------------------------------------===//

Expected<Object> Interpreter::evaluateCall(Frame &frame, const Expr &expr) {
  Object callee = NORMC_TRY(evaluate(frame, expr.operands[0]));
  const auto *method = callee.as<BoundFunction>();
  if (!callee.as<BoundBuiltin>() && !callee.as<FunctionRef>() && !method)
    return errorAt(
        expr.loc, "calling " + callee.describe() +
                      " is not supported; a kernel can call " +
                      (emitter.tensors ? "PyTorch" : "normc.language") +
                      "'s functions and "
                      "other decorated ones" +
                      (callee.as<Symbol>()
                           ? ", but normc opens no file that the source imports"
                           : ""));
  std::vector<Object> given =
      NORMC_TRY(evaluateAll(frame, ArrayRef(expr.operands).drop_front()));
  if (const auto *builtin = callee.as<BoundBuiltin>())
    return callBuiltin(*builtin, expr, std::move(given));
  if (!method)
    return callHelper(*callee.as<FunctionRef>(), expr, std::move(given));
  given.insert(given.begin(), method->receiver.begin(), method->receiver.end());
  emitter.moveTo(expr.loc);
  return callHelper(method->function, expr, std::move(given));
}

/// Makes one tuple of the arguments from `begin` up to `end`.
static void pack(std::vector<Object> &given, ptrdiff_t begin, ptrdiff_t end) {
  Tuple rest{{given.begin() + begin, given.begin() + end}};
  given.insert(given.erase(given.begin() + begin, given.begin() + end),
               {std::move(rest)});
}

Expected<Object> Interpreter::callBuiltin(const BoundBuiltin &callee,
                                          const Expr &call,
                                          std::vector<Object> given) {
  const Builtin &builtin = *callee.builtin;
  if (builtin.scope == Builtin::PointerKernels && emitter.takesValues)
    return errorAt(call.loc, "a row function takes and returns values, so it "
                             "cannot use nl." +
                                 builtin.name +
                                 "; use @normc.jit for a pointer-level kernel");
  SmallVector<StringRef> specs;
  builtin.parameters.split(specs, ' ', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  SmallVector<StringRef> names =
      map_to_vector(specs, [](StringRef spec) { return spec.trim("*?"); });
  given.insert(given.begin(), callee.receiver.begin(), callee.receiver.end());
  auto *starred =
      find_if(specs, [](StringRef spec) { return spec.starts_with("*"); });
  if (auto before = starred - specs.begin(),
      positional = std::ssize(given) - std::ssize(call.keywords);
      starred != specs.end() && positional >= before &&
      (call.keywords.empty() || (positional > before && !emitter.tensors)))
    pack(given, before, positional);
  auto matched =
      NORMC_TRY(matchArguments(call, builtin.name, names, std::move(given)));
  std::vector<Object> arguments;
  for (auto [spec, argument] : zip(specs, matched)) {
    if (!argument && !spec.ends_with("?"))
      return missingArgument(call, builtin.name, spec);
    arguments.push_back(std::move(argument).value_or(Object()));
  }
  emitter.moveTo(call.loc);
  return builtin.emit(emitter, arguments);
}

Expected<Object> Interpreter::callHelper(const FunctionRef &callee,
                                         const Expr &call,
                                         std::vector<Object> given) {
  const Function &function = *callee.function;
  if (bool isOfTensors = function.form == FunctionForm::Tensors;
      isOfTensors != (emitter.tensors != nullptr))
    return errorAt(
        call.loc,
        "'" + function.name +
            (isOfTensors ? "' is a tensor function, which only another can call"
                         : "' must be marked @normc.fuse for a tensor function "
                           "to call it"));
  if (is_contained(callStack, &function))
    return errorAt(call.loc, "'" + function.name +
                                 "' calls itself, which is not supported");
  // Each keyword is looked for among all the parameters.
  NORMC_CHECK(budget.spend(call.loc, function.signature.size() *
                                         (1 + call.keywords.size())));
  SmallVector<StringRef> names =
      map_to_vector(function.parameters, [](const Parameter &parameter) {
        return StringRef(parameter.name);
      });
  auto starred =
      find_if(function.parameters, std::mem_fn(&Parameter::isStarred));
  if (auto before = starred - function.parameters.begin(),
      positional = std::ssize(given) - std::ssize(call.keywords);
      starred != function.parameters.end() && positional > before + 1)
    pack(given, before, positional);
  auto matched =
      NORMC_TRY(matchArguments(call, function.name, names, std::move(given)));
  std::vector<Object> arguments;
  for (auto [parameter, argument] : zip(function.parameters, matched)) {
    if (argument)
      arguments.push_back(std::move(*argument));
    else if (parameter.defaultValue)
      arguments.push_back(
          NORMC_TRY(evaluateDefault(callee, *parameter.defaultValue)));
    else
      return missingArgument(call, function.name, parameter.name);
    if (!argument)
      NORMC_CHECK(budget.hold(call.loc, weigh(arguments.back())));
  }
  Expected<Object> result = run(callee, std::move(arguments));
  if (!result && isInTorchPrelude(function.loc))
    return result.takeError();
  if (!result)
    return withNote(result.takeError(),
                    describeAt(call.loc, "note", "called from here"));
  return emitter.strengthen(std::move(*result));
}

} // namespace normc::frontend

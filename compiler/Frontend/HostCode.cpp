#include "compiler/Frontend/HostCode.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace normc::frontend {

Token HostCode::at(size_t index) const {
  return tokens[index >= start && index < end ? index : tokens.size() - 1];
}

bool HostCode::isVariable(size_t index) const {
  return at(index).kind == Token::Name && !at(index - 1).is(".");
}

bool HostCode::assignsAt(size_t index) const {
  Token token = at(index);
  return token.kind == Token::Symbol && token.text.ends_with("=") &&
         !token.isAny({"==", "!=", "<=", ">=", ":="});
}

std::optional<size_t> HostCode::skipBrackets(size_t index) const {
  // So that brackets inside each other take no more than linear time.
  constexpr size_t maxTokens = 64;
  int depth = 0;
  for (size_t i = index; i < index + maxTokens; ++i) {
    depth += at(i).changeOfDepth();
    if (depth == 0)
      return i + 1;
  }
  return std::nullopt;
}

void HostCode::forgetTarget(size_t index, bool isDeleted) const {
  Token name = at(index);
  std::string dotted = name.text.str();
  size_t last = index;
  for (; at(last + 1).is("."); last += 2)
    dotted += ("." + at(last + 2).text).str();
  if (last > index)
    names.patch(dotted, name.loc);
  else if (isDeleted && !at(index + 1).is("["))
    names.remove(name.text, name.loc);
  else
    names.forget(name.text, name.loc);
}

void HostCode::forgetTargets() const {
  // For each open bracket: whether it is, or is in, a call or a subscript.
  std::vector<bool> onlyReads{false};
  bool isDeletion = at(start).is("del"), isLoop = at(start).is("for");
  bool isPattern = at(start).is("case") && at(end - 1).is(":");
  // The depth of an `as` whose targets are being read.
  size_t afterAs = 0, assigned = 0;
  std::vector<size_t> candidates;
  for (size_t i = start + (isDeletion || isLoop || isPattern);
       i < end && !names.isFull(); ++i) {
    Token token = at(i), before = at(i - 1);
    bool followsValue = before.changeOfDepth() < 0 ||
                        (before.kind == Token::Name &&
                         !before.isAny({"for", "del", "as", "case"}));
    if (token.changeOfDepth() > 0)
      onlyReads.push_back(onlyReads.back() || followsValue || token.is("{"));
    else if (token.changeOfDepth() < 0 && onlyReads.size() > 1)
      onlyReads.pop_back();

    bool isNamed = isVariable(i) && !at(i + 1).is("(");
    if (token.is("as"))
      afterAs = onlyReads.size();
    else if (token.is(",") && onlyReads.size() <= afterAs)
      afterAs = 0;
    else if (isNamed && (afterAs || isPattern))
      forgetTarget(i, /*isDeleted=*/false);
    else if (isNamed && !onlyReads.back())
      candidates.push_back(i);
    if (onlyReads.size() == 1 &&
        (assignsAt(i) || (token.is("in") && std::exchange(isLoop, false))))
      assigned = candidates.size();
  }
  bool isAnnotation = false;
  for (size_t i = 0; i < (isDeletion ? candidates.size() : assigned) &&
                     !isAnnotation && !names.isFull();
       ++i) {
    forgetTarget(candidates[i], isDeletion);
    isAnnotation = at(candidates[i] + 1).is(":");
  }
}

bool HostCode::handsOnValue(size_t index) const {
  if (!isVariable(index) || at(index + 1).isAny({"=", ":"}) ||
      at(index - 1).is("in") ||
      (at(index - 1).is("(") && at(index - 2).isAny({"len", "max", "min"})))
    return false;
  size_t next = index + 1;
  for (int items = 0; items < 2 && at(next).is("["); ++items)
    next = skipBrackets(next).value_or(index + 1);
  return next == index + 1 || at(next).isAny({".", "["}) || assignsAt(next) ||
         at(index - 1).is("del");
}

bool HostCode::sharesList() const {
  for (size_t i = start; i < end; ++i)
    if (names.isList(at(i).text) && handsOnValue(i))
      return true;
  return false;
}

/// At a name through which code may reach the file's own.
void HostCode::noteNamespaceUse(size_t index, bool isBody) const {
  Token token = at(index);
  size_t next = index + 3;
  bool isOwn = token.is("modules")
                   ? at(index + 2).is("__name__") && at(next++).is("]")
                   : isVariable(index) && at(index + 1).is("(") &&
                         (token.is("exec") || at(index + 2).is(")")) &&
                         (token.is("globals") || !isBody);
  if (!isOwn)
    return;
  Token key = at(next + 1);
  if (token.is("modules")) {
    if (at(index - 4).isAny({"getattr", "hasattr"}))
      return;
  } else if (token.is("exec")) {
    // Its text may set anything.
  } else if (at(next).is("[")) {
    std::optional<size_t> after = skipBrackets(next);
    if (after && !assignsAt(*after) && !at(index - 1).is("del"))
      return;
    if (after == next + 3 && key.kind == Token::String &&
        key.text.front() != 'f') {
      StringRef name = key.text.trim("'\"");
      return isBody ? names.expose(name, token.loc)
                    : names.forget(name, token.loc);
    }
  } else if (at(index - 1).isAny({"in", "**"}) ||
             (at(index - 1).is("=") && at(index - 2).is("globals")) ||
             (at(next).is(".") &&
              key.isAny({"get", "items", "keys", "values", "copy"}))) {
    return;
  }
  // What is kept in a variable may be written through later.
  if (isBody || (at(index - 1).is("=") && !token.is("exec")))
    names.exposeAll(token.loc);
  names.forgetAll(token.loc);
}

void HostCode::noteEffects(bool isBody) const {
  bool isGlobal = false;
  for (size_t i = start; i < end && !names.isFull(); ++i) {
    Token token = at(i);
    if (token.kind != Token::Name) {
      isGlobal &= token.is(",");
      continue;
    }
    if (isGlobal && isBody)
      names.expose(token.text, token.loc);
    isGlobal |= token.is("global");
    if (!isBody && at(i + 1).is(":="))
      names.forget(token.text, token.loc);
    if (token.isAny({"globals", "locals", "vars", "exec", "modules"}))
      noteNamespaceUse(i, isBody);
    if (token.is("setattr") && at(i + 3).is(",") &&
        at(i + 4).kind == Token::String)
      names.patch((at(i + 2).text + "." + unquote(at(i + 4).text)).str(),
                  token.loc);
    if ((isBody || names.isList(token.text)) && handsOnValue(i))
      names.lend(token.text, token.loc);
  }
}

} // namespace normc::frontend

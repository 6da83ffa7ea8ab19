#include "compiler/Frontend/DefinitionParser.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace normc::frontend {

std::string DefinitionParser::takeDottedName() {
  std::string path;
  while (peek().isAny({".", "..."}) ||
         (peek().kind == Token::Name && !peek().is("import") &&
          (path.empty() || path.back() == '.')))
    path += take().text;
  return path;
}

size_t DefinitionParser::measure(size_t start, size_t end) const {
  return end - start +
         (tokens[end].loc.offset - tokens[start].loc.offset) /
             TopLevelNames::bytesPerToken;
}

DefinitionParser::Decorator::Kind
DefinitionParser::classify(StringRef dotted) const {
  std::string resolved = names.resolve(dotted);
  StringRef path = resolved.empty() ? dotted : resolved;
  SmallVector<StringRef> parts;
  path.split(parts, '.');
  bool isBound = names.find(dotted.split('.').first);
  // Numba and JAX have a `jit` too.
  bool isOurs = is_contained(parts, "triton") || is_contained(parts, "normc");
  if ((isOurs || !isBound) && is_contained({"jit", "rowwise"}, parts.back()))
    return parts.back() == "jit" ? Decorator::Jit : Decorator::Rowwise;
  if ((isOurs || !isBound) && parts.back() == "fuse")
    return Decorator::Fuse;
  // Packages have wrappers of their own. FlagGems' `libentry` only caches.
  return any_of(std::array{"tune", "heuristic", "libentry"},
                [&](StringRef word) { return path.contains_insensitive(word); })
             ? Decorator::Wrapper
             : Decorator::Other;
}

StringSet<> DefinitionParser::listKeys(size_t start, size_t end) const {
  StringSet<> keys;
  for (size_t i = start; i + 1 < end; ++i)
    if (tokens[i].kind == Token::String && tokens[i + 1].is(":"))
      keys.insert(unquote(tokens[i].text));
  return keys;
}

/// A launch through the wrapper would not take them, so a call must give those.
void DefinitionParser::dropSuppliedDefaults(Function &function,
                                            const Decorator &wrapper) {
  StringSet<> keys = listKeys(wrapper.start, wrapper.end);
  // Its configurations are then made elsewhere, and may set any constexpr.
  bool isIndirect = true, isTuner = false;
  for (size_t i = wrapper.start; i < wrapper.end; ++i) {
    isTuner |= tokens[i].text.contains_insensitive("tune");
    if (tokens[i].is(isTuner ? "Config" : "lambda") && !keys.empty())
      isIndirect = false;
  }
  if (isIndirect && !allKeys)
    allKeys = listKeys(0, tokens.size());
  for (size_t i = wrapper.start; i + 1 < wrapper.end; ++i)
    if (tokens[i + 1].is("="))
      keys.insert(tokens[i].text);
  if (!names.keep(function.parameters.size(), tokens[wrapper.start].loc))
    return;
  for (Parameter &parameter : function.parameters)
    if (keys.contains(parameter.name) ||
        (isIndirect &&
         (parameter.isConstexpr || allKeys->contains(parameter.name))))
      parameter.defaultValue.reset();
}

Expected<Function *>
DefinitionParser::parseKernel(ArrayRef<Decorator> decorators) {
  size_t start = position;
  skipStatement();
  size_t end = std::exchange(position, start);
  names.keep(measure(start, end), peek().loc);
  NORMC_CHECK(names.checkRoom());

  Decorator::Kind form = decorators.back().kind;
  for (const Decorator &each : reverse(decorators))
    if (&each == &decorators.back()
            ? form > Decorator::Fuse
            : each.kind != Decorator::Wrapper || form != Decorator::Jit)
      return errorAt(tokens[each.start].loc,
                     "this decorator may change what the kernel does, and "
                     "normc does not run it; import the file instead");
  Function function = NORMC_TRY(parseFunction(static_cast<FunctionForm>(form)));
  for (const Decorator &wrapper : decorators.drop_back())
    dropSuppliedDefaults(function, wrapper);
  for (const Parameter &parameter : function.parameters)
    if (const std::optional<Expr> &value = parameter.defaultValue;
        isInLoop && value && value->kind != Expr::Literal)
      return errorAt(value->loc, "this default is computed in a loop, which "
                                 "normc does not run");
  return &module.functions.emplace_back(std::move(function));
}

void DefinitionParser::bindKernel(const Token &name,
                                  Expected<Function *> kernel) {
  if (kernel)
    names.bind(name.text.str(), *kernel, name.loc);
  else
    names.bindRefused(name.text.str(), llvm::toString(kernel.takeError()),
                      name.loc);
}

bool DefinitionParser::atDefinition() const {
  return peek().isAny({"@", "def", "class"}) ||
         (peek().is("async") && peek(1).is("def"));
}

void DefinitionParser::parseDefinition() {
  size_t start = position;
  std::vector<Decorator> decorators;
  while (accept("@")) {
    size_t first = position;
    Decorator::Kind kind = classify(takeDottedName());
    // Anything else is an expression that computes the decorator.
    if (!peek().is("(") && peek().kind != Token::Newline)
      kind = Decorator::Other;
    skipStatement();
    decorators.push_back({kind, first, position});
  }
  size_t header = position;
  bool isClass = peek().is("class"), isPlain = peek().is("def");
  Token name = peek(peek().is("async") ? 2 : 1);
  size_t body = findEndOfHeader();
  skipStatement();
  size_t end = position;

  names.offset = tokens[start].loc.offset;
  asHostCode(start, body).noteEffects(/*isBody=*/false);
  names.offset = peek().loc.offset;
  if (!isClass && any_of(decorators, [](const Decorator &each) {
        return each.kind <= Decorator::Fuse;
      })) {
    position = header;
    bindKernel(name, parseKernel(decorators));
    position = end;
    return;
  }
  asHostCode(body, end).noteEffects(/*isBody=*/true);
  bool isNew = !names.find(name.text);
  names.bind(name.text.str(),
             Unusable{(isClass ? "a class, at line "
                               : "a function without @normc.jit or "
                                 "@normc.rowwise, at line ") +
                      std::to_string(name.loc.file->lineOf(name.loc.offset))},
             name.loc);
  if (isPlain && decorators.empty() && (names.isCertain || isNew))
    plainFunctions[name.text.str()] = {header, names.countBindings(name.text)};
}

bool DefinitionParser::parseDecoratorCall(size_t end) {
  Token name = take();
  if (name.kind != Token::Name || !accept("="))
    return false;
  size_t start = position;
  std::string callee = takeDottedName();
  Decorator decorator{classify(callee), start, end};
  // Where the arguments of each of its calls start.
  SmallVector<size_t> calls;
  for (int depth = 0; position < end; depth += take().changeOfDepth()) {
    if (!depth && !peek().is("("))
      return false;
    if (!depth)
      calls.push_back(position + 1);
  }
  if (calls.empty() || calls.size() > 2 ||
      !tokens[calls.back() + 1].isAny({",", ")"}))
    return false;
  std::string argument = tokens[calls.back()].text.str();

  if (decorator.kind > Decorator::Fuse) {
    const auto *kernel = names.find<const Function *>(argument);
    // Here an imported function may be anything, so it goes by its name.
    StringRef wrapper = callee;
    if (!kernel || (*kernel)->form != FunctionForm::Pointers ||
        !(wrapper.ends_with("from_triton") ||
          (calls.size() == 2 &&
           (wrapper.ends_with("autotune") || wrapper.ends_with("heuristics")))))
      return false;
    if (calls.size() == 2)
      dropSuppliedDefaults(*const_cast<Function *>(*kernel), decorator);
    names.bind(name.text.str(), *kernel, name.loc);
    return true;
  }
  auto plain = plainFunctions.find(argument);
  if (plain == plainFunctions.end() ||
      plain->second.bindings != names.countBindings(argument))
    return false;
  position = plain->second.position;
  Expected<Function *> kernel = parseKernel(decorator);
  if (kernel) {
    (*kernel)->signature.replace(0, (*kernel)->name.size(), name.text);
    (*kernel)->name = name.text;
  }
  bindKernel(name, std::move(kernel));
  return true;
}

} // namespace normc::frontend

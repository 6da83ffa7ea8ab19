#include "compiler/Frontend/TopLevelNames.h"

#include "compiler/Frontend/Builtins.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace normc::frontend {
namespace {

/// A tree takes some 200 bytes for each token, so what is kept is bounded.
constexpr size_t maxKeptTokens = 2'000'000;
constexpr size_t tokensPerName = 2;

/// What `from math import *` binds, in any version of Python.
constexpr StringLiteral namesOfMath =
    "acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh "
    "degrees dist e erf erfc exp exp2 expm1 fabs factorial floor fma fmax fmin "
    "fmod frexp fsum gamma gcd hypot inf isclose isfinite isinf isnan isnormal "
    "isqrt issubnormal lcm ldexp lgamma log log10 log1p log2 modf nan "
    "nextafter perm pi pow prod radians remainder signbit sin sinh sqrt "
    "sumprod tan tanh tau trunc ulp";

std::string nameLine(SourceLoc at) {
  return "line " + std::to_string(at.file->lineOf(at.offset));
}

Unusable setByHost(SourceLoc at) {
  return {"set by host code, or may be, at " + nameLine(at) +
          ", which normc does not run"};
}

/// "language.exp" for "triton.language.exp". Nothing for another package.
std::optional<StringRef> findPathInTriton(StringRef path) {
  auto [package, inside] = path.split('.');
  return package == "triton" || package == "normc" ? std::optional(inside)
                                                   : std::nullopt;
}

/// Whether it is Triton or its language, for which files have no alternative.
bool isTritonItself(const Meaning &meaning) {
  const auto *symbol = std::get_if<Symbol>(&meaning);
  std::optional<StringRef> inside =
      symbol ? findPathInTriton(symbol->path) : std::nullopt;
  return inside == "" || inside == "language";
}

/// Triton has moved its functions between submodules, so files try several.
bool areSameSymbol(StringRef lhs, StringRef rhs) {
  std::optional<StringRef> left = findPathInTriton(lhs),
                           right = findPathInTriton(rhs);
  if (!left || !right)
    return lhs == rhs;
  StringRef name = left->rsplit('.').second;
  // These two are reductions in the language, and pointwise in libdevice.
  return left == right ||
         (left->starts_with("language.") && right->starts_with("language.") &&
          name == right->rsplit('.').second && name != "max" && name != "min");
}

bool areSame(const Meaning &lhs, const Meaning &rhs) {
  if (lhs.index() != rhs.index())
    return false;
  if (const auto *symbol = std::get_if<Symbol>(&lhs))
    return areSameSymbol(symbol->path, std::get<Symbol>(rhs).path);
  const auto *function = std::get_if<const Function *>(&lhs);
  return function && *function == std::get<const Function *>(rhs);
}

bool isNone(const Meaning &meaning) {
  const auto *value = std::get_if<Expr>(&meaning);
  return value && value->kind == Expr::Literal &&
         std::holds_alternative<None>(value->literal);
}

bool holdsList(const Expr &value) {
  return (value.kind == Expr::Tuple &&
          value.loc.file->getText()[value.loc.offset] == '[') ||
         any_of(value.operands, holdsList);
}

} // namespace

std::string TopLevelNames::resolve(StringRef dotted) const {
  StringRef root = dotted.split('.').first;
  const auto *symbol = find<Symbol>(root);
  return symbol ? (symbol->path + dotted.drop_front(root.size())).str() : "";
}

TopLevelNames::Entry &TopLevelNames::getEntry(const std::string &name) {
  return kernels.try_emplace(name, Entry{entryCount++}).first->second;
}

void TopLevelNames::set(const std::string &name, Meaning meaning,
                        SourceLoc at) {
  const auto *symbol = std::get_if<Symbol>(&meaning);
  if (!keep(tokensPerName + (symbol ? symbol->path.size() / bytesPerToken : 0),
            at))
    return;
  if (const auto *function = std::get_if<const Function *>(&meaning)) {
    getEntry(name).function = *function;
  } else if (auto old = kernels.find(name);
             old != kernels.end() && old->second.function) {
    old->second.function = nullptr;
    old->second.problem = describeAt(
        at, "error",
        "the kernel '" + name +
            "' may be replaced here, by code that normc does not run");
  }
  if (const auto *value = std::get_if<Expr>(&meaning);
      value && holdsList(*value))
    lists.insert(name);
  else
    lists.erase(name);
  module.bindings[name].push_back({offset, std::move(meaning)});
}

void TopLevelNames::bind(const std::string &name, Meaning meaning,
                         SourceLoc at) {
  const auto *symbol = std::get_if<Symbol>(&meaning);
  if (auto change = symbol ? patched.find(symbol->path) : patched.end();
      change != patched.end())
    return forget(name, change->second);
  if (isCertain)
    set(name, std::move(meaning), at);
  else
    bindPerhaps(name, std::move(meaning), at);
  if (auto change = exposed.find(name); change != exposed.end())
    forget(name, change->second);
  if (auto loan = lent.find(name); loan != lent.end() && isList(name))
    forget(name, loan->second);
}

void TopLevelNames::bindPerhaps(const std::string &name, Meaning meaning,
                                SourceLoc at) {
  const Meaning *earlier = find(name);
  if (earlier && (areSame(*earlier, meaning) ||
                  (isTritonItself(*earlier) && isNone(meaning))))
    return;
  // Then it has this meaning, or none that a kernel could use.
  if (isTritonItself(meaning)
          ? !earlier || isNone(*earlier)
          : !earlier && !hasUnknownNames && !findPythonBuiltin(name) &&
                (isNone(meaning) || !std::holds_alternative<Expr>(meaning)))
    return set(name, std::move(meaning), at);

  const auto *added = std::get_if<const Function *>(&meaning);
  const auto *known = find<const Function *>(name);
  // A kernel or None: it can be called, but another kernel may ask which it is.
  const auto *sole = isNone(meaning)               ? known
                     : earlier && isNone(*earlier) ? added
                                                   : nullptr;
  const Function *function = sole ? *sole : nullptr;
  forget(name, at);
  if (function)
    getEntry(name).function = function;
  else if (added)
    getEntry(name).problem =
        describeAt(at, "error",
                   "host code chooses between this '" + name +
                       "' and an earlier one, and normc does not run it");
}

void TopLevelNames::bindRefused(const std::string &name, std::string problem,
                                SourceLoc at) {
  set(name, Unusable{"a kernel that is refused:\n" + problem}, at);
  getEntry(name).problem = std::move(problem);
}

void TopLevelNames::importAll(StringRef path, SourceLoc at) {
  if (path == "math") {
    for (StringRef name : split(namesOfMath, ' '))
      bind(name.str(), Symbol{("math." + name).str()}, at);
    return;
  }
  forgetAll(at);
  // Libraries of arrays have their own of these, and the language has a `math`.
  if (path != "typing")
    for (StringRef name : {"abs", "max", "min"})
      forget(name, at);
  if (findPathInTriton(path))
    forget("math", at);
}

void TopLevelNames::remove(StringRef name, SourceLoc at) {
  set(name.str(), Unusable{"deleted at " + nameLine(at)}, at);
  if (isCertain)
    kernels.erase(name.str());
}

void TopLevelNames::forget(StringRef name, SourceLoc at) {
  set(name.str(), setByHost(at), at);
}

void TopLevelNames::forgetAll(SourceLoc at) {
  hasUnknownNames = true;
  if (!keep(module.bindings.size(), at))
    return;
  for (const auto &[name, history] : module.bindings) {
    const Meaning &meaning = history.back().meaning;
    const auto *symbol = std::get_if<Symbol>(&meaning);
    // Other files mean the same by `torch` or `tl`.
    if (!isTritonItself(meaning) && (!symbol || symbol->path != name))
      forget(name, at);
  }
}

void TopLevelNames::expose(StringRef name, SourceLoc at) {
  forget(name, at);
  if (!isFull())
    exposed.try_emplace(name, at);
}

void TopLevelNames::lend(StringRef name, SourceLoc at) {
  lent.try_emplace(name, at);
  if (isList(name))
    forget(name, at);
}

void TopLevelNames::patch(StringRef dotted, SourceLoc at) {
  std::string path = resolve(dotted);
  if (path.empty() || !keep(module.bindings.size(), at))
    return;
  patched.try_emplace(path, at);
  // The module may have several names.
  std::vector<std::string> changed;
  for (const auto &[name, history] : module.bindings)
    if (const auto *symbol = std::get_if<Symbol>(&history.back().meaning))
      if (StringRef rest = path;
          rest.consume_front(symbol->path) && rest.starts_with("."))
        changed.push_back(name + rest.str());
  for (const std::string &name : changed)
    forget(name, at);
}

bool TopLevelNames::keep(size_t count, SourceLoc at) {
  kept += count;
  if (kept > maxKeptTokens && !excess)
    excess = at;
  return !excess;
}

Error TopLevelNames::checkRoom() const {
  if (!excess)
    return Error::success();
  return errorAt(*excess, "the kernels, imports and top-level assignments of "
                          "a file have at most " +
                              Twine(maxKeptTokens) +
                              " tokens in all; split the file");
}

void TopLevelNames::finish() {
  if (anyExposure)
    forgetAll(*anyExposure);
  std::map<size_t, Module::Export> ordered;
  for (auto &[name, entry] : kernels)
    ordered[entry.order] = {name, entry.function, std::move(entry.problem)};
  append_range(module.exports, make_second_range(ordered));
}

} // namespace normc::frontend

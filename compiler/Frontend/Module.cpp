#include "compiler/Frontend/Module.h"

#include "compiler/Frontend/FunctionParser.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace normc::frontend {

Expr Module::quote(const Capture &capture, const std::string &label,
                   SourceLoc loc) {
  if (!capture.meaning) {
    Expr tuple{Expr::Tuple, loc};
    for (auto [index, item] : enumerate(capture.items))
      tuple.operands.push_back(
          quote(item, label + "[" + std::to_string(index) + "]", loc));
    return tuple;
  }
  if (const auto *constant = std::get_if<Constant>(&*capture.meaning))
    return Expr{.kind = Expr::Literal, .loc = loc, .literal = *constant};
  bindings[label].push_back({0, *capture.meaning});
  return Expr{.kind = Expr::Name, .loc = loc, .name = label};
}

Expected<FunctionRef> Module::define(std::string file, int firstLine,
                                     StringRef text, FunctionForm form,
                                     ArrayRef<Capture> captures,
                                     ArrayRef<std::string> unspecialised,
                                     ArrayRef<Capture> defaults) {
  auto module =
      std::make_shared<Module>(SourceFile(std::move(file), text, firstLine));
  Tokens tokens = NORMC_TRY(tokenize(module->source));
  auto findDefault = [&](const std::string &parameter,
                         SourceLoc loc) -> std::optional<Expr> {
    const auto *found = std::ranges::find(defaults, parameter, &Capture::name);
    if (found == defaults.end())
      return std::nullopt;
    return module->quote(*found, parameter + "=", loc);
  };
  Function &function = module->functions.emplace_back(
      NORMC_TRY(FunctionParser(tokens).parseExcerpt(form, findDefault)));
  for (const Capture &capture : captures)
    module->bindings[capture.name].push_back(
        {0, capture.meaning
                ? *capture.meaning
                : module->quote(capture, capture.name, function.loc)});
  for (Parameter &parameter : function.parameters)
    parameter.isSpecialised = !is_contained(unspecialised, parameter.name);
  return FunctionRef{std::move(module), &function};
}

std::vector<const Function *> Module::getKernels() const {
  std::vector<const Function *> kernels;
  for (const Export &each : exports)
    if (each.function)
      kernels.push_back(each.function);
  return kernels;
}

const Module::Binding *Module::lookup(const std::string &name,
                                      size_t offset) const {
  auto found = bindings.find(name);
  if (found == bindings.end())
    return nullptr;
  auto later =
      std::ranges::upper_bound(found->second, offset, {}, &Binding::offset);
  return later == found->second.begin() ? nullptr : &*std::prev(later);
}

std::vector<StringRef> Module::getNames() const {
  auto names = make_first_range(bindings);
  return {names.begin(), names.end()};
}

} // namespace normc::frontend

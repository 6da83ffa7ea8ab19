#include "compiler/Frontend/Module.h"

#include "compiler/Frontend/FunctionParser.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace normc::frontend {

std::optional<Expr> Module::findDefault(const std::string &name,
                                        SourceLoc loc) const {
  if (const Binding *value = lookup(name)) {
    if (const auto *constant = std::get_if<Constant>(&value->meaning))
      return Expr{.kind = Expr::Literal, .loc = loc, .literal = *constant};
    return Expr{.kind = Expr::Name, .loc = loc, .name = name};
  }
  if (!lookup(name + "[]"))
    return std::nullopt;
  Expr tuple{Expr::Tuple, loc};
  while (std::optional<Expr> item = findDefault(
             name + "[" + std::to_string(tuple.operands.size()) + "]", loc))
    tuple.operands.push_back(std::move(*item));
  return tuple;
}

Expected<FunctionRef> Module::define(std::string file, int firstLine,
                                     StringRef text, bool isRowwise,
                                     std::vector<Capture> captures,
                                     ArrayRef<std::string> unspecialised) {
  auto module =
      std::make_shared<Module>(SourceFile(std::move(file), text, firstLine));
  for (Capture &capture : captures)
    module->bindings[capture.name].push_back({0, std::move(capture.meaning)});
  Tokens tokens = NORMC_TRY(tokenize(module->source));
  auto findDefault = [&](const std::string &parameter, SourceLoc loc) {
    return module->findDefault(parameter + "=", loc);
  };
  Function &function = module->functions.emplace_back(
      NORMC_TRY(FunctionParser(tokens).parseExcerpt(isRowwise, findDefault)));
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

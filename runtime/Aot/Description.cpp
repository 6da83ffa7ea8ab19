// Text for people about what an artifact holds.

#include "runtime/Aot/CSource.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

namespace normc {

using Words = std::vector<std::string>;

static void addOnce(Words &words, const std::string &word) {
  if (!llvm::is_contained(words, word))
    words.push_back(word);
}

/// What sets it apart from the instance's other variants, its target aside.
static std::string describeVariant(const StoredVariant &variant,
                                   const StoredInstance &instance,
                                   const Declaration &declaration) {
  Words parts;
  const std::vector<Assumption> &assumed = variant.getPlan().parameters;
  if (declaration.form == FunctionForm::Tensors)
    parts.push_back(std::to_string(variant.program.steps.size()) + " step(s)");
  if (declaration.form == FunctionForm::Rows)
    parts.push_back("width " + std::to_string(variant.length));
  if (auto others =
          std::ranges::count(variant.getLayout(), Slot::Extent, &Slot::kind))
    parts.push_back(std::to_string(1 + others) + " leading axes");
  size_t slot = 0;
  for (auto [type, parameter] :
       llvm::zip(instance.types, declaration.parameters))
    if (!declaration.hasResults() && type.kind != ArgumentType::Known &&
        slot < assumed.size())
      if (std::optional<int64_t> value = assumed[slot++].value)
        parts.push_back(parameter.name + "=" + std::to_string(*value));
  if (llvm::any_of(assumed,
                   [](const Assumption &each) { return each.sameAs >= 0; }))
    parts.emplace_back("in place");
  if (!variant.fusesProducts)
    parts.emplace_back("enable_fp_fusion=False");
  if (variant.pinned != Schedule())
    parts.push_back(variant.pinned.str());
  return parts.empty() ? "any sizes" : llvm::join(parts, ", ");
}

static std::string describeResult(const DerivativeFacts &facts, size_t index) {
  return index < facts.ownResults
             ? "result " + std::to_string(index)
             : "saved " + std::to_string(index - facts.ownResults) + " (" +
                   toString(facts.results[index]) + ")";
}

/// A line for each result from `first` on. They are numbered from 0.
static std::string listShapes(const std::string &label, size_t first,
                              const StoredInstance &instance,
                              const Declaration &declaration) {
  std::string text;
  if (declaration.form != FunctionForm::Tensors)
    return text;
  Words shapes = describeShapes(instance, declaration);
  for (size_t i = first; i < shapes.size(); ++i)
    text += label + " " + std::to_string(i - first) + " has the shape " +
            shapes[i] + "\n";
  return text;
}

static std::string describeBackward(const StoredDerivative &derivative,
                                    const Declaration &declaration) {
  const DerivativeFacts &facts = derivative.facts;
  Words wanted, read;
  for (auto [i, parameter] : llvm::enumerate(declaration.parameters)) {
    if (facts.wanted[i])
      wanted.push_back(parameter.name);
    if (facts.savesParameter[i])
      read.push_back(parameter.name);
  }
  for (auto [i, isSaved] : llvm::enumerate(facts.savesResult))
    if (isSaved)
      read.push_back(describeResult(facts, i));
  return "  backward for " + llvm::join(wanted, ", ") +
         (read.empty() ? "" : "; it reads " + llvm::join(read, ", ")) + "\n" +
         (derivative.forward.empty()
              ? ""
              : listShapes("    saved", facts.ownResults,
                           derivative.forward.front(), declaration));
}

std::string describeCalls(const StoredFunction &function) {
  std::string text;
  for (const StoredInstance &instance : function.instances) {
    if (instance.variants.empty())
      continue;
    Words results;
    for (const ArgumentType &result : instance.typing.results)
      results.push_back(toString(result));
    text += function.declaration.describeCall(instance.types) +
            (results.empty() ? "" : " -> " + llvm::join(results, ", ")) + "\n";
    for (const std::string &signature : instance.signatures)
      text += "  built for " + signature + "\n";
    text += listShapes("  result", 0, instance, function.declaration);
    llvm::MapVector<std::string, Words, std::map<std::string, unsigned>>
        targets;
    for (const StoredVariant &variant : instance.variants)
      addOnce(
          targets[describeVariant(variant, instance, function.declaration)],
          variant.getPlan().target +
              (variant.program.getMain().cubin.empty() ? "" : " with cubin"));
    for (const auto &[shape, names] : targets)
      text += "  " + shape + ": " + llvm::join(names, ", ") + "\n";
    for (const StoredDerivative &derivative : function.derivatives)
      if (areSameTypes(derivative.facts.types, instance.types) &&
          (derivative.instance.empty() ||
           derivative.instance == instance.digest))
        text += describeBackward(derivative, function.declaration);
  }
  return text;
}

std::string describeArtifact(const ArtifactFile &file) {
  size_t variants = 0;
  file.forEachInstance([&](const StoredInstance &instance) {
    variants += instance.variants.size();
  });
  std::string text = "format " + std::to_string(file.version) +
                     ", built by normc " + file.producer + ": " +
                     std::to_string(file.functions.size()) + " kernel(s), " +
                     std::to_string(variants) + " variant(s)\n";
  for (const StoredFunction &function : file.functions)
    text += "\n" + describeCalls(function);
  return text;
}

} // namespace normc

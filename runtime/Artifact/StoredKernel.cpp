// A kernel of an artifact. It can run only what the artifact has code for.

#include "runtime/Artifact/ArtifactFile.h"
#include "runtime/Artifact/Matching.h"
#include "support/Error.h"

#include <algorithm>

namespace normc {
namespace {

/// All that a tensor function's guards can be about, its results included.
std::string describeOperands(const BoundArguments &call) {
  std::string text;
  for (const Operand &operand : call.getOperands())
    if (const View *view = operand.tensor)
      text += (text.empty() ? "" : ", ") + view->describe() + " and strides " +
              toString(view->strides);
  call.forEachInput([&](const std::string &name, const ArgumentType &type,
                        const Operand &operand) {
    if (type.kind == ArgumentType::Integer)
      text += ", " + name + "=" +
              std::to_string(static_cast<int64_t>(operand.bits));
  });
  return text;
}

class CompiledInstance : public Instance {
public:
  explicit CompiledInstance(const StoredInstance &stored)
      : Instance(stored.typing), digest(stored.digest) {
    for (const StoredVariant &variant : stored.variants)
      variants.push_back(&variant);
  }

  bool specialises(int64_t) override { return true; }

  const LoadedProgram &findProgram(BoundCall &call) override {
    const Place &place = call.getPlace();
    const StoredVariant *best = normc::findProgram(variants, call);
    Key key;
    key.add(best);
    key.add(&place);
    if (best)
      if (const LoadedProgram &program =
              loaded.get(key.str(),
                         [&] {
                           return std::make_unique<LoadedProgram>(
                               loadStored(*best, place));
                         });
          call.meets(program.formulas, &program))
        return program;
    bool hasTarget =
        std::ranges::any_of(variants, [&](const StoredVariant *each) {
          return rankVariant(*each, place) > 0;
        });
    refuseArgument(
        "the artifact has no code for " + call.getDeclaration().name +
        (hasTarget
             ? " with " + describeOperands(call) +
                   "; build it for these integers, and for tensors with these "
                   "extents, strides "
                   "and alignment, or with ? for an extent, and with "
                   "out= only if the call overwrites that input"
             : " that runs on " + place.name + explainHost(variants, place)));
  }

  const std::string &digest;

private:
  LoadedProgram load(const BoundCall &call) override {
    VariantRequest request = call.getRequest();
    if (const StoredVariant *variant = findVariant(variants, request))
      return loadStored(*variant, *request.place);
    refuseArgument(call.getDeclaration().name + " " +
                   explainMismatch(variants, call));
  }

  std::vector<const StoredVariant *> variants;
  Memo<LoadedProgram> loaded;
};

/// Code for an integer of no particular width serves both.
bool servesType(const ArgumentType &stored, ArgumentType given) {
  if (stored.kind == ArgumentType::Integer && stored.dtype == DType::Bool)
    given.dtype = DType::Bool;
  return areSameTypes({&stored, 1}, {&given, 1});
}

/// The function itself, or a derivative's forward or backward.
class StoredKernel : public Kernel {
public:
  StoredKernel(std::shared_ptr<const StoredFunction> function,
               Declaration declaration, const StoredInstances &instances)
      : Kernel(std::move(declaration)), function(std::move(function)),
        instances(instances) {}

  const Constant &getDefault(size_t parameter) override {
    return function->defaults[parameter];
  }

  Instance &findInstance(BoundArguments &call) override {
    bool hasTypes = false;
    for (const StoredInstance &instance : instances) {
      if (!std::ranges::equal(instance.types, call.getTypes(), servesType))
        continue;
      hasTypes = true;
      Key key;
      key.add(&instance);
      if (call.meets(instance.typing))
        return opened.get(key.str(), [&] {
          return std::make_unique<CompiledInstance>(instance);
        });
    }
    refuseArgument(
        "the artifact has no code for " + declaration.name +
        (hasTypes
             ? " with " + describeOperands(call) +
                   "; add a signature with these shapes, strides and integers"
             : contrast(call.getTypes())));
  }

private:
  std::unique_ptr<Instance> makeInstance(Types types) override {
    for (const StoredInstance &instance : instances)
      if (std::ranges::equal(instance.types, types, servesType))
        return std::make_unique<CompiledInstance>(instance);
    refuseArgument("the artifact has no code for " + declaration.name +
                   contrast(types));
  }

  /// Names only the arguments in which the closest instance differs.
  std::string contrast(Types types) const {
    std::string text;
    size_t fewest = SIZE_MAX;
    for (const StoredInstance &instance : instances) {
      if (instance.variants.empty() || instance.types.size() != types.size())
        continue;
      std::string given, compiled;
      size_t count = 0;
      for (size_t i = 0; i < types.size(); ++i) {
        if (servesType(instance.types[i], types[i]))
          continue;
        const char *comma = count++ ? ", " : "";
        given += comma + declaration.describeArgument(types, i);
        compiled += comma + declaration.describeArgument(instance.types, i);
      }
      if (count < fewest) {
        fewest = count;
        text = " with " + given + "; the closest has " + compiled;
      }
    }
    return text;
  }

  std::unique_ptr<Derivative> makeDerivative(const BoundArguments &call,
                                             Flags wanted, Flags) override {
    Types types = call.getTypes();
    bool isOfTensors = declaration.form == FunctionForm::Tensors;
    for (const auto &[facts, forward, backward, digest] : function->derivatives)
      if (areSameTypes(facts.types, types) &&
          (!isOfTensors ||
           digest == static_cast<const CompiledInstance &>(call.getInstance())
                         .digest) &&
          std::ranges::equal(facts.wanted, wanted))
        return std::make_unique<Derivative>(
            facts,
            std::make_unique<StoredKernel>(function, declaration, forward),
            std::make_unique<StoredKernel>(
                function, facts.nameBackward(declaration), backward));
    if (!isOfTensors)
      getInstance(types);
    std::string names;
    for (size_t i = 0; i < wanted.size(); ++i)
      if (wanted[i])
        names += (names.empty() ? "\"" : ", \"") +
                 declaration.parameters[i].name + "\"";
    refuseArgument(
        "the artifact has no backward of " + declaration.describeCall(types) +
        " for these gradients; build it with \"backward\": [" + names + "]");
  }

  std::shared_ptr<const StoredFunction> function;
  const StoredInstances &instances;
  /// Of a tensor function.
  Memo<CompiledInstance> opened;
};

} // namespace

std::unique_ptr<Kernel>
makeStoredKernel(std::shared_ptr<const StoredFunction> function) {
  const StoredFunction &stored = *function;
  return std::make_unique<StoredKernel>(std::move(function), stored.declaration,
                                        stored.instances);
}

} // namespace normc

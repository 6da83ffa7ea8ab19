#include "runtime/Aot/ArtifactBuilder.h"

#include "compiler/Targets/Linker.h"
#include "runtime/Artifact/Matching.h"
#include "runtime/Devices/Warnings.h"
#include "runtime/Jit/BackwardExample.h"
#include "runtime/Jit/Digest.h"
#include "runtime/Jit/Ptxas.h"
#include "runtime/Jit/Targets.h"
#include "runtime/Jit/Unwrap.h"
#include "runtime/Jit/Variants.h"
#include "support/Processor.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ThreadPool.h"

namespace normc {
namespace {

constexpr auto inspect = Purpose::Inspect;

/// The CPU's code must run on other processors than this one.
std::vector<std::string> expandTarget(const char *target) {
  const Place &place = Place::named(target);
  if (place.name == "cpu") {
    std::vector<std::string> names;
    for (const PortableTarget &portable : portableTargets)
      if (portable.isOfHostFamily())
        names.emplace_back(portable.name);
    return names;
  }
  if (place.isSimulated())
    refuseArgument("an artifact cannot hold code for the simulator; name an "
                   "architecture, such as " +
                   place.name.substr(4));
  return {targetFor(place).name};
}

const std::string &digestFor(Kernel &kernel, Types types) {
  return static_cast<const JitInstance &>(kernel.getInstance(types)).digest;
}

/// Leaves out the width of each integer whose other width gives the same code.
std::vector<ArgumentType> generalise(Kernel &kernel, Types types) {
  std::vector<ArgumentType> general(types.begin(), types.end());
  for (auto [i, type] : llvm::enumerate(general)) {
    if (type.kind != ArgumentType::Integer || type.dtype == DType::Bool)
      continue;
    std::vector<ArgumentType> other(types.begin(), types.end());
    other[i].dtype = type.dtype == DType::Int32 ? DType::Int64 : DType::Int32;
    try {
      if (digestFor(kernel, other) == digestFor(kernel, types))
        type.dtype = DType::Bool;
    } catch (const Failure &failure) {
      if (failure.kind != ErrorKind::Source)
        throw;
    }
  }
  return general;
}

StoredInstance &findInstance(StoredInstances &instances, Kernel &kernel,
                             Types types) {
  std::vector<ArgumentType> general = generalise(kernel, types);
  for (StoredInstance &known : instances)
    if (areSameTypes(known.types, general))
      return known;
  return instances.emplace_back(std::move(general),
                                kernel.getInstance(types).typing,
                                digestFor(kernel, types));
}

/// A tensor function has an instance for each set of guards.
StoredInstance &findGuardedInstance(StoredInstances &instances,
                                    const BoundCall &call) {
  std::string digest = JitInstance::of(call).digestWithGuards();
  Types types = call.getTypes();
  for (StoredInstance &known : instances)
    if (known.digest == digest && areSameTypes(known.types, types))
      return known;
  return instances.emplace_back(std::vector(types.begin(), types.end()),
                                call.getInstance().typing, digest);
}

void noteSignature(StoredInstance &instance, const BoundArguments &call) {
  std::vector<std::string> parts;
  call.forEachInput([&](const std::string &name, const ArgumentType &type,
                        const Operand &operand) {
    const auto &[view, bits] = operand;
    if (type.kind == ArgumentType::Integer)
      parts.push_back(name + "=" + std::to_string(static_cast<int64_t>(bits)));
    if (!view)
      return;
    std::vector<std::string> extents;
    for (auto [dim, extent] : llvm::enumerate(view->shape))
      extents.push_back(view->isOpen(dim) ? "?" : std::to_string(extent));
    parts.push_back(name + "=[" + llvm::join(extents, ", ") + "]");
  });
  // A signature comes once for each target and alignment.
  if (std::string text = llvm::join(parts, ", ");
      instance.signatures.empty() || instance.signatures.back() != text)
    instance.signatures.push_back(text);
}

} // namespace

StoredFunction &ArtifactBuilder::findFunction(Kernel &kernel,
                                              const std::string &name) {
  const auto *jitted = dynamic_cast<JitKernel *>(&kernel);
  if (!jitted)
    refuseArgument(kernel.declaration.name +
                   " comes from an artifact, so it has no source to compile");
  frontend::SourceLoc loc = jitted->source.function->loc;
  std::string source =
      digestOf(loc.file->getText()) + std::to_string(loc.offset);
  if (origins.try_emplace(name, source).first->second.source != source)
    refuseArgument("two different kernels are named '" + name +
                   "'; give one another name");
  Declaration declaration = kernel.declaration;
  declaration.text.replace(0, declaration.name.size(), name);
  declaration.name = name;
  for (StoredFunction &known : file.functions)
    if (known.declaration.name == name)
      return known;
  std::vector<Constant> defaults;
  for (auto [i, parameter] : llvm::enumerate(declaration.parameters))
    defaults.push_back(parameter.hasDefault ? kernel.getDefault(i)
                                            : Constant());
  return file.functions.emplace_back(declaration, defaults);
}

/// A call that leaves such a number out gets the default, not the signature's.
void ArtifactBuilder::warnOfLostValues(const StoredFunction &function,
                                       const normc_call &call) {
  const Declaration &declaration = function.declaration;
  for (auto [parameter, fallback, argument] :
       llvm::zip(declaration.parameters, function.defaults,
                 llvm::ArrayRef(call.args, call.arg_count))) {
    bool isNumber =
        argument.kind == NORMC_VALUE_INT || argument.kind == NORMC_VALUE_FLOAT;
    if (!isNumber || parameter.isConstexpr || !parameter.hasDefault)
      continue;
    std::string given = toString(toConstant(argument, parameter.name));
    if (given == toString(fallback) ||
        !origins.at(declaration.name).warned.insert(parameter.name).second)
      continue;
    // Its code may serve no other value, as where it is part of a shape.
    if (declaration.form == FunctionForm::Tensors &&
        argument.kind == NORMC_VALUE_INT)
      warn("pass " + parameter.name + "=" + given + " in each call of " +
           declaration.name + ", as its default stays " + toString(fallback));
    else
      warn(parameter.name + "=" + given + " only makes '" + parameter.name +
           "' of " + declaration.name +
           (argument.kind == NORMC_VALUE_INT ? " an integer" : " a float") +
           "; pass its value in each call, as its default stays " +
           toString(fallback));
  }
}

void ArtifactBuilder::add(Kernel &kernel, const std::string &name,
                          const normc_call &call, bool backward,
                          const uint8_t *wanted) {
  StoredFunction &function = findFunction(kernel, name);
  warnOfLostValues(function, call);
  for (const std::string &target : expandTarget(call.target))
    (kernel.declaration.form == FunctionForm::Tensors
         ? forEachAlignment
         : forEachShape)(call, [&](normc_call shaped) {
      shaped.target = target.c_str();
      addCall(function, function.instances, kernel, shaped);
      if (backward)
        addBackward(function, kernel, shaped, wanted);
    });
}

void ArtifactBuilder::addCall(StoredFunction &function,
                              StoredInstances &instances, Kernel &kernel,
                              const normc_call &call) {
  BoundCall bound(kernel, call, inspect);
  if (kernel.declaration.form == FunctionForm::Tensors) {
    StoredInstance &instance = findGuardedInstance(instances, bound);
    if (&instances == &function.instances)
      noteSignature(instance, bound);
    return addProgram(instance, bound);
  }
  // A launch needs this instance to pick a length that was left to it.
  std::vector<ArgumentType> trial = bound.getTrialTypes();
  if (!trial.empty())
    findInstance(instances, kernel, trial);
  auto picked = llvm::find_if(trial, std::mem_fn(&ArgumentType::isTrial));
  origins.at(function.declaration.name)
      .picks.insert(picked == trial.end() ? -1 : picked - trial.begin());
  addVariant(instances, bound);
  if (bound.forgoPeeling())
    addVariant(instances, bound);
}

void ArtifactBuilder::addBackward(StoredFunction &function, Kernel &kernel,
                                  const normc_call &call,
                                  const uint8_t *wanted) {
  BoundArguments bound(kernel, call, inspect);
  const Derivative &derivative = Derivative::find(bound, wanted);
  bool isOfTensors = kernel.declaration.form == FunctionForm::Tensors;
  std::string digest =
      isOfTensors ? JitInstance::of(bound).digestWithGuards() : "";
  auto stored =
      llvm::find_if(function.derivatives, [&](const StoredDerivative &known) {
        return areSameTypes(known.facts.types, derivative.types) &&
               known.facts.wanted == derivative.wanted &&
               known.instance == digest;
      });
  if (stored == function.derivatives.end())
    stored = function.derivatives.insert(stored, {derivative, {}, {}, digest});
  else if (stored->facts.savesParameter != derivative.savesParameter ||
           stored->facts.savesResult != derivative.savesResult)
    refuseArgument("two signatures of '" + function.declaration.name +
                   "' need different backward passes; give one another name");

  // A forward works in place too, unless the backward reads what it would
  // overwrite.
  std::vector<const DLTensor *> results(call.results,
                                        call.results + call.result_count);
  results.resize(derivative.results.size());
  for (auto [i, argument] :
       llvm::enumerate(llvm::ArrayRef(call.args, call.arg_count)))
    if (derivative.savesParameter[i] && holdsTensor(argument))
      std::ranges::replace(results, argument.as.tensor, nullptr);
  normc_call forward = call;
  forward.results = results.data();
  forward.result_count = results.size();
  addCall(function, stored->forward, *derivative.forward, forward);
  for (bool allComeIn : {true, false})
    for (bool repeatsGradients : {false, true})
      for (bool isOther : {false, true})
        addCall(function, stored->backward, *derivative.backward,
                BackwardExample(derivative, forward,
                                {allComeIn, repeatsGradients, isOther, isOther})
                    .getCall());
}

void ArtifactBuilder::addVariant(StoredInstances &instances,
                                 const BoundCall &call) {
  const JitInstance &source = JitInstance::of(call);
  StoredInstance &instance =
      findInstance(instances, call.getKernel(), call.getTypes());
  VariantRequest request = call.getRequest();
  const std::string &target = request.place->name;
  Schedule pinned = Schedule::parse(request.schedule);
  for (const StoredVariant &known : instance.variants)
    if (known.getPlan().target == target && known.pinned == pinned &&
        serves(known, request) &&
        std::ranges::equal(known.getPlan().parameters, request.assumptions))
      return;

  Program<KernelRequest> steps = listSteps(call, source.getRequest(call));
  // Until it is compiled, it has only what tells it from other variants.
  StoredVariant &variant = instance.variants.emplace_back(
      request.length, pinned, request.fusesProducts,
      steps.map([&](const KernelRequest &step) {
        return StoredCode{{{.target = target, .parameters = step.assumptions}}};
      }));
  jobs.push_back(
      {std::move(steps),
       call.getDeclaration().name +
           (request.length ? ", width " + std::to_string(request.length) : "") +
           ", " + target,
       &variant, &instance});
}

void ArtifactBuilder::addProgram(StoredInstance &instance, BoundCall &call) {
  Program<KernelRequest> steps =
      planCall(call, JitInstance::findSchedule(call)).program;
  const std::string &target = call.getPlace().name;
  Schedule pinned = Schedule::parse(call.getRequest().schedule);
  if (steps.steps.empty() ||
      llvm::any_of(instance.variants, [&](const StoredVariant &known) {
        return known.getPlan().target == target && known.pinned == pinned &&
               known.program.formulas == steps.formulas;
      }))
    return;
  StoredVariant &variant = instance.variants.emplace_back(
      0, pinned, true, steps.map([&](const KernelRequest &) {
        return StoredCode{{{.target = target}}};
      }));
  jobs.push_back({std::move(steps), call.getDeclaration().name + ", " + target,
                  &variant, &instance});
}

void ArtifactBuilder::requireUniformPicks() const {
  for (const StoredFunction &function : file.functions) {
    const Declaration &declaration = function.declaration;
    if (const auto &picks = origins.at(declaration.name).picks;
        picks.size() > 1)
      refuseArgument("one C function cannot both take '" +
                     declaration.parameters[*picks.rbegin()].name + "' of " +
                     declaration.name +
                     " and leave it to the runtime; give it in every signature "
                     "or in none");
  }
}

void ArtifactBuilder::run(Job &job, bool withCubin) {
  StoredVariant &variant = *job.variant;
  variant.program = compileSteps(job, withCubin);
  bool hasCluster = false;
  for (auto [step, compiled] :
       llvm::zip(job.steps.steps, variant.program.steps)) {
    if (compiled.code.artifact.plan.schedule.blocksPerRow <= 1)
      continue;
    Schedule schedule = variant.pinned;
    hasCluster |= !std::exchange(schedule.blocksPerRow, 1);
    step.code.schedule = schedule.str();
  }
  if (!hasCluster)
    return;
  try {
    job.unclustered = {variant.length, variant.pinned, variant.fusesProducts,
                       compileSteps(job, withCubin)};
  } catch (const Failure &failure) {
    // A kernel that only a cluster can hold is still of use.
    if (failure.kind != ErrorKind::Argument)
      throw;
  }
}

Program<StoredCode> ArtifactBuilder::compileSteps(const Job &job,
                                                  bool withCubin) {
  return job.steps.map([&](const KernelRequest &step) {
    VariantRequest request = step.get();
    request.numWarpsHint = 0;
    return compiled.get(nameVariant(step.typed, request), [&] {
      auto code = std::make_unique<StoredCode>(
          compileVariant(step.typed, request, Stage::Code).artifact);
      Artifact &artifact = code->artifact;
      if (request.place->isCpu)
        artifact.code =
            unwrap(linkSharedObject(artifact.code, /*mayImport=*/true));
      else if (withCubin && targetFor(*request.place).codeForm == "ptx")
        code->cubin = runPtxas(artifact.code, artifact.getArchitecture()).cubin;
      return code;
    });
  });
}

void ArtifactBuilder::compile(unsigned threads, bool withCubins,
                              Progress progress) {
  std::mutex mutex;
  size_t done = 0;
  // Only the jobs after a failure are skipped, so the first is always found.
  std::atomic<size_t> failed = jobs.size();
  auto work = [&](size_t i) {
    if (i > failed)
      return;
    try {
      run(jobs[i], withCubins);
    } catch (const Failure &cause) {
      failed = i;
      throw Failure(cause.kind,
                    cause.what() + ("\nnote: in " + jobs[i].description));
    }
    if (std::scoped_lock lock(mutex); progress)
      progress(++done, jobs.size(), jobs[i].description.c_str());
  };
  llvm::DefaultThreadPool pool(llvm::hardware_concurrency(threads));
  std::vector<std::shared_future<void>> outcomes(jobs.size());
  for (size_t i = 0; i < jobs.size(); ++i)
    outcomes[i] = pool.async(work, i);
  pool.wait();
  for (auto [job, outcome] : llvm::zip(jobs, outcomes)) {
    outcome.get();
    if (job.unclustered)
      job.instance->variants.push_back(std::move(*job.unclustered));
  }
  jobs.clear();
}

} // namespace normc

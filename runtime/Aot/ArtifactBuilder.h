// Gathers calls whose tensors only describe, and compiles them into an
// artifact.

#ifndef NORMC_RUNTIME_AOT_ARTIFACTBUILDER_H
#define NORMC_RUNTIME_AOT_ARTIFACTBUILDER_H

#include "runtime/Artifact/ArtifactFile.h"
#include "runtime/Jit/JitKernel.h"
#include "runtime/Jit/Variants.h"

#include <functional>
#include <set>

namespace normc {

/// All functions throw Failure.
class ArtifactBuilder {
public:
  explicit ArtifactBuilder(std::string producer) : file{std::move(producer)} {}

  /// Adds all that calls like this one need, for any number of rows. `wanted`
  /// is as for normc_differentiate.
  void add(Kernel &kernel, const std::string &name, const normc_call &call,
           bool backward, const uint8_t *wanted);

  /// (variants done, of all, what the last one was). One thread calls it at a
  /// time.
  using Progress = void (*)(size_t, size_t, const char *);
  /// The result does not depend on `threads`, which is zero for one a core.
  void compile(unsigned threads, bool withCubins, Progress progress);

  /// A C function leaves a constexpr to the runtime in every call or in none.
  void requireUniformPicks() const;
  const ArtifactFile &getFile() const { return file; }

private:
  struct Job {
    Program<KernelRequest> steps;
    std::string description;
    StoredVariant *variant;
    StoredInstance *instance;
    /// For where the variant's cluster does not fit.
    std::optional<StoredVariant> unclustered;
  };

  /// What the file does not keep of a function.
  struct Origin {
    /// Tells kernels apart, wherever their files lie.
    std::string source;
    /// The parameter that each call has left to the runtime, or -1.
    std::set<ptrdiff_t> picks;
    std::set<std::string> warned;
  };

  StoredFunction &findFunction(Kernel &kernel, const std::string &name);
  void warnOfLostValues(const StoredFunction &function, const normc_call &call);
  void addCall(StoredFunction &function, StoredInstances &instances,
               Kernel &kernel, const normc_call &call);
  void addBackward(StoredFunction &function, Kernel &kernel,
                   const normc_call &call, const uint8_t *wanted);
  void addVariant(StoredInstances &instances, const BoundCall &call);
  void addProgram(StoredInstance &instance, BoundCall &call);
  void run(Job &job, bool withCubin);
  Program<StoredCode> compileSteps(const Job &job, bool withCubin);

  ArtifactFile file;
  std::map<std::string, Origin> origins;
  std::vector<Job> jobs;
  /// Many variants have a step in common.
  Memo<StoredCode> compiled;
};

/// Calls `use` with a copy of the call for each way in which its open extents
/// can arrange the axes. Throws Failure.
void forEachShape(const normc_call &call,
                  const std::function<void(const normc_call &)> &use);
/// For a tensor function: with its open extents as multiples of any vector, and
/// then as odd numbers.
void forEachAlignment(const normc_call &call,
                      const std::function<void(const normc_call &)> &use);

} // namespace normc

#endif // NORMC_RUNTIME_AOT_ARTIFACTBUILDER_H

// Kernels compiled ahead of time, with all that a launch needs to know of them.
// docs/ahead-of-time.md describes the file. It is a stored format: what any
// release has written must stay readable.

#ifndef NORMC_RUNTIME_ARTIFACT_ARTIFACTFILE_H
#define NORMC_RUNTIME_ARTIFACT_ARTIFACTFILE_H

#include "runtime/Launch/Derivative.h"

#include <deque>

namespace normc {

struct StoredCode {
  /// PTX, an HSACO, or a shared object for a CPU.
  Artifact artifact;
  /// The PTX, assembled. It may be empty.
  std::string cubin;
};

/// The first fields are those of the VariantRequest that it was compiled for.
struct StoredVariant {
  const Plan &getPlan() const { return program.getMain().artifact.plan; }
  const std::vector<Slot> &getLayout() const {
    return program.steps.front().parameters;
  }

  int64_t length = 0;
  Schedule pinned;
  bool fusesProducts = true;
  Program<StoredCode> program;
};

struct StoredInstance {
  std::vector<ArgumentType> types;
  Typing typing;
  /// Of its IR.
  std::string digest;
  std::deque<StoredVariant> variants;
  /// Of a tensor function, for people: the shapes and integers of each call
  /// that it was built for, as in "x=[?, 8], groups=2".
  std::vector<std::string> signatures;

  /// The JIT knows every extent, so it never makes such an instance.
  bool hasOpenExtents() const {
    return !signatures.empty() &&
           signatures.front().find('?') != std::string::npos;
  }
};

using StoredInstances = std::deque<StoredInstance>;

struct StoredDerivative {
  DerivativeFacts facts;
  StoredInstances forward, backward;
  /// Of a tensor function: the digest of the instance that it is derived from.
  std::string instance;
};

struct StoredFunction {
  Declaration declaration;
  /// One for each parameter, and None for one that has none.
  std::vector<Constant> defaults;
  StoredInstances instances;
  std::deque<StoredDerivative> derivatives;
};

struct ArtifactFile {
  static constexpr uint32_t formatVersion = 2;

  /// Whether the bytes begin as an artifact does.
  static bool isOne(std::string_view bytes);
  /// Throws Failure, naming `name`, if it is damaged or of a later format.
  static ArtifactFile parse(std::string_view bytes, const std::string &name);
  std::string serialise() const;

  void forEachInstance(
      const std::function<void(const StoredInstance &)> &visit) const;

  /// The version of normc that built it.
  std::string producer;
  std::deque<StoredFunction> functions;
  /// The format that it was read from.
  uint32_t version = formatVersion;
};

/// Throws Failure.
LoadedProgram loadStored(const StoredVariant &variant, const Place &place);

/// A kernel of an artifact. It can run only what the artifact has code for.
std::unique_ptr<Kernel>
makeStoredKernel(std::shared_ptr<const StoredFunction> function);

} // namespace normc

#endif // NORMC_RUNTIME_ARTIFACT_ARTIFACTFILE_H

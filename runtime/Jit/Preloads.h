// Artifacts whose code the JIT takes in place of compiling. A kernel's code is
// found by the digest of its IR.

#ifndef NORMC_RUNTIME_JIT_PRELOADS_H
#define NORMC_RUNTIME_JIT_PRELOADS_H

#include "runtime/Artifact/ArtifactFile.h"

namespace normc {

/// The artifact is kept for good.
void preload(std::shared_ptr<const ArtifactFile> file);

/// Null if no preloaded variant serves.
const StoredVariant *findPreloaded(const std::string &digest,
                                   const VariantRequest &request);
const StoredVariant *findPreloadedProgram(const std::string &digest,
                                          BoundCall &call);
bool isPreloadedFor(const std::string &digest, int64_t width);

} // namespace normc

#endif // NORMC_RUNTIME_JIT_PRELOADS_H

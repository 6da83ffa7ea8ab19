// Loads a stored variant's code onto a device.

#ifndef NORMC_RUNTIME_ARTIFACT_LOADING_H
#define NORMC_RUNTIME_ARTIFACT_LOADING_H

#include "runtime/Artifact/ArtifactFile.h"

namespace normc {

/// Throws Failure.
LoadedProgram loadStored(const StoredVariant &variant, const Place &place);

} // namespace normc

#endif // NORMC_RUNTIME_ARTIFACT_LOADING_H

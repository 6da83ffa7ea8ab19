// Picks the stored variant that serves a call.

#ifndef NORMC_RUNTIME_ARTIFACT_MATCHING_H
#define NORMC_RUNTIME_ARTIFACT_MATCHING_H

#include "runtime/Artifact/ArtifactFile.h"

namespace normc {

using Candidates = std::span<const StoredVariant *const>;

/// Whether all that the variant assumes is true of the request, its place
/// aside.
bool serves(const StoredVariant &variant, const VariantRequest &request);
/// Of those that serve, the one for the newest target that assumes most and has
/// the largest cluster that may fit, or null.
const StoredVariant *findVariant(Candidates variants,
                                 const VariantRequest &request);
/// Of a tensor function's programs whose guards the call meets, the first for
/// the closest target, or null. The first has the most assumptions.
const StoredVariant *findProgram(Candidates programs, BoundCall &call);
/// Why there is no variant, as in "needs the last stride of 'x' to be 1".
std::string explainMismatch(Candidates variants, const BoundCall &call);
/// What to add to "has no code for the place", if that is the simulator or
/// another family of processor than the variants'. Otherwise it is empty.
std::string explainHost(Candidates variants, const Place &place);

/// 90 for "sm_90", and zero for another vendor's.
long capabilityOf(const std::string &architecture);

/// Zero if its code cannot run there, and more for a closer target.
long rankVariant(const StoredVariant &variant, const Place &place);

} // namespace normc

#endif // NORMC_RUNTIME_ARTIFACT_MATCHING_H

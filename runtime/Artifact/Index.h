// An artifact's index, which is JSON, and the code that it points into.

#ifndef NORMC_RUNTIME_ARTIFACT_INDEX_H
#define NORMC_RUNTIME_ARTIFACT_INDEX_H

#include "runtime/Artifact/ArtifactFile.h"
#include <nlohmann/json_fwd.hpp>

namespace normc {

/// The index and the code.
std::pair<std::string, std::string> writeIndex(const ArtifactFile &file);
/// Throws Failure, naming `name`, unless the index is well formed.
ArtifactFile readIndex(std::string_view index, std::string_view code,
                       uint32_t version, const std::string &name);

/// Throws if the index is malformed.
void migrateFormat1(nlohmann::ordered_json &index, std::string &code);

} // namespace normc

#endif // NORMC_RUNTIME_ARTIFACT_INDEX_H

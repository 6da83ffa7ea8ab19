// Brings the artifacts of earlier releases up to the current format.

#ifndef NORMC_RUNTIME_ARTIFACT_MIGRATION_H
#define NORMC_RUNTIME_ARTIFACT_MIGRATION_H

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace normc {

/// Throws if the index is malformed.
void migrateFormat1(nlohmann::ordered_json &index, std::string &code);

} // namespace normc

#endif // NORMC_RUNTIME_ARTIFACT_MIGRATION_H

// What is written from an artifact: C99 that embeds it, and text for people.

#ifndef NORMC_RUNTIME_AOT_CSOURCE_H
#define NORMC_RUNTIME_AOT_CSOURCE_H

#include "runtime/Artifact/ArtifactFile.h"

namespace normc {

struct CSource {
  std::string header, source;
};

/// `stem` is the files' name without its extension, and starts each function's.
/// Throws Failure if a kernel's signatures do not fit one C function.
CSource writeCSource(const ArtifactFile &file, const std::string &stem);

/// One for each result of a tensor function, as in "[x.shape[0], groups]". An
/// extent that is too long to spell is "...".
std::vector<std::string> describeShapes(const StoredInstance &instance,
                                        const Declaration &declaration);
/// A line for each call that the function was compiled for, with its targets
/// and its backward.
std::string describeCalls(const StoredFunction &function);
std::string describeArtifact(const ArtifactFile &file);

} // namespace normc

#endif // NORMC_RUNTIME_AOT_CSOURCE_H

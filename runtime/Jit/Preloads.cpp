#include "runtime/Jit/Preloads.h"

#include "runtime/Artifact/Matching.h"
#include "runtime/Jit/Digest.h"

#include <shared_mutex>

namespace normc {
namespace {

struct Preloads {
  /// The mutex must be held for as long as they are used.
  Candidates find(const std::string &digest) const {
    auto found = variants.find(digest);
    return found == variants.end() ? Candidates() : found->second;
  }

  std::shared_mutex mutex;
  /// By their digests, so that one which is preloaded again costs nothing.
  std::unordered_map<std::string, std::shared_ptr<const ArtifactFile>> files;
  std::unordered_map<std::string, std::vector<const StoredVariant *>> variants;
};

} // namespace

void preload(std::shared_ptr<const ArtifactFile> file) {
  auto &preloads = immortal<Preloads>();
  std::string digest = digestOf(file->serialise());
  std::scoped_lock lock(preloads.mutex);
  std::shared_ptr<const ArtifactFile> &kept = preloads.files[digest];
  if (kept)
    return;
  kept = std::move(file);
  kept->forEachInstance([&](const StoredInstance &instance) {
    for (const StoredVariant &variant : instance.variants)
      preloads.variants[instance.digest].push_back(&variant);
  });
}

/// Another schedule would sum in another order than the call asks for.
static std::vector<const StoredVariant *>
listPinnedAlike(const std::string &digest, const VariantRequest &request) {
  Schedule pinned = Schedule::parse(request.schedule);
  auto &preloads = immortal<Preloads>();
  std::shared_lock lock(preloads.mutex);
  std::vector<const StoredVariant *> alike;
  for (const StoredVariant *variant : preloads.find(digest))
    if (variant->pinned == pinned)
      alike.push_back(variant);
  return alike;
}

const StoredVariant *findPreloaded(const std::string &digest,
                                   const VariantRequest &request) {
  return findVariant(listPinnedAlike(digest, request), request);
}

const StoredVariant *findPreloadedProgram(const std::string &digest,
                                          BoundCall &call) {
  return findProgram(listPinnedAlike(digest, call.getRequest()), call);
}

bool isPreloadedFor(const std::string &digest, int64_t width) {
  auto &preloads = immortal<Preloads>();
  std::shared_lock lock(preloads.mutex);
  for (const StoredVariant *variant : preloads.find(digest))
    for (const Assumption &parameter : variant->getPlan().parameters)
      if (parameter.value == width && width > 1)
        return true;
  return false;
}

} // namespace normc

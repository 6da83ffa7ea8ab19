#include "runtime/Jit/Preloads.h"

#include "runtime/Artifact/Matching.h"
#include "runtime/Jit/Digest.h"

#include <algorithm>
#include <shared_mutex>

namespace normc {
namespace {

struct Preloads {
  /// Calls `use` with what there is for the digest.
  template <typename Use>
  auto read(const std::string &digest, Use use) {
    std::shared_lock lock(mutex);
    auto found = variants.find(digest);
    return use(found == variants.end() ? Candidates() : found->second);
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

const StoredVariant *findPreloaded(const std::string &digest,
                                   const VariantRequest &request) {
  Schedule pinned = Schedule::parse(request.schedule);
  return immortal<Preloads>().read(digest, [&](Candidates variants) {
    // Another schedule would sum in another order than the call asks for.
    std::vector<const StoredVariant *> alike;
    std::ranges::copy_if(variants, std::back_inserter(alike),
                         [&](const StoredVariant *variant) {
                           return variant->pinned == pinned;
                         });
    return findVariant(alike, request);
  });
}

bool isPreloadedFor(const std::string &digest, int64_t width) {
  return immortal<Preloads>().read(digest, [&](Candidates variants) {
    for (const StoredVariant *variant : variants)
      for (const Assumption &parameter : variant->getPlan().parameters)
        if (parameter.value == width && width > 1)
          return true;
    return false;
  });
}

} // namespace normc

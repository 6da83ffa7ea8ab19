// The functions of normc/tooling.h that reach the disk cache.

#include "runtime/Api/Handles.h"
#include "runtime/Jit/Digest.h"
#include "runtime/Jit/DiskCache.h"

#include "llvm/ADT/StringExtras.h"

using namespace normc;

static std::string checkKey(const char *key) {
  llvm::StringRef digits = &required(key, "key");
  if (digits.empty() || !llvm::all_of(digits, llvm::isHexDigit))
    refuseArgument("a cache key must be hexadecimal");
  return digits.str();
}

normc_error *normc_cache_measure(int clears, uint64_t *entries, uint64_t *bytes,
                                 normc_buffer **directory) {
  return returnBuffer(directory, [&] {
    DiskCache cache = DiskCache::fromEnvironment();
    DiskCache::Usage usage = clears ? cache.clear() : cache.measure();
    *entries = usage.entries;
    *bytes = usage.bytes;
    return cache.getFolder().string();
  });
}

const char *normc_build_id() { return getBuildId().c_str(); }

normc_error *normc_cache_read(const char *key, normc_buffer **text) {
  return returnBuffer(
      text, [&] { return DiskCache::fromEnvironment().read(checkKey(key)); });
}

normc_error *normc_cache_write(const char *key, const char *text) {
  return guard(
      [&] { DiskCache::fromEnvironment().write(checkKey(key), text); });
}

// The functions of normc/tooling.h that reach the disk cache.

#include "runtime/Api/Handles.h"
#include "runtime/Jit/Digest.h"
#include "runtime/Jit/DiskCache.h"
#include "support/Json.h"

#include "llvm/ADT/StringExtras.h"

using namespace normc;

static std::string describeCache(DiskCache::Usage (DiskCache::*visit)() const) {
  DiskCache cache = DiskCache::fromEnvironment();
  DiskCache::Usage usage = (cache.*visit)();
  nlohmann::ordered_json folder;
  if (!cache.getFolder().empty())
    folder = cache.getFolder().string();
  return printJson({{"bytes", usage.bytes},
                    {"directory", folder},
                    {"entries", usage.entries}});
}

static std::string checkKey(const char *key) {
  llvm::StringRef digits = &required(key, "key");
  if (digits.empty() || !llvm::all_of(digits, llvm::isHexDigit))
    refuseArgument("a cache key must be hexadecimal");
  return digits.str();
}

normc_error *normc_cache_info(normc_buffer **json) {
  return returnBuffer(json, [] { return describeCache(&DiskCache::measure); });
}

normc_error *normc_cache_clear(normc_buffer **json) {
  return returnBuffer(json, [] { return describeCache(&DiskCache::clear); });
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

// Modules from artifacts.

#include "runtime/Api/Handles.h"
#include "runtime/Artifact/ArtifactFile.h"
#include "support/Files.h"

using namespace normc;

std::unique_ptr<normc_module> normc::openArtifact(const std::string &name,
                                                  std::string_view bytes) {
  auto file =
      std::make_shared<const ArtifactFile>(ArtifactFile::parse(bytes, name));
  auto module = std::make_unique<normc_module>(name, file);
  for (const StoredFunction &function : file->functions)
    module->kernels.push_back({function.declaration.name, [file, &function] {
                                 return makeStoredKernel({file, &function});
                               }});
  return module;
}

normc_error *normc_artifact_parse(const void *bytes, size_t size,
                                  const char *name, normc_module **module) {
  return guard([&] {
    normc_module *&result = required(module, "module");
    const auto *start = static_cast<const char *>(bytes);
    result = openArtifact(name ? name : "the data",
                          {size ? &required(start, "bytes") : "", size})
                 .release();
  });
}

normc_error *normc_artifact_load(const char *path, normc_module **module) {
  return guard([&] {
    constexpr size_t maxBytes = size_t{1} << 30;
    normc_module *&result = required(module, "module");
    std::string name = &required(path, "path"),
                bytes = readFile(name, maxBytes);
    if (bytes.size() > maxBytes)
      throw Failure(ErrorKind::File, name + " is larger than 1 GiB, the most "
                                            "that normc reads as an artifact");
    result = openArtifact(name, bytes).release();
  });
}

normc_error *normc_artifact_embedded(const void *bytes, size_t size,
                                     normc_kernel **slot,
                                     normc_kernel **kernel) {
  return guard([&] {
    std::atomic_ref shared(required(slot, "slot"));
    normc_kernel *&result = required(kernel, "kernel");
    result = shared.load(std::memory_order_acquire);
    if (result)
      return;
    const char *start = &required(static_cast<const char *>(bytes), "bytes");
    std::unique_ptr<Kernel> made =
        openArtifact("the embedded artifact", {start, size})
            ->kernels.at(0)
            .make();
    // If another thread has been faster, `result` becomes its kernel.
    if (shared.compare_exchange_strong(result, toHandle(made.get())))
      result = toHandle(made.release());
  });
}

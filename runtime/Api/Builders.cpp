// The functions of normc/tooling.h that make and describe artifacts.

#include "runtime/Aot/ArtifactBuilder.h"
#include "runtime/Aot/CSource.h"
#include "runtime/Api/Handles.h"

using namespace normc;

struct normc_builder : ArtifactBuilder {
  using ArtifactBuilder::ArtifactBuilder;
};

normc_error *normc_builder_create(normc_builder **builder) {
  return guard([&] { *builder = new normc_builder(NORMC_VERSION); });
}

void normc_builder_free(normc_builder *builder) { delete builder; }

normc_error *normc_builder_add(normc_builder *builder, normc_kernel *kernel,
                               const char *name, const normc_call *call,
                               int backward, const uint8_t *wanted) {
  return guard([&] {
    builder->add(fromHandle(kernel), name, checkCall(call), backward != 0,
                 wanted);
  });
}

normc_error *normc_builder_compile(normc_builder *builder, unsigned threads,
                                   int cubins, normc_progress_fn progress) {
  return guard([&] { builder->compile(threads, cubins != 0, progress); });
}

normc_error *normc_builder_write(const normc_builder *builder,
                                 normc_buffer **artifact) {
  return returnBuffer(artifact, [&] { return builder->getFile().serialise(); });
}

normc_error *normc_builder_write_c(const normc_builder *builder,
                                   const char *stem, normc_buffer **header,
                                   normc_buffer **source) {
  return guard([&] {
    builder->requireUniformPicks();
    CSource c = writeCSource(builder->getFile(), stem);
    auto first = std::make_unique<normc_buffer>(std::move(c.header));
    *source = new normc_buffer{std::move(c.source)};
    *header = first.release();
  });
}

normc_error *normc_artifact_describe(const normc_module *module,
                                     normc_buffer **text) {
  return returnBuffer(
      text, [&] { return describeArtifact(*requireArtifact(module)); });
}

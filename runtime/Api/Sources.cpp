// Modules from source, and the JIT that compiles them. libnormc_rt lacks these.

#include "runtime/Api/Handles.h"
#include "runtime/Jit/JitKernel.h"
#include "runtime/Jit/Library.h"
#include "runtime/Jit/Preloads.h"
#include "runtime/Jit/Unwrap.h"
#include "runtime/Jit/Variants.h"
#include "runtime/Launch/Values.h"
#include "support/Files.h"

using namespace normc;

static constexpr size_t maxSourceBytes = 16 << 20;

static void addKernels(normc_module &module, const std::string &name,
                       std::string_view text, bool withHelpers = true) {
  if (text.size() > maxSourceBytes)
    throw Failure(ErrorKind::File, name +
                                       " is larger than 16 MiB, the most that "
                                       "normc reads as source");
  auto source = unwrap(frontend::Module::parse(name, text));
  for (const frontend::Module::Export &each : source->getExports())
    if (withHelpers || !each.name.starts_with('_'))
      module.kernels.push_back(
          {each.name, [source, &each] {
             if (!each.function)
               throw Failure(ErrorKind::Source, each.problem);
             return std::make_unique<JitKernel>(
                 frontend::FunctionRef{source, each.function});
           }});
}

static normc_module *parseModule(const std::string &name,
                                 std::string_view text) {
  // A host that reads other people's source must not be handed machine code.
  if (ArtifactFile::isOne(text))
    throw Failure(
        ErrorKind::File,
        name +
            " is an artifact, not source; load it with normc_artifact_load, or "
            "give it a name that ends in .normc for Python and the command");
  auto module = std::make_unique<normc_module>(name);
  addKernels(*module, name, text);
  return module.release();
}

normc_error *normc_module_parse(const char *text, size_t size, const char *name,
                                normc_module **module) {
  return guard([&] {
    normc_module *&result = required(module, "module");
    result = parseModule(name ? name : "<string>",
                         {size ? &required(text, "text") : "", size});
  });
}

normc_error *normc_module_load(const char *path, normc_module **module) {
  return guard([&] {
    normc_module *&result = required(module, "module");
    std::string name = &required(path, "path");
    result = parseModule(name, readFile(name, maxSourceBytes));
  });
}

normc_error *normc_module_builtin(normc_module **module) {
  return guard([&] {
    normc_module *&result = required(module, "module");
    auto library = std::make_unique<normc_module>("the built-in library");
    for (const LibraryFile &file : getLibraryFiles())
      addKernels(*library, std::string(file.name), file.text,
                 /*withHelpers=*/false);
    result = library.release();
  });
}

static std::optional<frontend::Meaning>
meaningOf(const normc_capture &capture) {
  switch (capture.kind) {
  case NORMC_CAPTURE_CONSTANT:
    return toConstant(capture.constant, capture.name);
  case NORMC_CAPTURE_HELPER:
    if (const auto *helper = dynamic_cast<const JitKernel *>(
            reinterpret_cast<const Kernel *>(capture.helper)))
      return helper->source;
    return frontend::Unusable{"a kernel of an artifact, which has no source"};
  case NORMC_CAPTURE_SYMBOL:
    return frontend::Symbol{capture.text};
  case NORMC_CAPTURE_UNUSABLE:
    return frontend::Unusable{capture.text};
  case NORMC_CAPTURE_TUPLE:
    break;
  }
  return std::nullopt;
}

static std::vector<frontend::Capture> toCaptures(const normc_capture *first,
                                                 size_t count) {
  std::vector<frontend::Capture> captures;
  for (const normc_capture &capture : std::span(first, count))
    captures.push_back({capture.name, meaningOf(capture),
                        toCaptures(capture.items, capture.item_count)});
  return captures;
}

normc_error *normc_kernel_define(const normc_definition *definition,
                                 normc_kernel **kernel) {
  return guard([&] {
    std::span names(definition->unspecialised, definition->unspecialised_count);
    std::vector<std::string> unspecialised(names.begin(), names.end());
    *kernel = toHandle(new JitKernel(unwrap(frontend::Module::define(
        definition->file, definition->first_line, definition->text,
        static_cast<FunctionForm>(definition->form),
        toCaptures(definition->captures, definition->capture_count),
        unspecialised,
        toCaptures(definition->defaults, definition->default_count)))));
  });
}

normc_error *normc_kernel_transform(const normc_kernel *kernel,
                                    normc_transform transform,
                                    const uint8_t *flags, size_t results,
                                    normc_kernel **transformed) {
  return guard([&] {
    const Declaration &declaration = declarationOf(kernel);
    const auto *parent = dynamic_cast<const JitKernel *>(
        reinterpret_cast<const Kernel *>(kernel));
    if (!parent)
      refuseArgument(declaration.name +
                     " comes from an artifact, which holds only its forward "
                     "and its backward; this needs its source");
    size_t count = declaration.parameters.size();
    *transformed = toHandle(new JitKernel(
        *parent,
        {static_cast<Transform::Kind>(transform), {flags, flags + count}},
        results));
  });
}

normc_error *normc_preload(const normc_module *artifact) {
  return guard([&] {
    const auto &file = requireArtifact(artifact);
    // Its code has faults that the same typed IR no longer gives.
    if (file->version == 1)
      return warn(artifact->name +
                  " has format 1, whose code may give other results than this "
                  "normc's, so it is not preloaded; build it again");
    if (file->producer != NORMC_VERSION)
      warn(artifact->name + " was built by normc " + file->producer +
           ", and this is " NORMC_VERSION
           ", so some of its kernels may compile again");
    for (const StoredFunction &function : file->functions)
      if (std::ranges::any_of(function.instances,
                              &StoredInstance::hasOpenExtents))
        warn(artifact->name + " has code for the tensor function " +
             function.declaration.name +
             " with a ? in its signature, which is not preloaded; build it "
             "for fixed extents, or call the artifact's own kernel");
    preload(file);
  });
}

uint64_t normc_stats_compiles() { return immortal<Statistics>().compiles; }
uint64_t normc_stats_disk_hits() { return immortal<Statistics>().diskHits; }

// `normc compile`, `explain` and `tune`: the commands that need only the types
// of their tensors.

#include "tools/normc/Call.h"
#include "tools/normc/Commands.h"
#include "tools/normc/Deployment.h"
#include "tools/normc/Error.h"
#include "tools/normc/Text.h"

#include <iostream>

namespace normc::cli {

/// Empty if neither --emit nor the output's name says.
static std::string findForm(const CompileOptions &options) {
  if (options.form)
    return *options.form;
  constexpr auto formsByExtension =
      std::to_array<std::pair<const char *, const char *>>(
          {{".mlir", "tile"},
           {".tile", "tile"},
           {".ll", "llvm"},
           {".ptx", "ptx"},
           {".cubin", "cubin"},
           {".hsaco", "hsaco"},
           {".c", "c"},
           {".normc", "artifact"},
           {".o", "obj"},
           {".obj", "obj"}});
  for (auto [extension, form] : formsByExtension)
    if (options.output && boost::iends_with(*options.output, extension))
      return form;
  return "";
}

static std::string chooseForm(const CompileOptions &options,
                              const std::string &target) {
  if (options.form || !findForm(options).empty())
    return findForm(options);
  for (const char *extension : {".so", ".a", ".h", ".cpp"})
    if (options.output && boost::iends_with(*options.output, extension))
      throw Error("normc writes no ", extension,
                  " file; name the output .c to get C and its header");
  if (target.starts_with("sm_") || target.starts_with("cuda"))
    return "ptx";
  bool isAmd = target.starts_with("gfx") || target.starts_with("hip");
  if (isAmd && options.output.value_or("-") != "-")
    throw Error("name the output .hsaco or .ll, or give --emit; `llvm-objdump "
                "-d` shows an HSACO's assembly");
  return "llvm";
}

/// An argument that is not NAME=VALUE is a kernel, and starts another
/// signature.
static Deployment listSignatures(const CallOptions &first,
                                 const CompileOptions &options) {
  std::vector<CallOptions> calls{first};
  calls[0].arguments.clear();
  for (const std::string &text : first.arguments) {
    if (findAssignedName(text)) {
      calls.back().arguments.push_back(text);
      continue;
    }
    CallOptions &next = calls.emplace_back(first);
    next.kernel = text;
    next.arguments.clear();
  }
  Deployment deployment{.withCubins = options.withCubins};
  for (CallOptions &call : calls)
    for (const std::string &target : options.targets.empty()
                                         ? std::vector{defaultTarget()}
                                         : options.targets) {
      call.target = target;
      deployment.entries.push_back({call});
    }
  return deployment;
}

void compile(const CallOptions &given, const CompileOptions &options) {
  std::optional<OutputFile> file;
  if (options.output)
    file.emplace(*options.output);
  if (std::string form = findForm(options); form == "c" || form == "artifact") {
    if (!file)
      throw Error("--emit ", form, " writes files; give -o FILE");
    return writeOutputs(listSignatures(given, options)
                            .compile(*file, form == "c", {.quiet = true}));
  }
  if (options.targets.size() > 1 || options.withCubins)
    throw Error(options.withCubins ? "--cubin is" : "several targets are",
                " for --emit c and --emit artifact");

  if (file)
    requireSeparate({*file}, listInputs(given));
  CallOptions callOptions = given;
  if (!options.targets.empty())
    callOptions.target = options.targets.front();
  Call call(callOptions, Contents::TypeOnly);
  std::string form = chooseForm(options, call.target);
  if (!file && (form == "cubin" || form == "hsaco" || form == "obj"))
    throw Error("--emit ", form, " is binary; give -o FILE");

  normc_call request = call.get();
  std::string code = fetch(normc_inspect, call.kernel.get(), &request,
                           callOptions.backward, form.c_str());
  if (file)
    writeOutputs({{*file, std::move(code)}});
  else
    std::cout << code;
}

static void printReport(auto function, const CallOptions &options,
                        auto... rest) {
  Call call(options, Contents::TypeOnly);
  normc_call request = call.get();
  std::cout << fetch(function, call.kernel.get(), &request, options.backward,
                     rest...);
}

void explain(const CallOptions &options) {
  printReport(normc_inspect, options, /*form=*/nullptr);
}
void tune(const CallOptions &options) { printReport(normc_tune, options); }

} // namespace normc::cli

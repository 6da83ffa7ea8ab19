// `normc build`: a manifest in, and an artifact or C out.

#include "tools/normc/Deployment.h"
#include "tools/normc/Error.h"
#include "tools/normc/Text.h"

#include <iostream>

namespace normc::cli {

/// As Make and Ninja read it.
static std::string escape(const std::string &path) {
  std::string escaped;
  for (char c : std::filesystem::absolute(path).lexically_normal().string()) {
    if (c == '\n' || c == '\r')
      throw Error("a depfile cannot name ", quote(path),
                  ", whose path has a line break");
    escaped += concat(c == ' ' || c == '#' ? "\\" : c == '$' ? "$" : "", c);
  }
  return escaped;
}

void build(const BuildOptions &options) {
  std::string name = options.output.value_or(
      std::filesystem::path(options.manifest).replace_extension(".normc"));
  Deployment deployment = readManifest(options.manifest);
  OutputFile output(name);
  if (options.depfile && name == "-")
    throw Error("a depfile names the output, so give -o FILE and not -o -");
  std::vector<Output> outputs =
      deployment.compile(output, boost::iends_with(name, ".c"), options);
  if (options.depfile) {
    std::string rule = escape(name) + ":";
    for (const std::string &input : deployment.listInputs())
      rule += " " + escape(input);
    outputs.push_back({OutputFile(*options.depfile), rule + "\n"});
  }
  writeOutputs(outputs);
  if (!options.quiet)
    std::cerr << "wrote " << (name == "-" ? "standard output" : name) << "\n";
}

} // namespace normc::cli

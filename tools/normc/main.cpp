// The command line of `normc`: its options, its help and its exit status. CLI11
// is slow to compile, so no other file includes it.

#include "normc/normc.hpp"
#include "tools/normc/Commands.h"
#include "tools/normc/Error.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

namespace normc::cli {

constexpr int failureStatus = 1;
constexpr int usageStatus = 2;

constexpr const char *mainHelp = R"(Examples:
  normc list
  normc run rms_norm x=x.npy weight=w.npy -o y.npy
  normc explain rms_norm 'x=bf16[?,4096]' --target sm_90

Environment:
  NORMC_TARGET            the default for --target
  NORMC_CACHE_DIR         where compiled kernels are kept
  NORMC_TUNING_FILE       where tuned schedules are kept
  NORMC_AVX512            0 to compile for this CPU without AVX-512
  NORMC_DEPENDENT_LAUNCH  0 to turn off programmatic dependent launch (PDL)

`normc COMMAND --help` describes a command.)";

constexpr const char *valuesHelp = R"(Values:
  x.npy, x.safetensors      a tensor: the only one, else the one called NAME
  x.safetensors:KEY         the tensor called KEY
  f32[8,64], bf16[?,4096]   a signature: zeros for run; ? is any extent
  bf16[?,64]:[192,1]        the same with strides, but not for run
  @x                        the very tensor given as x, as in out=@x; not for run
  out=None,f32[?,8]:[1,64]  where results go: None, @x or a signature for each
  4096, 1e-6, True, None    a number, a bool, None
  float32, bf16             a dtype
  swish, "'a b'"            a string: a word, or anything in quotes

)";

constexpr const char *runHelp = R"(Outputs:
  A row function takes one -o for each result, or one .safetensors file for
  all. A pointer-level kernel takes -o NAME=FILE for each buffer to save, or
  -o FILE if it stores to only one. If anything fails, no file is written.

Examples:
  normc run rms_norm x=x.npy weight=w.npy eps=1e-6 -o y.npy
  normc run rms_norm x=x.npy return_rstd=True -o y.npy -o rstd.npy
  normc run norms.py:unit_rows src=x.npy 'dst=f32[8,64]' stride=64 N=64 \
      eps=1e-6 --grid 8 -o dst=y.npy --target sim:sm_90)";

constexpr const char *compileHelp = R"(Forms:
  tile   the tile dialect (.mlir)    cubin  NVIDIA code (.cubin); needs ptxas
  llvm   LLVM IR (.ll)               obj    a CPU object file (.o)
  ptx    NVIDIA assembly (.ptx)      hsaco  an AMD code object (.hsaco)
  The default follows the extension of -o. Else it is ptx for NVIDIA, or llvm.

Forms to deploy:
  c         C99 with a function for each kernel (.c), and a header beside it
  artifact  a file that C, C++ and Python load (.normc)
  These take several --targets. A further KERNEL among the arguments starts
  another signature, and --backward adds the backward to the forward.

Examples:
  normc compile rms_norm 'x=bf16[?,4096]' 'weight=bf16[4096]' --target sm_90
  normc compile rms_norm 'x=f32[?,512]' rms_norm 'x=bf16[?,4096]' \
      --target cpu --target sm_90 --backward -o norm.c)";

constexpr const char *buildHelp = R"(A manifest:
  {"version": 1, "targets": ["sm_90", "gfx942", "cpu"], "kernels": [
    {"kernel": "rms_norm", "backward": true, "for": {"N": [4096, 8192]},
     "signatures": [{"x": "bf16[?,{N}]", "weight": "bf16[{N}]"}]}]}
  A kernel is a built-in NAME, or FILE:NAME from the manifest's folder. Values
  are those of `normc compile`.

Examples:
  normc build model.json
  normc build model.json -o model.c)";

constexpr const char *explainHelp = R"(Examples:
  normc explain rms_norm 'x=bf16[?,4096]' 'weight=bf16[4096]' --target sm_90
  normc explain rms_norm x=x.npy --target sm_90 --schedule threads_per_row=64)";

constexpr const char *tuneHelp =
    R"(Values are those of `normc explain`, with ? for the number of rows of a row
function. A tensor function needs every extent. The result goes to
$NORMC_TUNING_FILE, else to ~/.config/normc/tuning.json, and later processes use
it for such calls on this model of device.

Examples:
  normc tune rms_norm 'x=bf16[?,4096]' 'weight=bf16[4096]'
  normc tune rms_norm 'x=bf16[?,4096]' 'weight=bf16[4096]' --backward)";

namespace {
/// Everything that the command line can set. One command uses it.
struct Options {
  CallOptions call;
  RunOptions run;
  CompileOptions compile;
  BuildOptions build;
  std::string inspected;
  std::optional<std::string> listedFile;
};
} // namespace

/// CLI11's own binding to an optional would take an empty value for none.
static CLI::Option *addOptional(CLI::App &command, const std::string &name,
                                std::optional<std::string> &value,
                                const std::string &help) {
  return command.add_option_function<std::string>(
      name, [&value](const std::string &text) { value = text; }, help);
}

static void addCallOptions(CLI::App &command, CallOptions &options,
                           const std::string &targets,
                           std::vector<std::string> *several = nullptr) {
  command
      .add_option("KERNEL", options.kernel,
                  "FILE:NAME, or the NAME of a built-in kernel")
      ->type_name("")
      ->required();
  command.add_option("ARGUMENT", options.arguments, "NAME=VALUE")
      ->type_name("");
  std::string help = targets + "\nDefault: $NORMC_TARGET, else a GPU, else cpu";
  (several
       ? command.add_option("--target", *several, help)->allow_extra_args(false)
       : addOptional(command, "--target", options.target, help))
      ->type_name("TARGET");
  addOptional(command, "--grid", options.grid,
              "The number of programs of a pointer-level kernel")
      ->type_name("N[,N[,N]]");
  addOptional(command, "--schedule", options.schedule,
              "Pin BLOCK_SIZE_N, num_warps, threads_per_row,\n"
              "rows_per_block, blocks_per_row, vector_width,\nstages, "
              "blocks_per_sm or sm_margin")
      ->type_name("KEY=N,...");
}

static void addRun(CLI::App &app, Options &options) {
  CLI::App &command =
      *app.add_subcommand("run", "Run a kernel on tensors from files");
  addCallOptions(command, options.call,
                 "cpu, cuda, hip, or sim:ARCH as in sim:sm_90");
  command
      .add_option("-o,--output", options.run.outputs,
                  "A .npy or .safetensors file to write, or - for\nstandard "
                  "output; may be repeated")
      ->option_text("[NAME=]FILE")
      ->allow_extra_args(false)
      ->required();
  command.add_flag("-q,--quiet", options.run.quiet, "Hide the status line");
  command.footer(concat(valuesHelp, runHelp));
  command.callback([&] { run(options.call, options.run); });
}

static void addCompileAndExplain(CLI::App &app, Options &options) {
  const char *targets = "cpu, an architecture such as sm_90 or gfx942,\nor "
                        "cuda or hip for the first GPU";
  CLI::App &command = *app.add_subcommand(
      "compile", "Compile a kernel for a target, which need not be present");
  addCallOptions(command, options.call, targets, &options.compile.targets);
  command.add_flag("--cubin", options.compile.withCubins,
                   "In C or an artifact, add cubins to the PTX; needs ptxas");
  addOptional(command, "--emit", options.compile.form,
              "norm, tile, llvm, ptx, cubin, hsaco, obj, c or artifact")
      ->type_name("FORM");
  addOptional(command, "-o,--output", options.compile.output,
              "The file to write. Default: -, standard output")
      ->type_name("FILE");
  command.footer(concat(valuesHelp, compileHelp));
  command.callback([&] { compile(options.call, options.compile); });

  CLI::App &explanation = *app.add_subcommand(
      "explain", "Show the schedule and why, registers and bytes moved");
  addCallOptions(explanation, options.call, targets);
  for (CLI::App *each : {&command, &explanation})
    each->add_flag("--backward", options.call.backward,
                   "Take the derived backward, with all gradients");
  explanation.footer(concat(valuesHelp, explainHelp));
  explanation.callback([&] { explain(options.call); });
}

static void addTune(CLI::App &app, Options &options) {
  CLI::App &command = *app.add_subcommand(
      "tune", "Time a function's schedules, and keep the best");
  addCallOptions(command, options.call, "cpu, cuda or hip");
  for (const char *name : {"--grid", "--schedule"})
    command.remove_option(command.get_option(name));
  command.add_flag("--backward", options.call.backward,
                   "Tune the backward, with all gradients");
  command.footer(tuneHelp);
  command.callback([&] { tune(options.call); });
}

static void addBuildAndInspect(CLI::App &app, Options &options) {
  BuildOptions &chosen = options.build;
  CLI::App &command = *app.add_subcommand(
      "build", "Compile a manifest's kernels into one artifact, or C");
  command.add_option("MANIFEST", chosen.manifest, "A JSON file")
      ->type_name("")
      ->required();
  addOptional(command, "-o,--output", chosen.output,
              "An artifact, a .c file, or - for standard output\nDefault: the "
              "manifest's name with .normc")
      ->type_name("FILE");
  addOptional(command, "--depfile", chosen.depfile,
              "Also write a Make rule that names the inputs")
      ->type_name("FILE");
  command
      .add_option("-j,--jobs", chosen.jobs,
                  "Threads to compile on. Default: one a core")
      ->type_name("N");
  command.add_flag("-q,--quiet", chosen.quiet, "Hide the progress");
  command.footer(buildHelp);
  command.callback([&] { build(options.build); });

  CLI::App &inspect = *app.add_subcommand(
      "inspect", "Check an artifact, and show what it holds");
  inspect.add_option("ARTIFACT", options.inspected, "A .normc file")
      ->type_name("")
      ->required();
  inspect.footer("Example:\n  normc inspect model.normc");
  inspect.callback([&] { printArtifact(options.inspected); });
}

static void addQueries(CLI::App &app, Options &options) {
  CLI::App &list =
      *app.add_subcommand("list", "List the built-in kernels, or a file's");
  addOptional(list, "FILE", options.listedFile, "A kernel source file")
      ->type_name("");
  list.footer("Examples:\n  normc list\n  normc list norms.py");
  list.callback([&] { printKernels(options.listedFile); });

  app.add_subcommand("devices", "List the targets that can run kernels here")
      ->footer("Example:\n  normc devices")
      ->callback(printDevices);

  app.add_subcommand("prefix", "Print where the headers and libraries are")
      ->footer(
          "Example:\n  cmake -B build -DCMAKE_PREFIX_PATH=\"$(normc prefix)\"")
      ->callback(printPrefix);

  CLI::App &cache = *app.add_subcommand(
      "cache", "Show or clear the compiled kernels on disk");
  cache.footer("The cache is in $NORMC_CACHE_DIR, else in the XDG cache folder."
               "\n\nExamples:\n  normc cache info\n  normc cache clear");
  cache.add_subcommand("info", "Show the folder, the entries and their size")
      ->callback(printCacheInfo);
  cache.add_subcommand("clear", "Remove every entry")->callback(clearCache);
}

/// The innermost command that the line names, and its name in full.
static std::pair<const CLI::App *, std::string>
findCommand(const CLI::App &app) {
  const CLI::App *command = &app;
  std::string name = app.get_name();
  while (!command->get_subcommands().empty()) {
    command = command->get_subcommands().front();
    name += " " + command->get_name();
  }
  return {command, name};
}

static int reportUsage(const CLI::App &app, const std::string &problem) {
  auto [command, name] = findCommand(app);
  std::cerr << "normc: error: " << problem << "\n";
  std::vector<std::string> choices;
  for (const CLI::App *choice : command->get_subcommands({}))
    choices.push_back(choice->get_name());
  if (!choices.empty())
    std::cerr << "note: the commands are " << listOf(choices) << "\n";
  std::cerr << "note: see `" << name << " --help`\n";
  return usageStatus;
}

static int dispatch(int argc, char **argv) {
  Options options;
  CLI::App app("normc compiles and runs norm kernels.", "normc");
  // At most one. Requiring one would hide the name of a misspelt command.
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", concat("normc ", normc_version()));
  addRun(app, options);
  addCompileAndExplain(app, options);
  addTune(app, options);
  addBuildAndInspect(app, options);
  addQueries(app, options);
  app.footer(mainHelp);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    return app.exit(request);
  } catch (const CLI::ParseError &error) {
    return reportUsage(app, error.what());
  }
  if (!findCommand(app).first->get_subcommands({}).empty())
    return reportUsage(app, "a command is required");
  return 0;
}

} // namespace normc::cli

int main(int argc, char **argv) {
  using namespace normc::cli;
  // A limit on file size is then a failed write, reported like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  normc_set_warning_handler(
      [](void *, const char *message) {
        std::cerr << "normc: warning: " << message << "\n";
      },
      nullptr);
  try {
    int status = dispatch(argc, argv);
    if (!std::cout.flush())
      throw Error("cannot write to standard output");
    return status;
  } catch (const normc::Error &error) {
    // These open with their place in the source.
    bool isLocated =
        error.kind == NORMC_ERROR_SOURCE || error.kind == NORMC_ERROR_FAULT;
    std::cerr << (isLocated ? "" : "normc: error: ") << error.what() << "\n";
  } catch (const std::bad_alloc &) {
    std::cerr << "normc: error: out of memory\n";
  } catch (const std::exception &error) {
    std::cerr << "normc: error: " << error.what() << "\n";
  }
  return failureStatus;
}

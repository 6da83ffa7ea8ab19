#include "runtime/Jit/Ptxas.h"

#include "support/Error.h"
#include "support/Files.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

using namespace llvm;

namespace normc {

static std::string findPtxas() {
  if (const char *home = std::getenv("CUDA_HOME"))
    if (auto found =
            sys::findProgramByName("ptxas", {std::string(home) + "/bin"}))
      return *found;
  if (auto found = sys::findProgramByName("ptxas"))
    return *found;
  if (auto found = sys::findProgramByName("ptxas", {"/usr/local/cuda/bin"}))
    return *found;
  throw Failure(ErrorKind::Device,
                "ptxas is not in $CUDA_HOME/bin, on the PATH or in "
                "/usr/local/cuda/bin; install the CUDA Toolkit, or emit ptx, "
                "which the driver assembles");
}

/// The number just before `unit` in ptxas's report.
static int figureBefore(StringRef report, StringRef unit) {
  int figure = 0;
  to_integer(report.split(unit).first.rsplit(' ').second, figure);
  return figure;
}

Assembled runPtxas(const std::string &ptx, const std::string &architecture) {
  std::string program = findPtxas();
  SmallString<128> folder;
  std::error_code error = sys::fs::createUniqueDirectory("normc", folder);
  scope_exit cleanUp(
      [&] { std::ignore = sys::fs::remove_directories(folder); });
  std::string input = (folder + "/kernel.ptx").str(),
              output = (folder + "/kernel.cubin").str(),
              log = (folder + "/log").str();
  if (!error)
    error = sys::writeFileWithEncoding(input, ptx);
  if (error)
    throw Failure(ErrorKind::File,
                  "cannot write a temporary file: " + error.message());

  std::string problem;
  int status = sys::ExecuteAndWait(
      program,
      {program, "--verbose", "--gpu-name", architecture, input, "-o", output},
      std::nullopt, {StringRef(), StringRef(log), StringRef(log)}, 0, 0,
      &problem);
  std::string report = sys::fs::exists(log) ? readFile(log) : "";
  if (status != 0)
    throw Failure(ErrorKind::Device, program + " failed: " + problem + report);
  return {readFile(output), figureBefore(report, " registers"),
          figureBefore(report, " bytes spill stores")};
}

} // namespace normc

// `normc run`: matches each -o to a tensor, launches, and writes the files.

#include "tools/normc/Call.h"
#include "tools/normc/Commands.h"
#include "tools/normc/Error.h"
#include "tools/normc/Text.h"

#include <atomic>
#include <csignal>
#include <iostream>
#include <map>
#include <unistd.h>

namespace normc::cli {

namespace {
/// The `-o [NAME=]FILE` options. Those that lead to one file share its sink.
class Destinations {
public:
  struct Request {
    std::optional<std::string> name;
    size_t sink;
  };

  Destinations(const std::vector<std::string> &options,
               const std::vector<std::string> &inputs) {
    for (const std::string &text : options) {
      size_t equals = text.find('=');
      if (equals != std::string::npos && isIdentifier(text.substr(0, equals)))
        requests.push_back({text.substr(0, equals),
                            findSink(OutputFile(text.substr(equals + 1)))});
      else
        requests.push_back({std::nullopt, findSink(OutputFile(text))});
    }
    std::vector<OutputFile> files;
    files.reserve(sinks.size());
    for (const TensorSink &sink : sinks)
      files.push_back(sink.getFile());
    requireSeparate(files, inputs);
  }

  const std::vector<Request> &getRequests() const { return requests; }

  void add(const Request &request, const std::string &name,
           const Tensor &tensor) {
    sinks[request.sink].add(name, tensor);
  }

  void write() const {
    std::vector<Output> outputs;
    outputs.reserve(sinks.size());
    for (const TensorSink &sink : sinks)
      outputs.push_back(sink.encode());
    writeOutputs(outputs);
  }

private:
  size_t findSink(OutputFile file) {
    for (size_t i = 0; i < sinks.size(); ++i)
      if (sinks[i].getFile().isAliasOf(file))
        return i;
    sinks.emplace_back(std::move(file));
    return sinks.size() - 1;
  }

  std::vector<Request> requests;
  std::vector<TensorSink> sinks;
};

/// Allocates a row function's results. The library asks for them before it
/// runs anything, which is the first chance to check them against the -o's.
class Results {
public:
  Results(const Kernel &kernel, Destinations &destinations)
      : kernel(kernel), destinations(destinations) {}

  void launch(normc_call call) {
    call.allocate = &Results::allocateForLibrary;
    call.allocate_context = this;
    Owned<normc_error> error(normc_launch(kernel.get(), &call));
    if (failure)
      std::rethrow_exception(failure);
    check(error.release());
    if (tensors.empty())
      throw Error(kernel.getName(), " returns nothing to write");
  }

private:
  /// No exception may cross the C API, so one waits in `failure`.
  static const DLTensor *allocateForLibrary(void *context,
                                            const normc_result *result) {
    auto *self = static_cast<Results *>(context);
    try {
      return self->allocate(*result).getDLTensor();
    } catch (...) {
      self->failure = std::current_exception();
      return nullptr;
    }
  }

  const Tensor &allocate(const normc_result &result) {
    const auto &requests = destinations.getRequests();
    if (requests.size() != 1 && requests.size() != result.count)
      throw Error(kernel.getName(), " returns ",
                  countOf(result.count, "result"), ", but -o is given ",
                  requests.size(), " times");
    std::optional<DType> dtype = fromDLPack(result.dtype);
    if (!dtype)
      throw Error("no tensor file can hold the dtype of result ", result.index);
    TensorType type{*dtype, {result.shape, result.shape + result.ndim}};
    const Tensor &tensor =
        tensors.try_emplace(result.index, type, Contents::Elements)
            .first->second;
    destinations.add(
        requests[requests.size() == 1 ? 0 : result.index],
        result.count == 1 ? "result" : concat("result", result.index), tensor);
    return tensor;
  }

  const Kernel &kernel;
  Destinations &destinations;
  std::map<size_t, Tensor> tensors;
  std::exception_ptr failure;
};
} // namespace

static void runRowFunction(const Call &call, Destinations &destinations) {
  const Kernel &kernel = call.getKernel();
  for (const Destinations::Request &request : destinations.getRequests())
    if (request.name)
      throw Error(kernel.getName(),
                  " is a row function, whose results have no names; give -o "
                  "FILE for each in order, or write ./",
                  *request.name, "=... for a file so named");
  Results results(kernel, destinations);
  results.launch(call.get());
  destinations.write();
}

/// The tensors that a pointer-level kernel would store to, by parameter.
static std::map<std::string, const Tensor *>
findStoredTensors(const Call &call) {
  const Kernel &kernel = call.getKernel();
  std::vector<uint8_t> isStored(kernel.getParameters().size());
  normc_call request = call.get();
  check(normc_stored_parameters(kernel.get(), &request, isStored.data()));
  std::map<std::string, const Tensor *> stored;
  for (size_t i = 0; i < isStored.size(); ++i)
    if (isStored[i] != 0 && call.getTensor(i) != nullptr)
      stored[kernel.getParameters()[i]] = call.getTensor(i);
  if (stored.empty())
    throw Error(kernel.getName(), " stores to no parameter, so there is "
                                  "nothing to write");
  return stored;
}

/// Nothing checks a pointer-level kernel's accesses on the CPU, so a wrong grid
/// or stride can fault. No output exists yet, and the user needs a next step.
static void reportCrash(int) {
  static constexpr char message[] =
      "normc: error: invalid memory access; to see where the kernel leaves "
      "its tensors, run it with --target sim:sm_90\n";
  // Several of the kernel's threads may fault at once.
  static std::atomic_flag reported;
  while (reported.test_and_set())
    pause();
  std::ignore = write(STDERR_FILENO, message, sizeof(message) - 1);
  _exit(EXIT_FAILURE);
}

static void runPointerKernel(const Call &call, Destinations &destinations) {
  const Kernel &kernel = call.getKernel();
  std::map<std::string, const Tensor *> stored = findStoredTensors(call);
  std::vector<std::string> names;
  names.reserve(stored.size());
  for (const auto &[name, tensor] : stored)
    names.push_back(name);

  for (const Destinations::Request &request : destinations.getRequests()) {
    if (!request.name && names.size() > 1)
      throw Error(kernel.getName(), " stores to ", listOf(names),
                  "; say which to write with -o NAME=FILE");
    std::string name = request.name.value_or(names.front());
    if (!stored.contains(name))
      throw Error("-o ", name, "=...: ", kernel.getName(),
                  kernel.indexOf(name) ? " does not store to '"
                                       : " has no parameter '",
                  name, "'; it stores to ", listOf(names));
    destinations.add(request, name, *stored[name]);
  }
  normc_call request = call.get();
  if (call.getTarget() == "cpu")
    std::signal(SIGSEGV, reportCrash);
  Owned<normc_error> error(normc_launch(kernel.get(), &request));
  std::signal(SIGSEGV, SIG_DFL);
  check(error.release());
  destinations.write();
}

/// The counts are the process's, and the process makes one launch.
static const char *describeOrigin(const std::string &kernel) {
  if (kernel.find(".normc:") != std::string::npos)
    return "compiled ahead of time";
  if (normc_stats_compiles() != 0)
    return "compiled";
  return normc_stats_disk_hits() != 0 ? "found in the cache"
                                      : "nothing to launch";
}

void run(const CallOptions &callOptions, const RunOptions &options) {
  Destinations destinations(options.outputs, listInputs(callOptions));
  Call call(callOptions, Contents::Elements);
  if (call.getKernel().isRowwise())
    runRowFunction(call, destinations);
  else
    runPointerKernel(call, destinations);
  if (!options.quiet)
    std::cerr << "normc: ran " << call.getKernel().getName() << " on "
              << call.getTarget() << " (" << describeOrigin(callOptions.kernel)
              << ")\n";
}

} // namespace normc::cli

// `normc run`: matches each -o to a tensor, launches, and writes the files.

#include "tools/normc/Call.h"
#include "tools/normc/Commands.h"
#include "tools/normc/Error.h"
#include "tools/normc/Text.h"

#include <atomic>
#include <csignal>
#include <deque>
#include <iostream>
#include <map>
#include <unistd.h>

namespace normc::cli {

namespace {
/// The `-o [NAME=]FILE` options. Those that lead to one file share its sink.
struct Destinations {
  struct Request {
    std::optional<std::string> name;
    TensorSink &sink;
  };

  Destinations(const std::vector<std::string> &options,
               const std::vector<std::string> &inputs) {
    std::vector<OutputFile> files;
    for (const std::string &text : options) {
      std::optional<std::string> name = findAssignedName(text);
      OutputFile file(text.substr(name ? name->size() + 1 : 0));
      size_t index = std::ranges::find(files, file.path, &OutputFile::path) -
                     files.begin();
      if (index == files.size())
        sinks.emplace_back(files.emplace_back(file));
      requests.push_back({name, sinks[index]});
    }
    requireSeparate(files, inputs);
  }

  void write() {
    std::vector<Output> outputs;
    std::ranges::transform(sinks, std::back_inserter(outputs),
                           &TensorSink::encode);
    writeOutputs(outputs);
  }

  std::vector<Request> requests;
  std::deque<TensorSink> sinks;
};
} // namespace

/// The tensors that the call would store to, by parameter.
static std::map<std::string, const Tensor *> listStored(const Call &call) {
  const NamedKernel &kernel = call.kernel;
  std::vector<uint8_t> isStored(kernel.parameters.size());
  normc_call request = call.get();
  check(normc_find_stores(kernel.get(), &request, /*launches=*/0,
                          isStored.data()));
  std::map<std::string, const Tensor *> stored;
  for (size_t i = 0; i < isStored.size(); ++i)
    if (isStored[i] != 0 && call.getTensor(i) != nullptr)
      stored[kernel.parameters[i]] = call.getTensor(i);
  return stored;
}

static void runFunction(const Call &call, Destinations &destinations) {
  const std::string &kernel = call.kernel.name;
  bool isOfTensors = call.kernel.getForm() == NORMC_FORM_TENSORS;
  std::vector<Destinations::Request> requests;
  for (const Destinations::Request &request : destinations.requests) {
    if (!request.name)
      requests.push_back(request);
    else if (!isOfTensors)
      throw Error(kernel,
                  " is a row function, whose results have no names; give -o "
                  "FILE for each in order, or write ./",
                  *request.name, "=... for a file so named");
    else if (auto stored = listStored(call); stored.contains(*request.name))
      request.sink.add(*request.name, *stored[*request.name]);
    else
      throw Error("-o ", *request.name, "=...: ", kernel,
                  " changes no such argument in place; give -o FILE for each "
                  "result in order");
  }
  // The library asks for the results before it runs anything, which is the
  // first chance to check them against the -o's.
  std::deque<Tensor> tensors;
  call.launch([&](const normc_result &result) {
    if (requests.size() != 1 && requests.size() != result.count)
      throw Error(kernel, " returns ", countOf(result.count, "result"),
                  ", but -o is given ", requests.size(), " times");
    std::optional<DType> dtype = fromDLPack(result.dtype);
    if (!dtype)
      throw Error("no tensor file can hold the dtype of result ", result.index);
    TensorType type{*dtype, {result.shape, result.shape + result.ndim}};
    Tensor &tensor = tensors.emplace_back(type, Contents::Elements);
    requests[requests.size() == 1 ? 0 : result.index].sink.add(
        result.count == 1 ? "result" : concat("result", result.index), tensor);
    return tensor.getView();
  });
  if (tensors.empty() && !requests.empty())
    throw Error(kernel, " returns nothing to write");
  destinations.write();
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
  const NamedKernel &kernel = call.kernel;
  std::map<std::string, const Tensor *> stored = listStored(call);
  if (stored.empty())
    throw Error(kernel.name,
                " stores to no parameter, so there is nothing to write");
  std::vector<std::string> names;
  names.reserve(stored.size());
  for (const auto &[name, tensor] : stored)
    names.push_back(name);

  for (const Destinations::Request &request : destinations.requests) {
    if (!request.name && names.size() > 1)
      throw Error(kernel.name, " stores to ", listOf(names),
                  "; say which to write with -o NAME=FILE");
    std::string name = request.name.value_or(names.front());
    if (!stored.contains(name))
      throw Error("-o ", name, "=...: ", kernel.name,
                  kernel.indexOf(name) ? " does not store to '"
                                       : " has no parameter '",
                  name, "'; it stores to ", listOf(names));
    request.sink.add(name, *stored[name]);
  }
  if (call.target == "cpu")
    std::signal(SIGSEGV, reportCrash);
  call.launch();
  std::signal(SIGSEGV, SIG_DFL);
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
  if (call.kernel.hasResults())
    runFunction(call, destinations);
  else
    runPointerKernel(call, destinations);
  if (!options.quiet)
    std::cerr << "normc: ran " << call.kernel.name << " on " << call.target
              << " (" << describeOrigin(callOptions.kernel) << ")\n";
}

} // namespace normc::cli

#include "runtime/Jit/TuningTable.h"

#include "runtime/Devices/Warnings.h"
#include "runtime/Jit/Digest.h"
#include "runtime/Jit/JitKernel.h"
#include "runtime/Jit/Library.h"
#include "runtime/Jit/Targets.h"
#include "support/Files.h"
#include "support/Json.h"

#include "llvm/ADT/StringExtras.h"

namespace fs = std::filesystem;

#include <numeric>

namespace normc {

using Json = nlohmann::ordered_json;

[[noreturn]] static void refuse(const fs::path &file,
                                const std::string &problem) {
  throw Failure(ErrorKind::File,
                "the tuning table " + file.string() + " " + problem);
}

/// Without what is None or False, so that entries outlive a new option.
static std::string describeCall(const BoundCall &call) {
  std::vector<std::string> arguments;
  for (auto [i, type] : llvm::enumerate(call.getTypes()))
    if (type.kind != ArgumentType::Known ||
        !llvm::is_contained({"None", "False"},
                            llvm::StringRef(toString(type.constant))))
      arguments.push_back(
          call.getDeclaration().describeArgument(call.getTypes(), i));
  for (unsigned index : call.getRequest().summed)
    arguments.push_back("sums result " + std::to_string(index));
  return call.getDeclaration().name + "(" + llvm::join(arguments, ", ") + ")";
}

/// A tensor function's entry is for exactly these.
static std::string describeLayouts(const BoundCall &call) {
  std::string text;
  for (const View &view : call.getViews())
    text += " " + toString(view.shape) + ":" + toString(view.strides);
  call.forEachInput([&](const std::string &, const ArgumentType &type,
                        const Operand &operand) {
    if (type.kind == ArgumentType::Integer)
      text += " " + std::to_string(operand.bits);
  });
  return text;
}

int64_t TuningTable::countElements(const BoundCall &call) {
  const Extents &shape = call.getViews().front().shape;
  return std::accumulate(shape.begin(), shape.end(), int64_t{1},
                         std::multiplies());
}

static std::string digestMeaning(const BoundCall &call) {
  const JitInstance &instance = JitInstance::of(call);
  const TypedKernel *original = instance.owner.original;
  // The IR's first symbol is the kernel's name.
  auto [head, named] =
      llvm::StringRef((original ? *original : instance.typed).ir).split('@');
  std::string text = (head + named.substr(named.find('('))).str();
  for (unsigned index : call.getRequest().summed)
    text += " " + std::to_string(index);
  return digestOf(text);
}

/// Whether the kernel has the name of a built-in one, and is another.
static bool hasBorrowedName(const BoundCall &call) {
  const frontend::Function &function =
      *JitInstance::of(call).owner.source.function;
  std::string header = "\ndef " + function.name + "(";
  return llvm::any_of(getLibraryFiles(), [&](const LibraryFile &file) {
    llvm::StringRef text = file.text;
    return text.contains(header) && text != function.loc.file->getText();
  });
}

std::optional<TuningTable::Subject>
TuningTable::Subject::of(const BoundCall &call) {
  const Place &place = *call.getRequest().place;
  if (call.getDeclaration().form == FunctionForm::Tensors && place.isReal() &&
      !call.getViews().front().shape.empty()) {
    std::string layouts = describeLayouts(call);
    return Subject{nameDevice(place), describeCall(call) + layouts,
                   digestOf(digestMeaning(call) + layouts), countElements(call),
                   "aligned"};
  }
  std::string_view rows = call.describeAlignment();
  if (rows.empty() || !place.isReal())
    return std::nullopt;
  return Subject{nameDevice(place), describeCall(call), digestMeaning(call),
                 call.getRequest().length, std::string(rows)};
}

fs::path TuningTable::findFile() {
  return findInEnvironment({{"NORMC_TUNING_FILE", ""},
                            {"XDG_CONFIG_HOME", "normc/tuning.json"},
                            {"HOME", ".config/normc/tuning.json"}});
}

const TuningTable &TuningTable::get() {
  return immortal<Once<TuningTable>>().get([] {
    try {
      return std::make_unique<TuningTable>(read(findFile()));
    } catch (const Failure &failure) {
      warn(failure.what() + std::string("; the default schedules are used"));
      return std::make_unique<TuningTable>();
    }
  });
}

TuningTable TuningTable::read(const fs::path &file) {
  std::error_code error;
  fs::file_status status = fs::status(file, error);
  if (!fs::exists(status))
    return {};
  if (!fs::is_regular_file(status))
    refuse(file, "is not a file");
  std::string text = readFile(file);
  TuningTable table;
  if (text.empty())
    return table;
  int64_t version = 0;
  try {
    Json json = Json::parse(text);
    version = readInteger<int64_t>(json.at("version"));
    if (version >= 1 && version <= formatVersion)
      for (const Json &entry : json.at("entries").get_ref<Json::array_t &>()) {
        Result result{entry.at("schedule"), entry.at("microseconds"),
                      entry.at("default_microseconds")};
        Schedule::parse(result.schedule);
        if (std::string rows = entry.at("rows");
            rows != "aligned" && rows != "peeled" && rows != "unaligned" &&
            rows != "transposed")
          throw std::runtime_error(
              "\"rows\" is not aligned, peeled, unaligned or transposed");
        table.entries[{
            entry.at("device"), entry.at("call"), entry.value("meaning", ""),
            readInteger<int64_t>(entry.at("width")), entry.at("rows")}] =
            result;
      }
  } catch (const std::exception &cause) {
    refuse(file, (version ? "has version " + std::to_string(version) + ", but "
                          : "") +
                     "is damaged: " + cause.what());
  }
  if (version < 1 || version > formatVersion)
    refuse(file, "has version " + std::to_string(version) +
                     ", and this normc reads versions 1 to " +
                     std::to_string(formatVersion));
  return table;
}

std::string TuningTable::str() const {
  Json list = Json::array();
  for (const auto &[subject, result] : entries) {
    list.push_back({{"device", subject.device},
                    {"call", subject.call},
                    {"meaning", subject.meaning},
                    {"width", subject.width},
                    {"rows", subject.rows},
                    {"schedule", result.schedule},
                    {"microseconds", result.microseconds},
                    {"default_microseconds", result.defaultMicroseconds}});
    if (subject.meaning.empty())
      list.back().erase("meaning");
  }
  return printJson({{"version", formatVersion}, {"entries", list}}, 1) + "\n";
}

void TuningTable::update(const fs::path &file, const BoundCall &call,
                         const Result &result) try {
  FolderLock lock(file);
  TuningTable table = read(file);
  if (auto old = table.find(call); old != table.entries.end())
    table.entries.erase(old);
  if (std::optional<Subject> subject = Subject::of(call))
    table.entries[*subject] = result;
  StagedFile(fs::weakly_canonical(fs::absolute(file)))
      .write({table.str()}, FileKind::User)
      .commit();
} catch (const std::system_error &error) {
  refuse(file, "cannot be written: " + error.code().message());
}

TuningTable::Entries::const_iterator
TuningTable::find(const BoundCall &call) const {
  std::optional<Subject> subject =
      entries.empty() ? std::nullopt : Subject::of(call);
  if (!subject)
    return entries.end();
  auto found = llvm::find_if(entries, [&](const auto &entry) {
    const Subject &own = entry.first;
    return own.meaning == subject->meaning && own.device == subject->device &&
           own.width == subject->width && own.rows == subject->rows;
  });
  if (found != entries.end() || hasBorrowedName(call))
    return found;
  // An entry of version 1 says only what its kernel was called.
  subject->meaning.clear();
  return entries.find(*subject);
}

std::string_view TuningTable::findSchedule(const BoundCall &call) const {
  auto found = find(call);
  return found == entries.end() ? std::string_view() : found->second.schedule;
}

bool TuningTable::hasWidth(int64_t width) const {
  return std::ranges::any_of(
      entries, [&](const auto &entry) { return entry.first.width == width; });
}

} // namespace normc

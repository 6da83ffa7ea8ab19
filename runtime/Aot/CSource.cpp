#include "runtime/Aot/CSource.h"

#include "support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

#include <cmath>
#include <set>

using llvm::formatv;
using llvm::StringRef;

namespace normc {
namespace {

using Words = std::vector<std::string>;
constexpr const char *tensorType = "const DLTensor *";

// Text from a kernel's source must stay text.

bool isCName(StringRef name) {
  return llvm::Regex("^[A-Za-z_][A-Za-z0-9_]*$").match(name);
}

std::string quote(StringRef text) {
  std::string quoted = "\"";
  for (unsigned char c : text)
    if (llvm::isAlnum(c) || c == '_' || c == ' ')
      quoted += static_cast<char>(c);
    else
      llvm::raw_string_ostream(quoted) << llvm::format("\\%03o", c);
  return quoted + "\"";
}

std::string comment(StringRef text) {
  std::string block = "/*";
  for (StringRef line : llvm::split(text.rtrim(), '\n')) {
    block += line.empty() ? "\n *" : "\n * ";
    for (auto [i, c] : llvm::enumerate(line)) {
      // Between spaces, a star can neither open nor close a comment.
      bool isProduct = i > 0 && line.substr(i - 1, 3) == " * ";
      bool startsTrigraph = line.substr(i).starts_with("??");
      bool isPlain =
          llvm::isPrint(c) && c != '*' && c != '\\' && !startsTrigraph;
      block += isPlain || isProduct ? c : '_';
    }
  }
  return block + "\n */\n";
}

/// A header's names only document, so any that C or C++ might object to is
/// replaced.
std::string nameInHeader(const std::string &name, size_t index) {
  static const llvm::Regex taken(
      "^(_.*|normc_.*|NORMC_.*|.*_t|.*_(MAX|MIN)|(out|saved|arg)[0-9]*|grad_.*|"
      "grid_[xyz]|stream|scratch|"
      "I|EOF|NULL|NAN|INFINITY|DLTensor|DLDataType|errno|linux|unix|alignas|"
      "alignof|asm|auto|bitand|bitor|bool|case|catch|char|"
      "compl|complex|concept|const|const(eval|expr|init)|default|delete|do|"
      "double|enum|explicit|export|extern|false|float|"
      "friend|goto|inline|int|long|mutable|namespace|new|noexcept|nullptr|"
      "operator|private|protected|public|register|requires|"
      "restrict|short|signed|sizeof|static|struct|switch|template|this|throw|"
      "true|type(def|id|name|of)|union|unsigned|"
      "using|virtual|void|volatile|xor|(and|not|or|xor)_eq|"
      "(const|dynamic|reinterpret|static)_cast|co_(await|return|yield)|"
      "decltype|static_assert|thread_local|typeof_unqual)$");
  return isCName(name) && !taken.match(name) ? name
                                             : "arg" + std::to_string(index);
}

/// How a C function supplies one of the kernel's arguments.
struct Argument {
  /// Empty if its value is fixed.
  std::string type;
  /// The normc_value, with `@` for the C parameter.
  std::string value;
};

std::string spell(const Constant &constant) {
  if (const auto *flag = std::get_if<bool>(&constant))
    return formatv("{{NORMC_VALUE_BOOL, {{.integer = {0}}}", int{*flag});
  if (const auto *integer = std::get_if<int64_t>(&constant))
    return formatv("{{NORMC_VALUE_INT, {{.integer = {0}}}",
                   *integer == INT64_MIN ? "INT64_MIN" : toString(constant));
  if (const auto *real = std::get_if<double>(&constant))
    return formatv("{{NORMC_VALUE_FLOAT, {{.real = {0}}}",
                   std::isfinite(*real)
                       ? toString(constant)
                       : std::string(std::signbit(*real) ? "-" : "") +
                             (std::isnan(*real) ? "NAN" : "INFINITY"));
  if (const auto *text = std::get_if<std::string>(&constant))
    return "{NORMC_VALUE_STRING, {.string = " + quote(*text) + "}}";
  if (const auto *dtype = std::get_if<DType>(&constant))
    return formatv("{{NORMC_VALUE_DTYPE, {{.dtype = {{{0}, {1}, {2}}}}",
                   int{toDLPack(*dtype).code}, int{toDLPack(*dtype).bits},
                   toDLPack(*dtype).lanes);
  if (const auto *items = std::get_if<Integers>(&constant)) {
    std::string list;
    for (int64_t item : *items)
      list += (item == INT64_MIN ? "INT64_MIN" : std::to_string(item)) + ", ";
    return "{NORMC_VALUE_INTEGERS, {.integers = &(const normc_integers){(const "
           "int64_t[]){" +
           list + "0}, " + std::to_string(items->size()) + "}}}";
  }
  return "{NORMC_VALUE_NONE, {0}}";
}

/// A null pointer stands for None.
Argument passAtRunTime(const ArgumentType &type) {
  const Constant &constant = type.constant;
  if (type.isTensor())
    return {tensorType,
            "{@ ? NORMC_VALUE_TENSOR : NORMC_VALUE_NONE, {.tensor = @}}"};
  if (type.kind == ArgumentType::Integer ||
      std::holds_alternative<int64_t>(constant))
    return {"int64_t ", "{NORMC_VALUE_INT, {.integer = @}}"};
  if (type.kind == ArgumentType::Real ||
      std::holds_alternative<double>(constant))
    return {"double ", "{NORMC_VALUE_FLOAT, {.real = @}}"};
  if (std::holds_alternative<bool>(constant))
    return {"int ", "{NORMC_VALUE_BOOL, {.integer = @}}"};
  if (std::holds_alternative<std::string>(constant))
    return {"const char *",
            "{@ ? NORMC_VALUE_STRING : NORMC_VALUE_NONE, {.string = @}}"};
  if (std::holds_alternative<DType>(constant))
    return {"DLDataType ", "{NORMC_VALUE_DTYPE, {.dtype = @}}"};
  if (std::holds_alternative<Integers>(constant))
    return {"const normc_integers *",
            "{@ ? NORMC_VALUE_INTEGERS : NORMC_VALUE_NONE, {.integers = @}}"};
  return {};
}

Argument chooseArgument(const StoredFunction &function, size_t index) {
  const ArgumentType &first = function.instances.front().types[index];
  std::set<std::string> types;
  Argument argument;
  bool isFixed = first.kind == ArgumentType::Known, isPicked = false;
  for (const StoredInstance &instance : function.instances) {
    const ArgumentType &type = instance.types[index];
    isFixed &= areSameTypes({&type, 1}, {&first, 1});
    isPicked |= type.isTrial;
    Argument own = passAtRunTime(type);
    types.insert(own.type);
    if (!own.type.empty())
      argument = own;
  }
  if (isPicked)
    return {"", "{NORMC_VALUE_DEFAULT, {0}}"};
  if (isFixed)
    return {"", spell(first.constant)};
  if (argument.type.ends_with('*'))
    types.erase("");
  if (types.size() > 1)
    refuseArgument("one C function cannot take '" +
                   function.declaration.parameters[index].name + "' of " +
                   function.declaration.name +
                   ", whose type differs between its signatures; make them "
                   "alike, or give one another name");
  return argument;
}

/// A margin changes the parameters of a forward, so a call must ask for it.
std::string findScheduleWithMargin(const StoredFunction &function) {
  std::set<std::string> schedules;
  for (const StoredInstance &instance : function.instances)
    for (const StoredVariant &variant : instance.variants)
      schedules.insert(variant.pinned.margin ? variant.pinned.str() : "");
  if (schedules.size() > 1)
    refuseArgument("one C function cannot have several schedules of " +
                   function.declaration.name +
                   " if one has an sm_margin; give that another name");
  return schedules.empty() ? "" : *schedules.begin();
}

/// One C function as it is being written.
class Wrapper {
public:
  /// Returns the name by which the body knows the parameter.
  std::string add(const std::string &type, const std::string &name) {
    std::string inner = "p" + std::to_string(declared.size());
    declared.push_back(type + name);
    defined.push_back(type + inner);
    return inner;
  }

  /// Adds parameters such as out0 and out1.
  Words addTensors(const std::string &name, size_t count) {
    Words names;
    for (size_t i = 0; i < count; ++i)
      names.push_back(
          add(tensorType, count == 1 ? name : name + std::to_string(i)));
    return names;
  }

  void declareArray(StringRef type, StringRef name, const Words &items) {
    locals += formatv("  {0}{1}[] = {{\n      {2}};\n", type, name,
                      llvm::join(items, ",\n      "));
  }

  void write(CSource &c, const std::string &name,
             const std::string &body) const {
    c.header += formatv("normc_error *{0}(\n    {1});\n", name,
                        llvm::join(declared, ",\n    "));
    c.source += formatv("\nnormc_error *{0}({1}) {{\n{2}{3}}\n", name,
                        llvm::join(defined, ", "), locals, body);
  }

  std::string locals;

private:
  Words declared, defined;
};

enum class Pass : uint8_t { Plain, Forward, Backward };

void writeFunction(CSource &c, const StoredFunction &function,
                   const std::string &base, Pass pass) {
  const Declaration &declaration = function.declaration;
  size_t own = 0, all = 0;
  for (const StoredInstance &instance : function.instances)
    all = own = std::max(own, instance.typing.results.size());
  std::vector<bool> isWanted(declaration.parameters.size());
  for (const StoredDerivative &derivative : function.derivatives) {
    if (derivative.facts.ownResults != own)
      refuseArgument("the signatures of " + declaration.name +
                     " differ in their number of results, so one C function "
                     "cannot be their backward; give one another name");
    all = std::max(all, derivative.facts.results.size());
    for (auto [i, flag] : llvm::enumerate(derivative.facts.wanted))
      isWanted[i] = isWanted[i] || flag;
  }
  for (const StoredDerivative &derivative : function.derivatives)
    for (auto [i, type] : llvm::enumerate(derivative.facts.types))
      if (isWanted[i] && type.isTensor() && !derivative.facts.wanted[i])
        refuseArgument("only some backward passes of " + declaration.name +
                       " have the gradient of '" +
                       declaration.parameters[i].name +
                       "', so one C function cannot be them all; give one "
                       "another name");

  Wrapper wrapper;
  Words values, wanted;
  for (auto [i, parameter] : llvm::enumerate(declaration.parameters)) {
    auto [type, value] = chooseArgument(function, i);
    std::string name =
        type.empty() ? "" : wrapper.add(type, nameInHeader(parameter.name, i));
    values.push_back(llvm::join(llvm::split(value, '@'), name));
    wanted.push_back(isWanted[i] ? name + " != NULL" : "0");
  }
  wrapper.declareArray("const normc_value ", "args",
                       values.empty() ? Words{spell(None())} : values);
  std::string body = formatv("  call.size = sizeof call;\n  call.args = "
                             "args;\n  call.arg_count = {0};\n",
                             values.size());
  if (declaration.hasResults()) {
    Words results = wrapper.addTensors("out", own);
    if (pass != Pass::Plain)
      llvm::append_range(results, wrapper.addTensors("saved", all - own));
    wrapper.declareArray(tensorType, "results",
                         results.empty() ? Words{"NULL"} : results);
    body += formatv("  call.results = results;\n  call.result_count = "
                    "count_given(results, {0});\n",
                    results.size());
  } else {
    wrapper.declareArray("const int64_t ", "grid",
                         {wrapper.add("int64_t ", "grid_x"),
                          wrapper.add("int64_t ", "grid_y"),
                          wrapper.add("int64_t ", "grid_z")});
    body += "  call.grid = grid;\n  call.grid_rank = 3;\n";
  }
  if (pass == Pass::Backward) {
    wrapper.declareArray(tensorType, "incoming",
                         wrapper.addTensors("grad_out", own));
    Words outgoing;
    for (auto [i, parameter] : llvm::enumerate(declaration.parameters))
      outgoing.push_back(
          isWanted[i] ? wrapper.add(tensorType,
                                    "grad_" + nameInHeader(parameter.name, i))
                      : "NULL");
    wrapper.declareArray(tensorType, "outgoing", outgoing);
  }
  if (pass == Pass::Backward || declaration.form == FunctionForm::Tensors) {
    body += "  call.scratch = " +
            wrapper.add("const normc_allocator *", "scratch") + ";\n";
  }
  if (std::string pinned = findScheduleWithMargin(function); !pinned.empty())
    body += "  call.schedule = " + quote(pinned) + ";\n";
  body += "  call.stream = " + wrapper.add("void *", "stream") + ";\n";

  wrapper.locals +=
      formatv("  normc_call call = {{0};\n  normc_kernel *kernel = NULL;\n"
              "  normc_error *error = normc_artifact_embedded(\n      "
              "{0}_artifact_, sizeof {0}_artifact_, &{0}_kernel_, &kernel);\n",
              base);
  if (pass == Pass::Plain)
    return wrapper.write(
        c, base,
        body + "  return error ? error : normc_launch(kernel, &call);\n");
  wrapper.declareArray("const uint8_t ", "wanted", wanted);
  wrapper.locals += "  const normc_derivative *derivative = NULL;\n";
  body += "  if (!error)\n    error = normc_differentiate(kernel, &call, "
          "wanted, &derivative);\n  return error ? error : ";
  if (pass == Pass::Forward)
    wrapper.write(c, base + "_forward",
                  body + "normc_launch_forward(derivative, &call);\n");
  else
    wrapper.write(
        c, base + "_backward",
        body +
            "normc_launch_backward(derivative, &call, incoming, outgoing);\n");
}

std::string embed(const std::string &base, const std::string &bytes) {
  std::string text = formatv("\nstatic normc_kernel *{0}_kernel_;\nstatic "
                             "const unsigned char {0}_artifact_[] = {{",
                             base);
  for (auto [i, byte] : llvm::enumerate(bytes))
    text += (i % 24 ? "" : "\n") +
            std::to_string(static_cast<unsigned char>(byte)) + ",";
  return text + "\n};\n";
}

constexpr const char *banner =
    "/* Generated by normc {0}. Link it with libnormc_rt. */\n\n";
constexpr const char *countGiven = R"(
static inline size_t count_given(const DLTensor *const *results, size_t count) {
  while (count > 0 && !results[count - 1])
    --count;
  return count;
}
)";

} // namespace

CSource writeCSource(const ArtifactFile &file, const std::string &stem) {
  std::string prefix = stem;
  llvm::replace_copy_if(
      stem, prefix.begin(), [](char c) { return StringRef("-. ").contains(c); },
      '_');
  if (!isCName(prefix) || prefix == "normc")
    refuseArgument("the functions are named after the file, so '" + stem +
                   "' must be a C name other than normc");
  std::string guard = "NORMC_GENERATED_" + prefix + "_H";
  CSource c{formatv(banner, file.producer), formatv(banner, file.producer)};
  c.header +=
      formatv("#ifndef {0}\n#define {0}\n\n#include <normc/normc.h>\n\n#ifdef "
              "__cplusplus\nextern \"C\" {{\n#endif\n",
              guard);
  c.source += "#include \"" + stem + ".h\"\n\n#include <math.h>\n";
  if (llvm::any_of(file.functions, [](const StoredFunction &each) {
        return each.declaration.hasResults();
      }))
    c.source += countGiven;

  std::set<std::string> names;
  for (const StoredFunction &function : file.functions) {
    std::string base = prefix + "_" + function.declaration.name;
    if (!isCName(base))
      refuseArgument(
          "'" + function.declaration.name +
          "' is no C name; give the kernel a \"name\" in a manifest");
    for (const char *suffix :
         {"", "_artifact_", "_kernel_", "_forward", "_backward"})
      if (bool isUsed = !function.derivatives.empty() ||
                        !StringRef(suffix).ends_with("ward");
          isUsed && !names.insert(base + suffix).second)
        refuseArgument("two kernels would both define " + base + suffix +
                       "; give one another name");
    c.header += "\n" + comment(describeCalls(function));
    c.source +=
        embed(base, ArtifactFile{file.producer, {function}}.serialise());
    writeFunction(c, function, base, Pass::Plain);
    if (function.derivatives.empty())
      continue;
    c.header +=
        "\n/* The same, and it fills the saved tensors for the backward. */\n";
    writeFunction(c, function, base, Pass::Forward);
    c.header += "\n/* Takes the forward's arguments and results again. Of "
                "those that it does not\n"
                " * read, a result may be NULL, and an argument may have NULL "
                "data. A gradient has its\n * operand's dtype";
    c.header +=
        function.declaration.form == FunctionForm::Rows
            ? "; all those summed over rows may be float32 instead. */\n"
            : " and memory format. */\n";
    writeFunction(c, function, base, Pass::Backward);
  }
  c.header += "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
  return c;
}

} // namespace normc

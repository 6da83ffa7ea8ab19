#include "tools/normc/Value.h"

#include "tools/normc/Error.h"
#include "tools/normc/Text.h"

#include <unistd.h>

namespace normc::cli {

static bool isQuoted(std::string_view text) {
  return text.size() >= 2 && text.find_first_of("'\"") == 0 &&
         text.back() == text.front();
}

/// An identifier, in which hyphens are allowed too.
static bool isWord(std::string text) {
  std::replace(text.begin() + 1, text.end(), '-', '_');
  return isIdentifier(text);
}

static std::optional<Value> parseNumeral(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-"))
    text.remove_prefix(1);
  if (std::optional<int64_t> integer = parseNumber<int64_t>(text))
    return *integer;
  std::optional<double> real = parseNumber<double>(text);
  if (!real)
    return std::nullopt;
  if (boost::all(text.substr(text.starts_with('-')), boost::is_digit()))
    throw Error("the integer does not fit in 64 bits");
  return *real;
}

static DType parseElementType(std::string_view name) {
  if (std::optional<DType> dtype = dtypeNamed(name))
    return *dtype;
  std::vector<std::string> names;
  names.reserve(allDTypes.size());
  for (const DTypeInfo &info : allDTypes)
    names.emplace_back(info.shortName);
  throw Error("unknown dtype '", name, "'; the dtypes are ", listOf(names));
}

static TensorType parseSignature(std::string_view text, size_t bracket) {
  TensorType type{parseElementType(text.substr(0, bracket)), {}};
  if (std::string_view format = ":channels_last"; text.ends_with(format)) {
    type = parseSignature(text.substr(0, text.size() - format.size()), bracket);
    if (type.shape.size() < 2 || !type.strides.empty())
      throw Error("channels_last needs two axes or more, and no strides");
    type.strides.assign(type.shape.size(), 1);
    uint64_t stride = std::max<int64_t>(type.shape[1], 2 * (type.shape[1] < 0));
    for (size_t axis = type.shape.size(); axis-- > 0;)
      if (axis != 1) {
        type.strides[axis] = static_cast<int64_t>(stride);
        // Beside an open extent, strides give only an order.
        stride *=
            type.shape[axis] < 0 ? 2 : std::max<int64_t>(type.shape[axis], 1);
      }
    return type;
  }
  if (!text.ends_with(']'))
    throw Error("the signature does not end in ']'; quote it for the shell");
  if (size_t split = text.find("]:[");
      split != std::string::npos && split > bracket) {
    type = parseSignature(text.substr(0, split + 1), bracket);
    for (const std::string &item :
         splitAtCommas(text.substr(split + 3, text.size() - split - 4))) {
      std::optional<int64_t> stride = parseNumber<int64_t>(item);
      if (!stride)
        throw Error("'", item, "' is not a stride; write a number of elements");
      type.strides.push_back(*stride);
    }
    if (type.strides.size() != type.shape.size())
      throw Error("the signature needs one stride for each axis");
    return type;
  }
  std::string_view axes = text.substr(bracket + 1, text.size() - bracket - 2);
  if (boost::all(axes, boost::is_space()))
    return type;
  for (const std::string &axis : splitAtCommas(axes)) {
    std::optional<int64_t> extent = axis == "?" ? anyExtent : parseExtent(axis);
    if (!extent)
      throw Error("'", axis, "' is not an extent; write a whole number or ?");
    type.shape.push_back(*extent);
  }
  return type;
}

Value parseValue(const std::string &text) {
  if (text.empty())
    throw Error("the value is missing");
  if (isQuoted(text))
    return text.substr(1, text.size() - 2);
  if (text == "None")
    return nullptr;
  // In any case, because the string "false" would count as true.
  if (boost::iequals(text, "True") || boost::iequals(text, "False"))
    return boost::iequals(text, "True");
  if (std::optional<DType> dtype = dtypeNamed(text))
    return *dtype;
  if (std::optional<Value> number = parseNumeral(text))
    return *number;
  if (text.starts_with('(') && text.ends_with(')')) {
    std::vector<int64_t> items;
    std::string list =
        text.substr(1, text.size() - (text.ends_with(",)") ? 3 : 2));
    for (const std::string &item : splitAtCommas(list)) {
      std::optional<int64_t> integer = parseNumber<int64_t>(item);
      if (!integer)
        throw Error("a tuple holds integers, not '", item, "'");
      items.push_back(*integer);
    }
    return items;
  }
  if (std::optional<TensorSource> source = TensorSource::parse(text)) {
    if (access(source->path.c_str(), F_OK) != 0 && errno == ENOENT)
      throw Error("there is no file '", source->path, "'");
    return *source;
  }
  if (size_t bracket = text.find('[');
      bracket != std::string::npos && isIdentifier(text.substr(0, bracket)))
    return parseSignature(text, bracket);
  if (text.starts_with('*'))
    throw Error("write a pointer as a tensor's signature, as in 'f16[?,4096]'");
  if (isWord(text))
    return text;
  throw Error("this is not a number, a signature or the name of a .npy or "
              ".safetensors file; for a string, write \"'",
              text, "'\"");
}

} // namespace normc::cli

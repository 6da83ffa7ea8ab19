// NumPy's .npy format: a magic string, a version, a header that is a Python
// dictionary literal, then the elements.

#include "tools/normc/Formats.h"

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <nlohmann/json.hpp>
#include <numeric>

namespace normc::cli {

using Json = nlohmann::json;

/// NumPy's code for a dtype, less the byte order: "f4".
static std::string typeCodeOf(DType dtype) {
  if (dtype == DType::Bool)
    return "b1";
  if (isFloat(dtype))
    return concat('f', bytesOf(dtype));
  return concat(isSigned(dtype) ? 'i' : 'u', bytesOf(dtype));
}

static DType parseDType(const Json &field) {
  if (!field.is_string())
    throw Error("it holds a structured array, which is not supported");
  std::string descr = field;
  std::string code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const DTypeInfo &info : allDTypes)
    if (npyCanHold(info.dtype) && typeCodeOf(info.dtype) == code)
      return info.dtype;
  // This is what numpy.save makes of ml_dtypes' bfloat16.
  if (code == "V2")
    throw Error("its dtype is ", quote(descr),
                ", two bytes of no known type. A .npy file cannot name "
                "bfloat16: use a .safetensors file");
  throw Error("its dtype ", quote(descr),
              " is not supported; use bool, an integer type, float16, "
              "float32 or float64");
}

/// Respells `{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }`.
static std::string toJson(std::string_view python) {
  std::string json;
  for (char c : python) {
    if (c == ')' || c == '}')
      boost::trim_right_if(json, boost::is_any_of(", \t\r\n"));
    json += c == '\'' ? '"' : c == '(' ? '[' : c == ')' ? ']' : c;
  }
  boost::replace_all(json, "True", "true");
  boost::replace_all(json, "False", "false");
  return json;
}

static Json readHeader(InputFile &file) {
  if (file.readHeader(npyMagic.size()) != npyMagic)
    throw Error("it is not a .npy file: NumPy's magic string is missing");
  uint64_t major = file.readInteger(1);
  uint64_t minor = file.readInteger(1);
  if (major < 1 || major > 3 || minor != 0)
    throw Error(".npy format version ", major, ".", minor,
                " is not supported; 1.0, 2.0 and 3.0 are");
  constexpr uint64_t maxHeaderSize = 1 << 20;
  uint64_t size = file.readInteger(major == 1 ? 2 : 4);
  if (size > maxHeaderSize)
    throw Error("damaged header: it claims ", size, " bytes; the limit is ",
                maxHeaderSize);
  std::string text = boost::trim_copy(file.readHeader(size));
  Json header = Json::parse(toJson(text), nullptr, /*allow_exceptions=*/false);
  if (!header.contains("descr") || header.size() != 3 ||
      !header["fortran_order"].is_boolean())
    throw Error("damaged header: ", quote(text),
                " is not a dictionary of descr, fortran_order and shape");
  return header;
}

static void swapByteOrder(Tensor &tensor) {
  std::span<char> bytes = tensor.getBytes();
  size_t width = bytesOf(tensor.getType().dtype);
  for (size_t offset = 0; offset < bytes.size(); offset += width)
    std::ranges::reverse(bytes.subspan(offset, width));
}

/// The row-major equal of a tensor whose bytes are in column-major order.
static Tensor fromFortranOrder(const Tensor &source) {
  const TensorType &type = source.getType();
  Tensor result(type, Contents::Elements);
  std::vector<int64_t> strides(type.shape.size());
  std::exclusive_scan(type.shape.rbegin(), type.shape.rend(), strides.rbegin(),
                      int64_t{1}, std::multiplies());
  int64_t width = bytesOf(type.dtype);
  std::string_view bytes = source.getBytes();

  std::vector<int64_t> index(type.shape.size(), 0);
  int64_t position = 0;
  for (size_t offset = 0; offset < bytes.size(); offset += width) {
    std::memcpy(&result.getBytes()[position * width], &bytes[offset], width);
    // Count `index` up like an odometer whose first axis turns fastest.
    for (size_t axis = 0; axis < index.size(); ++axis) {
      position += strides[axis];
      if (++index[axis] < type.shape[axis])
        break;
      position -= strides[axis] * index[axis];
      index[axis] = 0;
    }
  }
  return result;
}

Tensor readNpy(InputFile &file, Contents contents) {
  const Json header = readHeader(file);
  TensorType type{parseDType(header["descr"]), parseCounts(header, "shape")};
  file.expectData(type.byteSize());
  Tensor tensor(type, contents);
  if (contents == Contents::TypeOnly)
    return tensor;
  file.readData(0, tensor.getBytes());
  if (header["descr"].get<std::string>().starts_with('>'))
    swapByteOrder(tensor);
  if (header["fortran_order"] == true)
    return fromFortranOrder(tensor);
  return tensor;
}

std::string encodeNpyHeader(const TensorType &type) {
  std::string header =
      concat("{'descr': '", bytesOf(type.dtype) == 1 ? '|' : '<',
             typeCodeOf(type.dtype), "', 'fortran_order': False, 'shape': (");
  for (int64_t extent : type.shape)
    header += concat(extent, ",");
  header += ")}";

  // The format pads so that the elements can be mapped with 64-byte alignment.
  // The limit on axes keeps the header within version 1.0's two-byte length.
  constexpr size_t alignment = 64;
  constexpr size_t prefixSize = npyMagic.size() + 4;
  while ((prefixSize + header.size() + 1) % alignment != 0)
    header += ' ';
  header += '\n';
  return concat(npyMagic, '\1', '\0', static_cast<char>(header.size() & 0xff),
                static_cast<char>(header.size() >> 8), header);
}

} // namespace normc::cli

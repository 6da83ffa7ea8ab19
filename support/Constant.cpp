#include "support/Constant.h"

#include <charconv>

namespace normc {
namespace {

struct Printer {
  std::string operator()(None) const { return "None"; }
  std::string operator()(bool value) const { return value ? "True" : "False"; }
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(double value) const {
    std::array<char, 32> digits{};
    std::string text(digits.data(),
                     std::to_chars(digits.begin(), digits.end(), value).ptr);
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }
  std::string operator()(const std::string &value) const {
    return "'" + value + "'";
  }
  std::string operator()(DType value) const {
    return std::string(nameOf(value));
  }
  std::string operator()(const Integers &items) const {
    std::string text;
    for (int64_t item : items)
      text += (text.empty() ? "" : ", ") + std::to_string(item);
    return "(" + text + (items.size() == 1 ? ",)" : ")");
  }
};

} // namespace

std::string toString(const Constant &constant) {
  return std::visit(Printer(), constant);
}

} // namespace normc

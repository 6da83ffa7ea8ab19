// Python compares names in Unicode's form NFKC, so that two spellings may be
// one name.

#include "compiler/Frontend/Lexer.h"

#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/UnicodeCharRanges.h"

#include <array>

using namespace llvm;

namespace normc::frontend {

std::string respellGreekSymbols(StringRef name) {
  // Mu, beta, theta, phi, pi, kappa, rho and epsilon, in two bytes each.
  constexpr StringLiteral
      symbols = "\u00B5\u03D0\u03D1\u03D5\u03D6\u03F0\u03F1\u03F5",
      letters = "\u03BC\u03B2\u03B8\u03C6\u03C0\u03BA\u03C1\u03B5";
  std::string text = name.str();
  for (size_t i = 0; i < symbols.size(); i += 2)
    for (size_t at = 0;
         (at = text.find(symbols.substr(i, 2), at)) != std::string::npos;)
      text.replace(at, 2, letters.substr(i, 2));
  return text;
}

bool hasVariantLetter(StringRef name) {
  static constexpr auto ranges = std::to_array<sys::UnicodeCharRange>(
      {{0xAA, 0xAA},     {0xBA, 0xBA},      {0x132, 0x133},   {0x13F, 0x140},
       {0x149, 0x149},   {0x17F, 0x17F},    {0x1C4, 0x1CC},   {0x1F1, 0x1F3},
       {0x2B0, 0x2B8},   {0x2E0, 0x2E4},    {0x3D2, 0x3D4},   {0x3F2, 0x3F2},
       {0x3F4, 0x3F4},   {0x3F9, 0x3F9},    {0x1D2C, 0x1D6A}, {0x1D9B, 0x1DBF},
       {0x2071, 0x209C}, {0x2102, 0x217F},  {0x2C7C, 0x2C7D}, {0xF900, 0xFDFF},
       {0xFE70, 0xFFDC}, {0x1D400, 0x1D7FF}});
  sys::UnicodeCharSet variants(ranges);
  const UTF8 *next = name.bytes_begin();
  for (UTF32 code = 0; next != name.bytes_end() &&
                       convertUTF8Sequence(&next, name.bytes_end(), &code,
                                           strictConversion) == conversionOK;)
    if (variants.contains(code))
      return true;
  return false;
}

} // namespace normc::frontend

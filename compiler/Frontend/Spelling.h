// Python compares names in Unicode's form NFKC, so that two spellings may be
// one name.

#ifndef NORMC_COMPILER_FRONTEND_SPELLING_H
#define NORMC_COMPILER_FRONTEND_SPELLING_H

#include "llvm/ADT/StringRef.h"

namespace normc::frontend {

/// With mu for the micro sign, and likewise for the symbols that are Greek
/// letters. The result has as many bytes.
std::string respellGreekSymbols(llvm::StringRef name);

/// Whether it has a subscript, a ligature, a styled letter or the like.
bool hasVariantLetter(llvm::StringRef name);

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_SPELLING_H

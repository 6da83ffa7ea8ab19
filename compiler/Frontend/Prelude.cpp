// The functions of `normc.language` that are written in the language itself.

#include "compiler/Frontend/Builtins.h"

namespace normc::frontend {

static constexpr llvm::StringLiteral source = R"(
import normc
import normc.language as nl

@normc.jit
def zeros_like(input):
    return nl.zeros(input.shape, input.dtype)

@normc.jit
def _halves(number):
    wide = nl.cast(number, nl.uint64)
    return wide.to(nl.uint32), (wide >> 32).to(nl.uint32)

# Philox 4x32 (Salmon et al., 2011), with the offset as its counter.
@normc.jit
def randint(seed, offset, n_rounds=10):
    key0, key1 = _halves(seed)
    a, b = _halves(offset)
    c = d = nl.cast(0, nl.uint32)
    if offset.dtype.primitive_bitwidth <= 32:
        b = c
    for _ in nl.static_range(n_rounds):
        low_a, high_a = _halves(a.to(nl.uint64) * 0xD2511F53)
        low_c, high_c = _halves(c.to(nl.uint64) * 0xCD9E8D57)
        a, b, c, d = high_c ^ b ^ key0, low_c, high_a ^ d ^ key1, low_a
        key0, key1 = key0 + 0x9E3779B9, key1 + 0xBB67AE85
    return a

@normc.jit
def rand(seed, offset, n_rounds=10):
    bits = randint(seed, offset, n_rounds).to(nl.int32)
    # The float32 just below 2 ** -31 keeps the largest result below 1.
    return (bits ^ (bits >> 31)).to(nl.float32) * ((1 - 2 ** -24) * 2 ** -31)
)";

const std::shared_ptr<const Module> &getPrelude() {
  static const auto &prelude = *new std::shared_ptr<const Module>(
      llvm::cantFail(Module::parse("<normc.language>", source)));
  return prelude;
}

} // namespace normc::frontend

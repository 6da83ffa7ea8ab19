#include "compiler/Frontend/Budget.h"

using namespace llvm;

namespace normc::frontend {
namespace {

constexpr int maxDepth = 400;
constexpr size_t maxSteps = 200'000;
constexpr size_t maxOperations = 1'000'000;
constexpr size_t maxSpentBytes = size_t{2} << 30;
constexpr size_t maxHeldBytes = 256 << 20;

constexpr StringLiteral expanded =
    "with its helpers inlined and its loops unrolled, the kernel ";

size_t weighAll(ArrayRef<Object> objects) {
  constexpr size_t allocationBytes = 128;
  size_t bytes = allocationBytes;
  for (const Object &object : objects)
    bytes += weigh(object);
  return bytes;
}

size_t weighContent(const Object &object) {
  if (const auto *text = object.constant<std::string>())
    return text->size();
  if (const auto *symbol = object.as<Symbol>())
    return symbol->path.size();
  if (const auto *lost = object.as<Unbound>())
    return lost->reason.size();
  if (const auto *tuple = object.as<Tuple>())
    return weighAll(tuple->items);
  if (const auto *block = object.as<BlockPointer>())
    return weighAll(block->parts);
  if (const auto *range = object.as<Range>())
    return weighAll(range->bounds);
  if (const auto *array = object.as<Array>())
    return array->dims.size() * sizeof(Dim);
  const auto *method = object.as<BoundBuiltin>();
  return method ? weighAll(method->receiver) : 0;
}

} // namespace

size_t weigh(const Object &object) {
  return sizeof(Object) + weighContent(object);
}

Budget::Budget(mlir::OpBuilder &builder) : builder(builder) {
  builder.setListener(this);
}

Budget::~Budget() { builder.setListener(nullptr); }

Error Budget::countStep(SourceLoc loc) {
  if (depth > maxDepth)
    return errorAt(loc, "calls and expressions are nested more than " +
                            Twine(maxDepth) + " deep here");
  if (++steps > maxSteps)
    return errorAt(loc, expanded + "has more than " + Twine(maxSteps) +
                            " expressions");
  return spend(loc, 0);
}

Error Budget::spend(SourceLoc loc, size_t bytes) {
  if (operations > maxOperations)
    return errorAt(loc, expanded + "has more than " + Twine(maxOperations) +
                            " operations");
  spentBytes += bytes;
  if (spentBytes > maxSpentBytes)
    return errorAt(loc, expanded + "is too much work to compile: it repeats a "
                                   "very long block, tuple, string or name");
  return Error::success();
}

Error Budget::hold(SourceLoc loc, size_t bytes, size_t freed) {
  heldBytes = heldBytes - std::min(freed, heldBytes) + bytes;
  if (heldBytes > maxHeldBytes)
    return errorAt(loc, "the kernel's tuples and strings take more than " +
                            Twine(maxHeldBytes >> 20) + " MiB at once");
  return Error::success();
}

} // namespace normc::frontend

#include "compiler/Norm/Jvp.h"

#include "compiler/Norm/Adjoints.h"
#include "compiler/Norm/Arithmetic.h"
#include "compiler/Norm/Functions.h"

using namespace mlir;

namespace normc {

LogicalResult turnIntoTangent(func::FuncOp function, ArrayRef<Type> tangents,
                              size_t count) {
  Block &body = function.front();
  DenseSet<Operation *> own(llvm::from_range, llvm::make_pointer_range(body));
  SmallVector<unsigned> wanted, ofSeeds;
  SmallVector<Value> given, seeds;
  for (auto [i, type] : llvm::enumerate(tangents))
    if (type) {
      wanted.push_back(i);
      given.push_back(addArgument(function, type,
                                  function.getArgAttr(i, norm::dimsAttrName)));
    }
  SmallVector<Attribute> dims;
  for (auto [i, type] :
       llvm::enumerate(function.getResultTypes().take_front(count))) {
    Value &seed = seeds.emplace_back();
    if (!isa<FloatType>(type))
      continue;
    ofSeeds.push_back(body.getNumArguments());
    dims.push_back(function.getResultAttr(i, norm::dimsAttrName));
    seed = addArgument(function, type, dims.back());
  }

  OpBuilder b(body.getTerminator());
  FailureOr<SmallVector<Value>> values = emitAdjoints(b, body, wanted, seeds);
  if (failed(values))
    return failure();
  body.getTerminator()->setOperands(*values);
  values = emitAdjoints(b, body, ofSeeds, given);
  if (failed(values))
    return failure();

  BitVector unread(body.getNumArguments());
  for (auto [value, seed] : llvm::zip(*values, ofSeeds)) {
    value = convertFloat(b, value, body.getArgument(seed).getType());
    unread.set(seed);
  }
  setResults(function, *values, dims);
  // The caller may still hold the function's own values.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (!own.contains(&op) && isOpTriviallyDead(&op))
      op.erase();
  return function.eraseArguments(unread);
}

} // namespace normc

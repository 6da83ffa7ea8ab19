#include "compiler/Frontend/Torch/Signature.h"

#include "compiler/Frontend/Frontend.h"
#include "compiler/Frontend/Interpreter.h"
#include "compiler/Norm/Functions.h"

using namespace mlir;

namespace normc::frontend {
namespace {

/// By falling stride. An expanded dimension has no place in memory.
void findMemoryOrder(Tensors &t, Array &array, int32_t operand) {
  std::vector<std::pair<Size, const Dim *>> strides;
  for (auto [i, dim] : llvm::enumerate(array.dims)) {
    if (dim.axes.empty())
      continue;
    Size stride =
        t.sizes.leaf(Formula::Stride, operand, static_cast<int32_t>(i));
    if (!t.sizes.pinForFormat(stride.apply(Formula::Equal, 0)))
      strides.emplace_back(stride.getExample() < 0 ? stride * -1 : stride,
                           &dim);
  }
  std::ranges::sort(strides, {}, [](const auto &each) {
    return std::pair(-each.first.getExample(), each.second);
  });
  array.order.clear();
  for (auto [i, each] : llvm::enumerate(strides)) {
    if (i)
      t.sizes.pinForFormat(
          strides[i - 1].first.apply(Formula::Less, each.first));
    llvm::append_range(array.order, each.second->axes);
  }
}

Object addArgument(Tensors &t, Block &body, const ArgumentType &type) {
  if (const auto *integers = std::get_if<Integers>(&type.constant)) {
    Tuple tuple;
    for (int64_t item : *integers)
      tuple.items.push_back(constantObject(item));
    return {tuple};
  }
  if (type.kind == ArgumentType::Known)
    return {type.constant};
  auto operand = static_cast<int32_t>(body.getNumArguments());
  if (type.isTensor()) {
    Array array = addTensorArgument(t, body, type.dtype);
    findMemoryOrder(t, array, operand);
    return {array};
  }
  bool isInteger = type.kind == ArgumentType::Integer;
  Value value =
      body.addArgument(t.e.typeOf(isInteger ? DType::Int64 : DType::Float64),
                       t.e.builder.getLoc());
  Size bits = t.sizes.leaf(Formula::Number, operand);
  if (isInteger)
    return {bits};
  return {Real{value, std::bit_cast<double>(bits.getExample()), {bits}}};
}

/// Gives the axes their final numbers, in the order of their first use.
class Numbering {
public:
  explicit Numbering(Tensors &t) : t(t) {}

  Axes apply(ArrayRef<Axis> axes) {
    Axes numbered;
    for (Axis axis : t.axes.resolve(axes)) {
      auto [entry, isNew] = numbers.try_emplace(axis, extents.size());
      if (isNew)
        extents.push_back(t.axes.extentOf(axis).getId());
      numbered.push_back(entry->second);
    }
    return numbered;
  }

  Attribute apply(const Array &array) {
    norm::Dims dims;
    for (const Dim &dim : array.dims)
      dims.push_back(apply(dim.axes));
    return norm::toAttr(t.e.builder.getContext(), dims);
  }

  void apply(Operation &op) {
    if (!isa<norm::NormDialect>(op.getDialect()))
      return;
    for (NamedAttribute each : op.getAttrDictionary())
      if (auto axes = dyn_cast<DenseI32ArrayAttr>(each.getValue()))
        op.setAttr(each.getName(),
                   t.e.builder.getDenseI32ArrayAttr(apply(axes.asArrayRef())));
  }

  std::vector<FormulaId> extents;

private:
  Tensors &t;
  DenseMap<Axis, Axis> numbers;
};

/// Another program might have written what one reads.
llvm::Error checkIsOnlyWritten(Emitter &e, norm::ScatterOp scatter) {
  for (Value contents : {scatter.getTarget(), scatter.getResult()})
    for (Operation *user : contents.getUsers()) {
      bool isReturned = isa<func::ReturnOp>(user);
      if (user == scatter ? contents.hasOneUse()
                          : isReturned && contents == scatter.getResult() &&
                                contents.hasOneUse())
        continue;
      e.builder.setLoc(isReturned ? scatter.getLoc() : user->getLoc());
      return e.fail("a tensor whose rows are written by an index cannot also "
                    "be read or returned; split the function in two");
    }
  return llvm::Error::success();
}

/// Each is laid to the first write that depends on its operand. `names` has one
/// for each operand.
void findLostGradients(const Tensors::Storage &changed,
                       ArrayRef<StringRef> names, Typing &typing) {
  std::vector<int32_t> left = findSources(changed.element.value);
  for (const auto &[value, loc] : changed.writes)
    for (int32_t source : findSources(value)) {
      if (!std::erase(left, source))
        continue;
      typing.lostGradients.push_back(
          {source,
           describeAt(loc, "error",
                      "this writes into the argument '" +
                          names[changed.operand] +
                          "' a value that depends on '" + names[source] +
                          "', which needs a gradient, but none can flow back "
                          "through a changed argument; detach() the value or "
                          "write it under torch.no_grad(), and return it if "
                          "its gradient matters")});
    }
}

} // namespace

Array addTensorArgument(Tensors &t, Block &body, DType dtype) {
  auto operand = static_cast<int32_t>(body.getNumArguments());
  Value value = body.addArgument(t.e.typeOf(dtype), t.e.builder.getLoc());
  std::vector<Dim> dims(t.sizes.getExample()[operand].shape.size());
  for (auto [i, dim] : llvm::enumerate(dims))
    dim = t.addDim(
        t.sizes.leaf(Formula::Extent, operand, static_cast<int32_t>(i)));
  Array array = t.create({value, dtype}, dims);
  t.storages.back().operand = operand;
  return array;
}

void describeResult(Tensors &t, const Array &array, Typing &typing) {
  typing.results.push_back({.kind = ArgumentType::Array,
                            .dtype = array.dtype,
                            .rank = static_cast<int32_t>(array.dims.size())});
  ResultShape &shape = typing.shapes.emplace_back();
  shape.order = t.findOrder(array);
  shape.sources = findSources(t.read(array).value);
  for (const Dim &dim : array.dims)
    shape.extents.push_back(dim.extent.getId());
}

llvm::Error finishFunction(Tensors &t, func::FuncOp function,
                           ArrayRef<Array> inputs, ArrayRef<Array> results) {
  Emitter &e = t.e;
  Block &body = function.front();
  SmallVector<Value> values;
  for (const Array &array : results)
    values.push_back(e.cast(t.read(array), array.dtype).value);
  func::ReturnOp::create(e.builder, values);
  function.setType(e.builder.getFunctionType(body.getArgumentTypes(),
                                             ValueRange(values).getTypes()));
  Numbering numbering(t);
  for (const Array &input : inputs)
    function.setArgAttr(t.storages[input.storage].operand, norm::dimsAttrName,
                        numbering.apply(input));
  for (Operation &op : body)
    numbering.apply(op);
  for (auto [i, array] : llvm::enumerate(results))
    function.setResultAttr(i, norm::dimsAttrName, numbering.apply(array));
  // Splitting reductions adds more.
  if (numbering.extents.size() > maxAxes / 2)
    return e.fail("a tensor function has at most " + Twine(maxAxes / 2) +
                  " different axes, and each slice makes one; split it in two");
  function->setAttr(norm::extentsAttrName,
                    e.builder.getDenseI32ArrayAttr(numbering.extents));
  return llvm::Error::success();
}

llvm::Error emitTensorFunction(Emitter &e, func::FuncOp function,
                               const FunctionRef &kernel,
                               ArrayRef<ArgumentType> types, Example example,
                               Typing &typing) {
  Sizes sizes(std::move(example));
  Tensors t(e, sizes);
  e.tensors = &t;
  Block &body = function.front();
  std::vector<Object> arguments;
  std::vector<StringRef> names;
  for (auto [type, parameter] : llvm::zip(types, kernel.function->parameters)) {
    arguments.push_back(addArgument(t, body, type));
    names.resize(body.getNumArguments(), parameter.name);
  }
  Object returned = NORMC_TRY(Interpreter(e).run(kernel, arguments));
  NORMC_CHECK(t.checkLimits());

  const auto *tuple = returned.as<Tuple>();
  typing.returnsTuple = tuple != nullptr;
  std::vector<Array> results;
  for (const Object &item : tuple               ? Args(tuple->items)
                            : returned.isNone() ? Args()
                                                : Args(returned)) {
    if (!item.as<Array>())
      return e.fail("a tensor function must return a tensor or a tuple of "
                    "them, but this one returns " +
                    item.describe());
    describeResult(t, results.emplace_back(*item.as<Array>()), typing);
  }
  std::vector<Array> inputs;
  for (const Object &argument : arguments)
    if (const auto *array = argument.as<Array>())
      inputs.push_back(*array);
  for (const Array &input : inputs) {
    const Tensors::Storage &storage = t.storages[input.storage];
    if (storage.isChanged()) {
      typing.updated.push_back(storage.operand);
      results.push_back(input);
      if (isDifferentiable(input.dtype))
        findLostGradients(storage, names, typing);
    }
    if (storage.isScattered)
      typing.scattered.push_back(storage.operand);
  }
  if (results.empty())
    return e.fail("a tensor function must return a tensor, or change one of "
                  "its arguments in place");

  NORMC_CHECK(finishFunction(t, function, inputs, results));
  for (norm::ScatterOp scatter : body.getOps<norm::ScatterOp>())
    NORMC_CHECK(checkIsOnlyWritten(e, scatter));
  typing.formulas = sizes.getFormulas();
  return llvm::Error::success();
}

} // namespace normc::frontend

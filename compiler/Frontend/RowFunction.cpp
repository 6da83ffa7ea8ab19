// A row function's arguments and results.

#include "compiler/Frontend/Frontend.h"
#include "compiler/Frontend/Interpreter.h"
#include "compiler/Frontend/Rows.h"
#include "compiler/Frontend/Torch/Signature.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace normc::frontend {
namespace {

/// Any number of rows, of any width.
Example makeOpenExample(ArrayRef<ArgumentType> types) {
  constexpr int64_t any = 3;
  Example example;
  for (const ArgumentType &type : types) {
    bool isRow = type.kind == ArgumentType::Row;
    if (type.isTensor())
      example.push_back(
          {.shape = {any, isRow ? any : 1}, .isOpen = {true, isRow}});
    else if (type.kind != ArgumentType::Known)
      example.emplace_back();
  }
  return example;
}

class RowFunction {
public:
  RowFunction(Emitter &e, func::FuncOp function, Example example, bool maySlice)
      : e(e), function(function), sizes(std::move(example)), t(e, sizes),
        rows(t, function.front(), maySlice) {}

  llvm::Error emit(const FunctionRef &kernel, ArrayRef<ArgumentType> types,
                   Typing &typing) {
    llvm::SaveAndRestore own(e.rows, &rows);
    std::vector<Object> arguments;
    for (auto [type, parameter] : llvm::zip(types, kernel.function->parameters))
      arguments.push_back(addArgument(type, parameter));
    std::vector<Dim> leading = NORMC_TRY(broadcastRows());
    Object returned =
        NORMC_TRY(Interpreter(e).run(kernel, std::move(arguments)));

    const auto *tuple = returned.as<Tuple>();
    typing.returnsTuple = tuple != nullptr;
    for (const Object &item :
         tuple && !tuple->items.empty() ? Args(tuple->items) : returned)
      NORMC_CHECK(addResult(item));
    NORMC_CHECK(rows.check());
    std::vector<Array> results = convertResults(leading);
    if (rows.maySlice)
      for (const Array &result : results)
        describeResult(t, result, typing);
    NORMC_CHECK(finishFunction(t, function, inputs, results));
    if (rows.maySlice) {
      typing.formulas = sizes.getFormulas();
    } else {
      function->setAttr(norm::rowwiseAttrName, e.builder.getUnitAttr());
      typing.results = resultTypes;
    }
    return llvm::Error::success();
  }

private:
  Object addArgument(const ArgumentType &type, const Parameter &parameter) {
    Block &body = function.front();
    if (!type.isTensor()) {
      Object number = addNumberArgument(e, body, type, parameter);
      if (type.kind == ArgumentType::Integer)
        rows.addInteger(body.getArguments().back());
      return number;
    }
    const Array &array =
        inputs.emplace_back(addTensorArgument(t, body, type.dtype));
    Tensor element = t.read(array);
    if (type.kind == ArgumentType::PerRow || array.dims.empty())
      return {element};
    const Axes &columns = array.dims.back().axes;
    if (!rows.maySlice) {
      width = width.empty() ? columns : width;
      t.axes.unify(width, columns);
    }
    element.value = rows.spread(element.value, columns);
    return {element};
  }

  /// Returns all but the last dimension of each result.
  llvm::Expected<std::vector<Dim>> broadcastRows() {
    SmallVector<Array> arrays;
    for (Array array : inputs)
      if (!array.dims.empty()) {
        array.dims.pop_back();
        arrays.push_back(array);
      }
    if (arrays.empty())
      return t.failCall("a row function needs a tensor with at least one axis");
    auto broadcast = t.broadcast(arrays);
    if (!broadcast)
      return withNote(
          broadcast.takeError(),
          "note: those are the arguments' shapes without their last axes");
    return broadcast->first;
  }

  llvm::Error addResult(const Object &item) {
    const auto *groups = item.as<PerGroup>();
    if (!groups && !item.as<Tensor>() && !item.isLiteral())
      return e.fail("a row function must return rows or per-row scalars, "
                    "but this one returns " +
                    item.describe());
    Tensor result = groups ? groups->row : NORMC_TRY(e.toTensor(item));
    Value value = e.cast(result, result.dtype).value;
    if (groups)
      value = norm::PerGroupOp::create(e.builder, value, groups->size);
    values.push_back(value);
    resultTypes.push_back(
        {.kind = tile::isTile(value) ? ArgumentType::Row : ArgumentType::PerRow,
         .dtype = result.dtype,
         .group = groups ? groups->size : 1});
    return llvm::Error::success();
  }

  std::vector<Array> convertResults(const std::vector<Dim> &leading) {
    std::vector<std::vector<Dim>> shapes(values.size(), leading);
    for (auto [dims, value] : llvm::zip(shapes, values)) {
      Axes columns = rows.axesOf(value);
      dims.push_back({columns, t.axes.extentOf(columns)});
    }
    // It follows the values as they are replaced.
    auto holder = func::ReturnOp::create(e.builder, values);
    rows.convert();
    std::vector<Array> results;
    for (auto [value, type, dims] :
         llvm::zip(holder.getOperands(), resultTypes, shapes))
      results.push_back(t.create({value, type.dtype}, dims));
    holder.erase();
    return results;
  }

  Emitter &e;
  func::FuncOp function;
  Sizes sizes;
  Tensors t;
  Rows rows;
  std::vector<Array> inputs;
  /// Without slices, the axis of all rows.
  Axes width;
  SmallVector<Value> values;
  std::vector<ArgumentType> resultTypes;
};

/// Looks through a function and the helpers that it names.
class SliceFinder {
public:
  bool find(const FunctionRef &root) {
    add(root.module.get(), root.function);
    for (size_t next = 0; next < functions.size();) {
      auto [module, function] = functions[next++];
      add(module, function->body);
      for (const Parameter &parameter : function->parameters)
        if (parameter.defaultValue)
          pending.emplace_back(module, &*parameter.defaultValue);
      while (!pending.empty())
        if (auto [owner, expr] = pending.pop_back_val(); visit(owner, *expr))
          return true;
    }
    return false;
  }

private:
  void add(const Module *module, const Function *function) {
    functions.insert({module, function});
  }

  void add(const Module *module, ArrayRef<Stmt> statements) {
    for (const Stmt &statement : statements) {
      for (const Expr &expr : statement.exprs)
        pending.emplace_back(module, &expr);
      add(module, statement.body);
      add(module, statement.orElse);
    }
  }

  bool visit(const Module *module, const Expr &expr) {
    for (const Expr &operand : expr.operands)
      pending.emplace_back(module, &operand);
    if (const Module::Binding *binding = module->lookup(expr.dottedName())) {
      const Meaning &meaning = binding->meaning;
      if (const auto *local = std::get_if<const Function *>(&meaning))
        add(module, *local);
      if (const auto *helper = std::get_if<FunctionRef>(&meaning))
        add(helper->module.get(), helper->function);
      if (const auto *value = std::get_if<Expr>(&meaning);
          value && seen.insert(value).second)
        pending.emplace_back(module, value);
    }
    return expr.kind == Expr::Slice && !expr.operands.empty();
  }

  llvm::SetVector<std::pair<const Module *, const Function *>> functions;
  SmallVector<std::pair<const Module *, const Expr *>> pending;
  DenseSet<const Expr *> seen;
};

} // namespace

FunctionForm findFormOfCalls(const FunctionRef &kernel) {
  return kernel.function->form == FunctionForm::Rows &&
                 SliceFinder().find(kernel)
             ? FunctionForm::Tensors
             : kernel.function->form;
}

llvm::Error emitRowFunction(Emitter &e, func::FuncOp function,
                            const FunctionRef &kernel,
                            ArrayRef<ArgumentType> types, Example example,
                            Typing &typing) {
  bool maySlice = llvm::is_contained(
      llvm::map_range(types, std::mem_fn(&ArgumentType::kind)),
      ArgumentType::Array);
  return RowFunction(e, function,
                     maySlice ? std::move(example) : makeOpenExample(types),
                     maySlice)
      .emit(kernel, types, typing);
}

} // namespace normc::frontend

// Applies PyTorch's rules to the values of a tensor function, and builds the
// norm dialect for them.

#ifndef NORMC_COMPILER_FRONTEND_TORCH_TENSORS_H
#define NORMC_COMPILER_FRONTEND_TORCH_TENSORS_H

#include "compiler/Frontend/Builtins.h"
#include "compiler/Frontend/Torch/AxisTable.h"

namespace normc::frontend {

/// A tensor's dimensions as they lie in memory, from the outermost in.
using DimOrder = std::vector<int32_t>;

class Tensors {
public:
  Tensors(Emitter &emitter, Sizes &sizes)
      : e(emitter), sizes(sizes), axes(sizes) {}

  /// The memory that a tensor and its views share.
  struct Storage {
    struct Write {
      /// The contents after it.
      mlir::Value value;
      SourceLoc loc;
    };

    bool isChanged() const { return !writes.empty(); }

    Tensor element;
    /// The argument that it is, or -1.
    int32_t operand = -1;
    /// The one that `view` has made it of, in a layout that PyTorch's would
    /// refuse, or -1. Rows that an index picks are written to that.
    int32_t viewed = -1;
    std::vector<Write> writes;
    /// Some of its rows have been written by an index.
    bool isScattered = false;
    /// It is a slice of another, or has one. A change to either would have to
    /// show in both.
    bool isShared = false;
    /// An argument has a view that PyTorch would make a copy, unless the
    /// argument is dense.
    bool mayHaveCopy = false;
    /// It was made under `torch.no_grad()`.
    bool isDetached = false;
  };

  /// For a mistake in the shapes or numbers of the call.
  llvm::Error failCall(const llvm::Twine &message) const;
  /// Fails if the function has grown past its limits.
  llvm::Error checkLimits() const;

  // Arrays.cpp

  /// A tensor with memory of its own. An empty order is the contiguous one.
  Array create(Tensor element, std::vector<Dim> dims,
               const DimOrder &order = {});
  /// Another value, in the shape and the memory format of `like`.
  Array createLike(Tensor element, const Array &like);
  Tensor read(const Array &array) const;
  /// Marks another view of the same storage as such.
  Object view(Array array) const {
    array.isDetached |= isDetached;
    return {std::move(array)};
  }
  Dim addDim(Size extent) { return {axes.add(extent), extent}; }
  Axes listAxes(llvm::ArrayRef<Dim> dims) const;
  DimOrder findOrder(const Array &array) const;
  /// Gives them the same axes where their dimensions meet, which may replace
  /// some. Returns the shape and the memory format of a pointwise result.
  llvm::Expected<std::pair<std::vector<Dim>, DimOrder>>
  broadcast(llvm::MutableArrayRef<Array> arrays);
  /// The same elements along a new axis, in the place of `from`.
  Array window(const Array &array, llvm::ArrayRef<Axis> from, const Dim &to,
               Size start, int64_t step = 1);
  /// The same tensor with axes that no other has.
  Array rename(Array array);
  /// Writes `value` into `target`, as `+=` does. With `casts` it may be of any
  /// dtype, as for `copy_`.
  llvm::Expected<Object> assign(const Array &target, const Object &value,
                                bool casts = false);
  /// Fails unless `target` may be changed in place.
  llvm::Error checkChange(const Array &target);
  /// What a write puts into `target`. Under `no_grad` or through `data`, no
  /// gradient follows it.
  mlir::Value detachIfUntracked(const Array &target, mlir::Value value);

  // Numbers.cpp

  /// A constant, if it is one.
  Object wrap(Size size) const;
  mlir::Value emit(Size size);
  llvm::Expected<Size> toSize(const Object &number, llvm::StringRef role);
  /// Makes constants of the Python numbers in it, for calls that have these.
  Object pin(Object value);
  /// What `if` makes of it: a constant, unless it is a tensor.
  Object decide(const Object &value);
  /// A Python number as an int64, a float64 or a bool.
  llvm::Expected<Tensor> toScalar(const Object &number);
  llvm::Expected<Object> toReal(const Object &number);
  /// On Python's numbers and tuples.
  llvm::Expected<Object> computeOnHost(Operator op, const Object &lhs,
                                       const Object &rhs);

  // Pointwise.cpp

  llvm::Expected<Object> binary(Operator op, const Object &lhs,
                                const Object &rhs);
  llvm::Expected<Object> unary(Operator op, const Object &operand);

  // Indexing.cpp

  llvm::Expected<Object> subscript(const Object &owner, const Object &index);

  // Members.cpp

  /// Nothing unless the name is PyTorch's, or Python's for a tensor function.
  llvm::Expected<std::optional<Object>> findSymbol(llvm::StringRef path);
  llvm::Expected<Object> getAttribute(const Array &array, llvm::StringRef name);

  Emitter &e;
  Sizes &sizes;
  AxisTable axes;
  std::vector<Storage> storages;
  /// Inside `with torch.no_grad()`.
  bool isDetached = false;

private:
  bool isDense(int32_t operand);
  /// Where a dimension lies in `array.order`, or -1.
  ptrdiff_t locate(const Array &array, size_t dim) const;
  /// False if the axes of `array` cannot be made those of `dims`.
  llvm::Expected<bool> join(std::vector<Dim> &dims, const Array &array);
};

/// "[8, 4096]", in the call at hand.
std::string describeDims(llvm::ArrayRef<Dim> dims);
/// As Object::describe, but with the items of a tuple.
std::string show(const Object &value);

// For the files that define PyTorch's functions.
llvm::ArrayRef<Builtin> getTorchPointwise();
llvm::ArrayRef<Builtin> getTorchReductions();
llvm::ArrayRef<Builtin> getTorchViews();
llvm::ArrayRef<Builtin> getTorchIndexing();
/// Those of Python and its `math`, which have the prefix "python_".
llvm::ArrayRef<Builtin> getHostBuiltins();
llvm::Expected<Array> arrayArg(Emitter &e, const Object &arg);
/// It may be negative. The result counts from 0.
llvm::Expected<size_t> dimArg(Emitter &e, const Object &arg, size_t rank);
/// The items of `f(1, 2)`, or of `f((1, 2))`.
Args listArg(const Object &arg);
struct Span {
  Size start, length;
  int64_t step;
};
/// By Python's rules.
llvm::Expected<Span> findSpan(Tensors &t, const Slice &slice, Size extent);
bool isEllipsis(const Object &index);
/// The contiguous order.
DimOrder listDims(size_t rank);
/// The order of `torch.channels_last`, if there is one for this rank.
DimOrder findChannelsLast(size_t rank);

/// The functions of PyTorch that are written with its others. Its names that
/// start with an underscore are its own.
const std::shared_ptr<const Module> &getTorchPrelude();

} // namespace normc::frontend

#endif // NORMC_COMPILER_FRONTEND_TORCH_TENSORS_H

// The passes on the norm dialect.

include "mlir/Pass/PassBase.td"

def Differentiate : Pass<"norm-differentiate", "::mlir::ModuleOp"> {
  let summary = "Derive the backward of a function, in reverse mode";
  let description = [{
    The function gains a result for each statistic that is saved, and
    `NAME_backward` appears beside it. That takes the arguments, the saved results,
    and a gradient for each result. It recomputes the rest. Casts pass gradients
    through unrounded.

    A row function's backward takes only the tensors that it reads. There a returned
    sum stands in for its unrounded value if that saves fewer bytes, its dtype holds
    the addends, and the backward only adds and multiplies with it, and takes no mean
    from it.
  }];
  let options = [
    ListOption<"wanted", "wanted", "unsigned", "The arguments to differentiate in">,
  ];
  let dependentDialects = ["::mlir::math::MathDialect", "::normc::tile::TileDialect"];
}

def FuseProducts : Pass<"norm-fuse-products", "::mlir::func::FuncOp"> {
  let summary = "Fuse a product into the sum that is its only use";
  let description = [{
    It is decided once, so a value has the same bits in every step that computes
    it, as a maximum's gradient needs. In `x * rsqrt(v) * w`, both products are
    marked `reassoc`, so that a step may multiply the two small factors first.
  }];
  let dependentDialects = ["::mlir::math::MathDialect"];
}

def RelaxFunctions : Pass<"norm-relax-functions", "::mlir::func::FuncOp"> {
  let summary = "Mark the elementary functions that only 16-bit results depend on";
  let description = [{
    A function is marked if all its uses reach a rounding to 16 bits through
    products, choices and sums. A sum does not count if its other term has a source
    in common with the function, as `x - tanh(x)` cancels. `Norm/Accuracy.h` has the
    marks. It is decided once, so a value has the same bits in every step.
  }];
}

def DetachShifts : Pass<"norm-detach-shifts", "::mlir::func::FuncOp"> {
  let summary = "Detach a maximum that no result depends on, but for its rounding";
  let description = [{
    A softmax subtracts its maximum, and is the same for any other number. The
    gradient through that is zero, and would take three reductions to find.
  }];
}

def CombineReductions : Pass<"norm-combine-reductions", "::mlir::func::FuncOp"> {
  let summary = "Join a mean and the sum of the squared distances from it";
  let description = [{
    One pass then finds both, however they are split, and the squares have no
    gradient in the mean. A sum over the count of its terms is a mean. A mean that is not subtracted from its own operand need
    not be exact, and becomes a sum and a division. Equal expressions must be one
    value.
  }];
}

def RefineMeans : Pass<"norm-refine-means", "::mlir::func::FuncOp"> {
  let summary = "Correct a plain, masked or weighted mean that is subtracted from its own terms";
  let description = [{
    If its weights add up to 1, the same mean of the differences is added to it.
    So a constant row gives zeros, and a row far from zero loses no more than the
    mean's last bit. That is left out where a constant row's sum is exact anyway.
    Equal expressions must be one value.
  }];
  let options = [
    Option<"length", "length", "int64_t", "INT64_MAX", "No sum has more terms">,
  ];
}

def ExposeOverflow : Pass<"norm-expose-overflow", "::mlir::func::FuncOp"> {
  let summary = "Divide by NaN in place of an infinity that comes from a sum of squares";
  let description = [{
    The row would otherwise come out as zeros. Only the use as a divisor changes,
    so a comparison or a result still sees the infinity.
  }];
}

def ExpandRows : Pass<"norm-expand-rows", "::mlir::func::FuncOp"> {
  let summary = "Turn a row function into a kernel with a program for each row";
  let description = [{
    The kernel's parameters are those of `RowLayout` in `support/Layout.h`. Every
    load precedes every store, so a result may be one of the inputs.

    With `looped`, the kernel is persistent: its programs share out the last
    `looped` leading axes in a grid-stride loop. A `summed` result becomes a buffer of
    float32 or float64 partial sums, one for each block, and its stride for the
    first looped axis steps from one block's to the next.
  }];
  let options = [
    Option<"rank", "rank", "unsigned", "1", "Leading axes">,
    Option<"length", "length", "int64_t", "0",
           "The length of the tiles: at least the width">,
    Option<"looped", "looped", "unsigned", "0", "Leading axes to loop over">,
    ListOption<"summed", "summed", "unsigned", "Results to sum over those axes">,
    Option<"adjacent", "adjacent", "bool", "false",
           "Give a program's iterations adjacent rows, rather than the programs of an iteration">,
    Option<"period", "period", "int64_t", "1",
           "What divides the programs that share the rows, and so the distance between the rows of one">,
  ];
  let dependentDialects = ["::normc::tile::TileDialect"];
}

// The passes that derive row functions from others.

include "mlir/Pass/PassBase.td"

def Differentiate : Pass<"tile-differentiate", "::mlir::ModuleOp"> {
  let summary = "Derive the backward of a row function, in reverse mode";
  let description = [{
    The function gains a result for each per-row scalar that is saved, and
    `NAME_backward` appears beside it. That takes the saved arguments and the
    plain scalars, the saved results, and a gradient for each result. It
    recomputes the rest. A returned sum stands in for its unrounded value if that
    saves fewer bytes, its dtype holds the addends, and the backward only adds and
    multiplies with it, and takes no mean from it. Casts pass gradients through unrounded.
  }];
  let options = [
    ListOption<"wanted", "wanted", "unsigned", "The arguments to differentiate in">,
  ];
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

def CombineReductions : Pass<"norm-combine-reductions", "::mlir::func::FuncOp"> {
  let summary = "Join a mean and the sum of the squared distances from it";
  let description = [{
    One pass then finds both, however they are split, and the squares have no
    gradient in the mean. A mean that is not subtracted from its own operand need
    not be exact, and becomes a sum and a division. Equal expressions must be one
    value.
  }];
}

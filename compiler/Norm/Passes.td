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

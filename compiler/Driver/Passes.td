// The passes that leave the tile dialect.

include "mlir/Pass/PassBase.td"

def LowerToThreads : Pass<"tile-lower-to-threads", "::mlir::ModuleOp"> {
  let summary = "Turn kernels with layouts into the code of one thread";
  let description = [{
    On a GPU, float32 `rsqrt`, `exp`, `tanh`, `sigmoid` and the division of tiles
    use the hardware's approximations. A sum marked `contract` fuses with a product.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"", "cpu, or an architecture such as sm_90 or gfx942">,
    Option<"threads", "threads", "int64_t", "1", "Threads in a program">,
    Option<"rows", "rows", "int64_t", "1", "Programs in a block or jammed on a CPU, or the rows of a split one">,
    Option<"blocks", "blocks", "int64_t", "1", "Blocks of a cluster that share a program's threads">,
    Option<"pdl", "pdl", "bool", "false",
           "Wait for the kernel ahead, for programmatic dependent launch">,
    Option<"prefetchRounds", "prefetch-rounds", "int64_t", "0",
           "Rounds by which a load in a loop is prefetched into the cache">,
    Option<"minBlocksPerSm", "min-blocks-per-sm", "int64_t", "0",
           "Blocks that must fit an SM, which limits their registers">,
    Option<"fencesShared", "fences-shared", "bool", "false",
           "Let a cluster's fence cover shared memory alone, which needs PTX 8.6">,
  ];
}

def ConvertThreadsToLLVM : Pass<"tile-convert-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Convert the arith and scf of per-thread code to the LLVM dialect";
}

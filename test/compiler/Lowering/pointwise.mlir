// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=2' -tile-lower-to-threads='target=sm_90 threads=32' | FileCheck %s --check-prefix=GPU
// RUN: normc-opt %s -tile-assign-layouts='vector=8 masked-lanes' -tile-lower-to-threads='target=x86-64-v3' | FileCheck %s --check-prefix=CPU

// GPU-LABEL: llvm.func @fuses_only_where_allowed
// GPU: llvm.intr.fmuladd
// GPU-NEXT: arith.addf
func.func @fuses_only_where_allowed(%x: !tile.ptr<f32>) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xf32>
  %square = arith.mulf %v, %v : tensor<64xf32>
  %fused = arith.addf %square, %v fastmath<contract> : tensor<64xf32>
  %apart = arith.addf %square, %fused : tensor<64xf32>
  tile.store %apart, %x[%at] : tensor<64xf32>
  return
}

// A scalar's quotient is exact, and a remainder always is.
// GPU-LABEL: llvm.func @divides
// GPU: arith.divf {{.*}} : f32
// GPU-COUNT-2: llvm.nvvm.div.full
// GPU-COUNT-4: scf.while
// CPU-LABEL: llvm.func @divides
// CPU: arith.divf {{.*}} : vector<8xf32>
// CPU: arith.remf {{.*}} : vector<8xf32>
func.func @divides(%x: !tile.ptr<f32>, %first: i64) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xf32>
  %s = tile.load %x[%first] : f32
  %ratio = arith.divf %s, %s : f32
  %all = tile.splat %ratio : tensor<64xf32>
  %quotient = arith.divf %v, %all : tensor<64xf32>
  %rest = arith.remf %quotient, %all : tensor<64xf32>
  tile.store %rest, %x[%at] : tensor<64xf32>
  return
}

// A GPU adds the top half of the grid's last extent, which is zero.
// GPU-LABEL: llvm.func @optimisation_barrier
// GPU: %[[TOP:.*]] = arith.shrui %arg3
// GPU: arith.trunci %[[TOP]]
// GPU: arith.addi {{.*}} : vector<2xi32>
// CPU-LABEL: llvm.func @optimisation_barrier
// CPU-NOT: arith.shrui
func.func @optimisation_barrier(%x: !tile.ptr<f32>) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xf32>
  %same = tile.opt_barrier %v : tensor<64xf32>
  tile.store %same, %x[%at] : tensor<64xf32>
  return
}

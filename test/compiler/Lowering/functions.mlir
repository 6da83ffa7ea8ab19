// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=2' -tile-lower-to-threads='target=sm_90 threads=32' | FileCheck %s --check-prefix=GPU
// RUN: normc-opt %s -tile-assign-layouts='vector=8 masked-lanes' -tile-lower-to-threads='target=x86-64-v3' | FileCheck %s --check-prefix=CPU --implicit-check-not=math. --implicit-check-not=llvm.call

// GPU-LABEL: llvm.func @exp
// GPU-COUNT-2: llvm.nvvm.ex2.approx
// CPU-LABEL: llvm.func @exp
// CPU: llvm.intr.fmuladd
func.func @exp(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xf32>
  %r = math.exp %v : tensor<64xf32>
  tile.store %r, %y[%at] : tensor<64xf32>
  return
}

// The hardware's approximations are for float32 alone.
// GPU-LABEL: llvm.func @precise_tanh
// GPU-NOT: approx
// GPU: llvm.intr.copysign
func.func @precise_tanh(%x: !tile.ptr<f64>, %y: !tile.ptr<f64>) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xf64>
  %r = math.tanh %v : tensor<64xf64>
  tile.store %r, %y[%at] : tensor<64xf64>
  return
}

// CPU-LABEL: llvm.func @log
// CPU: arith.sitofp
func.func @log(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xf32>
  %r = math.log %v : tensor<64xf32>
  tile.store %r, %y[%at] : tensor<64xf32>
  return
}

// CPU-LABEL: llvm.func @erf
// CPU: llvm.intr.copysign
func.func @erf(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xf32>
  %r = math.erf %v : tensor<64xf32>
  tile.store %r, %y[%at] : tensor<64xf32>
  return
}

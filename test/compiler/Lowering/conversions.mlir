// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=2' -tile-lower-to-threads='target=sm_90 threads=32' | FileCheck %s --check-prefix=NEW
// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=2' -tile-lower-to-threads='target=sm_75 threads=32' | FileCheck %s --check-prefix=OLD

// NEW-LABEL: llvm.func @widens_bfloat16
// NEW-NOT: llvm.fpext
// NEW: arith.shli
// NEW: arith.andi
func.func @widens_bfloat16(%x: !tile.ptr<bf16>, %y: !tile.ptr<f32>) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xbf16>
  %r = arith.extf %v : tensor<64xbf16> to tensor<64xf32>
  tile.store %r, %y[%at] : tensor<64xf32>
  return
}

// NEW-LABEL: llvm.func @rounds_to_bfloat16
// NEW: llvm.fptrunc {{.*}} to vector<2xbf16>
// OLD-LABEL: llvm.func @rounds_to_bfloat16
// OLD-NOT: llvm.fptrunc
// OLD: arith.constant dense<32767>
func.func @rounds_to_bfloat16(%x: !tile.ptr<f32>, %y: !tile.ptr<bf16>) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xf32>
  %r = arith.truncf %v : tensor<64xf32> to tensor<64xbf16>
  tile.store %r, %y[%at] : tensor<64xbf16>
  return
}

// NEW-LABEL: llvm.func @rounds_to_float8
// NEW: llvm.nvvm.ff.to.e4m3x2.rn
// OLD-LABEL: llvm.func @rounds_to_float8
// OLD: arith.constant dense<4.480000e+02>
func.func @rounds_to_float8(%x: !tile.ptr<f32>, %y: !tile.ptr<f8E4M3FN>) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xf32>
  %r = arith.truncf %v : tensor<64xf32> to tensor<64xf8E4M3FN>
  tile.store %r, %y[%at] : tensor<64xf8E4M3FN>
  return
}

// The first rounding is to odd, so that the second gives what a single one would.
// NEW-LABEL: llvm.func @rounds_once
// NEW: llvm.fptrunc {{.*}} to vector<2xf32>
// NEW: arith.ori
// NEW: llvm.fptrunc {{.*}} to vector<2xf16>
func.func @rounds_once(%x: !tile.ptr<f64>, %y: !tile.ptr<f16>) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xf64>
  %r = arith.truncf %v : tensor<64xf64> to tensor<64xf16>
  tile.store %r, %y[%at] : tensor<64xf16>
  return
}

// NEW-LABEL: llvm.func @saturates
// NEW: llvm.fptosi.sat
func.func @saturates(%x: !tile.ptr<f32>, %y: !tile.ptr<i8>) {
  %at = tile.range : tensor<64xi64>
  %v = tile.load %x[%at] : tensor<64xf32>
  %r = arith.fptosi %v : tensor<64xf32> to tensor<64xi8>
  tile.store %r, %y[%at] : tensor<64xi8>
  return
}

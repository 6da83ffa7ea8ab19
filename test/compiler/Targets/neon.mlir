// The library has only its own host's back end, so LLVM's tools stand in for AArch64's.
// RUN: normc-opt %s -tile-assign-layouts='vector=8 masked-lanes' -tile-lower-to-threads='target=armv8-a' \
// RUN:   -tile-convert-to-llvm | mlir-translate -mlir-to-llvmir | opt -O2 -mtriple=aarch64-linux-gnu \
// RUN:   | llc -mtriple=aarch64-linux-gnu | FileCheck %s --implicit-check-not='{{[[:space:]]bl[[:space:]]}}'

// Each is done four lanes at a time, with no call to a library.
// CHECK-LABEL: from_float16:
// CHECK-DAG: fcvtl{{2?}} v{{[0-9]+}}.4s
// CHECK-DAG: fmul v{{[0-9]+}}.4s
// CHECK-DAG: fsqrt
// CHECK-DAG: fcvtn{{2?}} v{{[0-9]+}}.{{4h|8h}}
func.func @from_float16(%x: !tile.ptr<f16>, %y: !tile.ptr<f16>) {
  %at = tile.range : tensor<8xi64>
  %narrow = tile.load %x[%at] : tensor<8xf16>
  %v = arith.extf %narrow : tensor<8xf16> to tensor<8xf32>
  %squares = arith.mulf %v, %v : tensor<8xf32>
  %sum = tile.reduce sum %squares : tensor<8xf32>
  %root = math.sqrt %sum : f32
  %scale = tile.splat %root : tensor<8xf32>
  %scaled = arith.mulf %v, %scale : tensor<8xf32>
  %result = arith.truncf %scaled : tensor<8xf32> to tensor<8xf16>
  tile.store %result, %y[%at] : tensor<8xf16>
  return
}

// bfloat16 is rounded in eight 16-bit lanes.
// CHECK-LABEL: from_bfloat16:
// CHECK: fmul v{{[0-9]+}}.4s
// CHECK: uqsub v{{[0-9]+}}.8h
func.func @from_bfloat16(%x: !tile.ptr<bf16>, %y: !tile.ptr<bf16>) {
  %at = tile.range : tensor<8xi64>
  %narrow = tile.load %x[%at] : tensor<8xbf16>
  %v = arith.extf %narrow : tensor<8xbf16> to tensor<8xf32>
  %squares = arith.mulf %v, %v : tensor<8xf32>
  %result = arith.truncf %squares : tensor<8xf32> to tensor<8xbf16>
  tile.store %result, %y[%at] : tensor<8xbf16>
  return
}

// RUN: normc-opt %s -tile-simplify-loops -canonicalize | FileCheck %s

// CHECK-LABEL: @carries_a_scalar
// CHECK: scf.for {{.*}} -> (i64)
func.func @carries_a_scalar(%p: !tile.ptr<i64>, %from: i64, %to: i64, %step: i64) {
  %range = tile.range : tensor<8xi64>
  %steps = tile.splat %step : tensor<8xi64>
  %end = scf.for %i = %from to %to step %step iter_args(%at = %range) -> tensor<8xi64> : i64 {
    tile.store %range, %p[%at] : tensor<8xi64>
    %next = arith.addi %at, %steps : tensor<8xi64>
    scf.yield %next : tensor<8xi64>
  }
  return
}

// CHECK-LABEL: @carries_the_total
// CHECK: %[[TOTAL:.*]] = scf.for {{.*}} -> (tensor<8xf32>)
// CHECK: return %[[TOTAL]]
func.func @carries_the_total(%x: tensor<4x8xf32>, %from: i64, %to: i64, %step: i64)
    -> tensor<8xf32> {
  %end = scf.for %i = %from to %to step %step iter_args(%sum = %x) -> tensor<4x8xf32> : i64 {
    %next = arith.addf %sum, %x : tensor<4x8xf32>
    scf.yield %next : tensor<4x8xf32>
  }
  %total = tile.reduce_rows sum %end : tensor<4x8xf32>
  return %total : tensor<8xf32>
}

// CHECK-LABEL: @meets_after_the_loop
// CHECK-NOT: tile.block_reduce
// CHECK: scf.yield
// CHECK: tile.block_reduce sum
func.func @meets_after_the_loop(%x: f32, %from: i64, %to: i64, %step: i64) -> f32 {
  %end = scf.for %i = %from to %to step %step iter_args(%sum = %x) -> f32 : i64 {
    %all = tile.block_reduce sum %x : f32
    %next = arith.addf %sum, %all : f32
    scf.yield %next : f32
  }
  return %end : f32
}

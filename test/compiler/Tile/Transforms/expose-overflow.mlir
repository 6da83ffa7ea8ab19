// RUN: normc-opt %s -tile-expose-overflow | FileCheck %s

// CHECK-LABEL: @inverse_length
// CHECK: %[[SUM:.*]] = arith.select
// CHECK: math.rsqrt %[[SUM]]
func.func @inverse_length(%x: tensor<8xf32>) -> f32 {
  %squares = arith.mulf %x, %x : tensor<8xf32>
  %sum = tile.reduce sum %squares : tensor<8xf32>
  %root = math.rsqrt %sum : f32
  return %root : f32
}

// CHECK-LABEL: @length
// CHECK-NOT: arith.select
func.func @length(%x: tensor<8xf32>) -> f32 {
  %squares = arith.mulf %x, %x : tensor<8xf32>
  %sum = tile.reduce sum %squares : tensor<8xf32>
  %root = math.sqrt %sum : f32
  return %root : f32
}

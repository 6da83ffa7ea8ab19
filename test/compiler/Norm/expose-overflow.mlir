// RUN: normc-opt %s -norm-expose-overflow | FileCheck %s

// CHECK-LABEL: @inverse_length
// CHECK: %[[SUM:.*]] = arith.select
// CHECK: math.rsqrt %[[SUM]]
func.func @inverse_length(%x: f32 {norm.dims = [array<i32: 0>]}) -> f32
    attributes {norm.extents = array<i32: 0>} {
  %squares = arith.mulf %x, %x : f32
  %sum = norm.reduce sum %squares over [0] : f32
  %root = math.rsqrt %sum : f32
  return %root : f32
}

// CHECK-LABEL: @length
// CHECK-NOT: arith.select
func.func @length(%x: f32 {norm.dims = [array<i32: 0>]}) -> f32
    attributes {norm.extents = array<i32: 0>} {
  %squares = arith.mulf %x, %x : f32
  %sum = norm.reduce sum %squares over [0] : f32
  %root = math.sqrt %sum : f32
  return %root : f32
}

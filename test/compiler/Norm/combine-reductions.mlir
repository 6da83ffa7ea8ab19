// RUN: normc-opt %s -norm-combine-reductions -canonicalize | FileCheck %s

// CHECK-LABEL: @variance
// CHECK: %[[MEAN:.*]] = norm.reduce mean %[[X:.*]] over [0]
// CHECK: %[[SQUARES:.*]] = norm.reduce squares %[[X]] about %[[MEAN]] over [0]
// CHECK: return %[[SQUARES]]
func.func @variance(%x: f32 {norm.dims = [array<i32: 0>]}) -> f32
    attributes {norm.extents = array<i32: 0>} {
  %mean = norm.reduce mean %x over [0] : f32
  %distance = arith.subf %x, %mean : f32
  %square = arith.mulf %distance, %distance : f32
  %sum = norm.reduce sum %square over [0] : f32
  return %sum : f32
}

// The squares are summed over other axes than the mean is.
// CHECK-LABEL: @pooled
// CHECK-NOT: squares
func.func @pooled(%x: f32 {norm.dims = [array<i32: 0>, array<i32: 1>]}) -> f32
    attributes {norm.extents = array<i32: 0, 1>} {
  %mean = norm.reduce mean %x over [0] : f32
  %distance = arith.subf %x, %mean : f32
  %square = arith.mulf %distance, %distance : f32
  %sum = norm.reduce sum %square over [0, 1] : f32
  return %sum : f32
}

// CHECK-LABEL: @plain
// CHECK: norm.reduce sum
// CHECK: arith.divf
func.func @plain(%x: f32 {norm.dims = [array<i32: 0>]}) -> f32
    attributes {norm.extents = array<i32: 0>} {
  %mean = norm.reduce mean %x over [0] : f32
  return %mean : f32
}

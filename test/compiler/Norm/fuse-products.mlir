// RUN: normc-opt %s -norm-fuse-products -canonicalize | FileCheck %s

// CHECK-LABEL: @scaled
// CHECK: %[[NORMED:.*]] = arith.mulf {{.*}} fastmath<reassoc>
// CHECK: math.fma %[[NORMED]], {{.*}} fastmath<reassoc,contract>
func.func @scaled(%x: f32 {norm.dims = [array<i32: 0>, array<i32: 1>]},
                  %w: f32 {norm.dims = [array<i32: 0>]}) -> f32
    attributes {norm.extents = array<i32: 0, 1>} {
  %rstd = math.rsqrt %w : f32
  %normed = arith.mulf %x, %rstd : f32
  %scaled = arith.mulf %normed, %w : f32
  %y = arith.addf %scaled, %w : f32
  return %y : f32
}

// CHECK-LABEL: @shared
// CHECK-NOT: math.fma
func.func @shared(%x: f32 {norm.dims = [array<i32: 0>]}) -> (f32, f32)
    attributes {norm.extents = array<i32: 0>} {
  %square = arith.mulf %x, %x : f32
  %y = arith.addf %square, %x : f32
  return %square, %y : f32, f32
}

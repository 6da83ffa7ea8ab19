// RUN: normc-opt %s -split-input-file -verify-diagnostics -norm-differentiate=wanted=0,1 | FileCheck %s

#row = [array<i32: 0>, array<i32: 1>]

// The forward also returns the scalar that follows its reduction, so that the
// backward has a reduction of its own and no other.
// CHECK-LABEL: func @scales(
// CHECK: %[[R:.*]] = math.rsqrt
// CHECK: return %{{.*}}, %[[R]] : f32, f32
// CHECK-LABEL: func @scales_backward(
// CHECK-SAME: %arg1: f32 {{.*}} tile.weight}, %arg2: f32 {norm.dims = [array<i32: 0>, array<i32>]}, %arg3:
// CHECK-NOT: math.rsqrt
// CHECK: norm.reduce sum
// CHECK-NOT: norm.reduce
// CHECK: return
func.func @scales(%x: f32 {norm.dims = #row}, %w: f32 {norm.dims = #row}) -> (f32 {norm.dims = #row})
    attributes {norm.rowwise, norm.extents = array<i32: 0, 1>} {
  %squares = arith.mulf %x, %x : f32
  %sum = norm.reduce sum %squares over [1] : f32
  %r = math.rsqrt %sum : f32
  %unit = arith.mulf %x, %r : f32
  %y = arith.mulf %unit, %w : f32
  return %y : f32
}

// -----

#row = [array<i32: 0>, array<i32: 1>]

// The returned sum is saved in place of both addends, whose gradients are equal.
// CHECK-LABEL: func @adds_backward(
// CHECK-NOT: %arg3
// CHECK: arith.mulf %{{.*}}, %arg0
// CHECK: return %[[G:.*]], %[[G]]
func.func @adds(%x: f32 {norm.dims = #row}, %r: f32 {norm.dims = #row})
    -> (f32 {norm.dims = #row}, f32 {norm.dims = #row})
    attributes {norm.rowwise, norm.extents = array<i32: 0, 1>} {
  %s = arith.addf %x, %r : f32
  %y = arith.mulf %s, %s : f32
  return %y, %s : f32, f32
}

// -----

// A gradient is summed over the axes that its argument lacks.
// CHECK-LABEL: func @broadcasts_backward(
// CHECK: %[[SUM:.*]] = norm.reduce sum %arg2 over [0]
// CHECK: return %arg2, %[[SUM]]
func.func @broadcasts(%x: f32 {norm.dims = [array<i32: 0, 1>]}, %b: f32 {norm.dims = [array<i32: 1>]})
    -> (f32 {norm.dims = [array<i32: 0, 1>]}) attributes {norm.extents = array<i32: 0, 1>} {
  %y = arith.addf %x, %b : f32
  return %y : f32
}

// -----

#row = [array<i32: 0>, array<i32: 1>]

func.func @has_no_rule(%x: f32 {norm.dims = #row}, %y: f32 {norm.dims = #row}) -> (f32 {norm.dims = #row})
    attributes {norm.rowwise, norm.extents = array<i32: 0, 1>} {
  // expected-error @below {{this operation has no derivative}}
  %z = arith.remf %x, %y : f32
  return %z : f32
}

// RUN: normc-opt %s -split-input-file -verify-diagnostics -tile-differentiate=wanted=0,1 | FileCheck %s

// The forward also returns the scalar that follows its reduction, so that the
// backward has a reduction of its own and no other.
// CHECK-LABEL: func @scales(
// CHECK: %[[R:.*]] = math.rsqrt
// CHECK: return %{{.*}}, %[[R]] : tensor<?xf32>, f32
// CHECK-LABEL: func @scales_backward(
// CHECK-SAME: tensor<?xf32>, %{{.*}}: tensor<?xf32> {tile.weight}, %{{.*}}: f32 {tile.per_row}, %{{.*}}: tensor<?xf32>)
// CHECK-NOT: math.rsqrt
// CHECK: tile.reduce sum
// CHECK-NOT: tile.reduce
// CHECK: return
func.func @scales(%x: tensor<?xf32>, %w: tensor<?xf32>) -> tensor<?xf32>
    attributes {tile.rowwise} {
  %squares = arith.mulf %x, %x : tensor<?xf32>
  %sum = tile.reduce sum %squares : tensor<?xf32>
  %r = math.rsqrt %sum : f32
  %rs = tile.splat %r : tensor<?xf32>
  %unit = arith.mulf %x, %rs : tensor<?xf32>
  %y = arith.mulf %unit, %w : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// The returned sum is saved in place of both addends, whose gradients are equal.
// CHECK-LABEL: func @adds_backward(
// CHECK-SAME: %[[S:[^:]*]]: tensor<?xf32>, %{{[^:]*}}: tensor<?xf32>, %{{[^:]*}}: tensor<?xf32>)
// CHECK: arith.mulf %{{.*}}, %[[S]]
// CHECK: return %[[G:.*]], %[[G]]
func.func @adds(%x: tensor<?xf32>, %r: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>)
    attributes {tile.rowwise} {
  %s = arith.addf %x, %r : tensor<?xf32>
  %y = arith.mulf %s, %s : tensor<?xf32>
  return %y, %s : tensor<?xf32>, tensor<?xf32>
}

// -----

func.func @has_no_rule(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32>
    attributes {tile.rowwise} {
  // expected-error @below {{this operation has no derivative}}
  %z = arith.remf %x, %y : tensor<?xf32>
  return %z : tensor<?xf32>
}

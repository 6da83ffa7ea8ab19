// RUN: normc-opt %s -tile-eliminate-masks -canonicalize | FileCheck %s

// The 3 elements cut off each held 2, and still count.
// CHECK-LABEL: @tail_counts_in_the_sum
// CHECK: %[[SIX:.*]] = arith.constant 6.0
// CHECK: %[[V:.*]] = tile.load %arg0[%{{.*}}] : tensor<5xf32>
// CHECK: %[[SUM:.*]] = tile.reduce sum %[[V]]
// CHECK: arith.addf %[[SUM]], %[[SIX]]
func.func @tail_counts_in_the_sum(%p: !tile.ptr<f32>) -> f32 {
  %at = tile.range : tensor<8xi64>
  %five = arith.constant dense<5> : tensor<8xi64>
  %two = arith.constant dense<2.0> : tensor<8xf32>
  %mask = arith.cmpi slt, %at, %five : tensor<8xi64>
  %v = tile.load %p[%at] if %mask else %two : tensor<8xf32>
  %sum = tile.reduce sum %v : tensor<8xf32>
  return %sum : f32
}

// CHECK-LABEL: @varying_tail_stays
// CHECK: tile.load %{{.*}} if %{{.*}} : tensor<8xi64>
func.func @varying_tail_stays(%p: !tile.ptr<i64>) -> i64 {
  %at = tile.range : tensor<8xi64>
  %five = arith.constant dense<5> : tensor<8xi64>
  %mask = arith.cmpi slt, %at, %five : tensor<8xi64>
  %v = tile.load %p[%at] if %mask else %at : tensor<8xi64>
  %sum = tile.reduce sum %v : tensor<8xi64>
  return %sum : i64
}

// CHECK-LABEL: @unmasked_store_keeps_the_length
// CHECK: tile.store %{{.*}} : tensor<8xf32>
func.func @unmasked_store_keeps_the_length(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>) {
  %at = tile.range : tensor<8xi64>
  %five = arith.constant dense<5> : tensor<8xi64>
  %zero = arith.constant dense<0.0> : tensor<8xf32>
  %mask = arith.cmpi slt, %at, %five : tensor<8xi64>
  %v = tile.load %p[%at] if %mask else %zero : tensor<8xf32>
  tile.store %v, %q[%at] : tensor<8xf32>
  return
}

// CHECK-LABEL: @negated_mask_hides_a_varying_tail
// CHECK: tile.reduce sum %{{.*}} : tensor<5xi64>
func.func @negated_mask_hides_a_varying_tail(%p: !tile.ptr<i64>) -> i64 {
  %at = tile.range : tensor<8xi64>
  %five = arith.constant dense<5> : tensor<8xi64>
  %mask = arith.cmpi slt, %at, %five : tensor<8xi64>
  %past = arith.cmpi sge, %at, %five : tensor<8xi64>
  %v = tile.load %p[%at] if %mask else %at : tensor<8xi64>
  %kept = arith.select %past, %five, %v : tensor<8xi1>, tensor<8xi64>
  %sum = tile.reduce sum %kept : tensor<8xi64>
  return %sum : i64
}

// The two tiles have one length, but nothing ties them together.
// CHECK-LABEL: @each_axis_is_cut_on_its_own
// CHECK: tile.store %{{.*}} : tensor<5xf32>
// CHECK: tile.store %{{.*}} : tensor<8xf32>
func.func @each_axis_is_cut_on_its_own(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>) {
  %at = tile.range : tensor<8xi64>
  %five = arith.constant dense<5> : tensor<8xi64>
  %zero = arith.constant dense<0.0> : tensor<8xf32>
  %mask = arith.cmpi slt, %at, %five : tensor<8xi64>
  tile.store %zero, %p[%at] if %mask : tensor<8xf32>
  tile.store %zero, %q[%at] : tensor<8xf32>
  return
}

// RUN: normc-opt %s -tile-stream='chunk=32 cpu=true' -canonicalize | FileCheck %s \
// RUN:   --implicit-check-not=tile.prefetch

// A chunk has two lines, and each of the two loops asks for one. The weight does not move.
// CHECK-LABEL: @loops_share_the_next_row
// CHECK: scf.for
// CHECK:   tile.prefetch %arg0[
// CHECK:   tile.prefetch %arg2[
// CHECK: scf.for
// CHECK:   tile.prefetch %arg0[
// CHECK:   tile.prefetch %arg2[
func.func @loops_share_the_next_row(%x: !tile.ptr<f32>, %w: !tile.ptr<f32>, %y: !tile.ptr<f32>,
                                    %stride: i64) {
  %id = tile.program_id 0
  %start = arith.muli %id, %stride : i64
  %starts = tile.splat %start : tensor<1024xi64>
  %columns = tile.range : tensor<1024xi64>
  %at = arith.addi %starts, %columns : tensor<1024xi64>
  %v = tile.load %x[%at] : tensor<1024xf32>
  %sum = tile.reduce sum %v : tensor<1024xf32>
  %all = tile.splat %sum : tensor<1024xf32>
  %weight = tile.load %w[%columns] : tensor<1024xf32>
  %result = arith.mulf %weight, %all : tensor<1024xf32>
  tile.store %result, %y[%at] : tensor<1024xf32>
  return
}

// A program beyond the grid could divide by zero.
// CHECK-LABEL: @what_may_trap_is_not_computed_early
func.func @what_may_trap_is_not_computed_early(%x: !tile.ptr<f32>, %count: i64) {
  %id = tile.program_id 0
  %left = arith.subi %count, %id : i64
  %start = arith.divsi %count, %left : i64
  %starts = tile.splat %start : tensor<1024xi64>
  %columns = tile.range : tensor<1024xi64>
  %at = arith.addi %starts, %columns : tensor<1024xi64>
  %zeros = arith.constant dense<0.0> : tensor<1024xf32>
  tile.store %zeros, %x[%at] : tensor<1024xf32>
  return
}

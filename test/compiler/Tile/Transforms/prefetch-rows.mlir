// RUN: normc-opt %s -tile-prefetch-rows=distance=7 -canonicalize -cse | FileCheck %s \
// RUN:   --implicit-check-not=tile.prefetch
// RUN: normc-opt %s -tile-prefetch-rows=first | FileCheck %s --check-prefix=FIRST

// FIRST-LABEL: @a_later_program
// FIRST-NOT: tile.load
// FIRST: tile.prefetch %arg0
// FIRST: tile.load %arg0

// The weight does not move, and what is only stored is not asked for.
// CHECK-LABEL: @a_later_program
// CHECK-DAG: %[[SEVEN:.*]] = arith.constant 7 : i64
// CHECK-DAG: %[[OWN:.*]] = tile.program_id 0
// CHECK-DAG: %[[LATER:.*]] = arith.addi %[[OWN]], %[[SEVEN]]
// CHECK-DAG: %[[COUNT:.*]] = tile.num_programs 0
// CHECK: %[[EXISTS:.*]] = arith.cmpi slt, %[[LATER]], %[[COUNT]]
// CHECK: %[[ROW:.*]] = arith.select %[[EXISTS]], %[[LATER]], %[[OWN]]
// CHECK: %[[START:.*]] = arith.muli %[[ROW]], %arg3
// CHECK: tile.load %arg0
// CHECK: tile.prefetch %arg0[%[[START]]] {length = 1024 : i64}
// CHECK: tile.reduce
func.func @a_later_program(%x: !tile.ptr<f32>, %w: !tile.ptr<f32>, %y: !tile.ptr<f32>,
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

// The rows of a sample share its scale, so they do not ask for it.
// CHECK-LABEL: @a_sample
func.func @a_sample(%scale: !tile.ptr<f32>, %y: !tile.ptr<f32>, %rows: i64, %stride: i64) {
  %id = tile.program_id 0
  %sample = arith.divui %id, %rows : i64
  %start = arith.muli %sample, %stride : i64
  %starts = tile.splat %start : tensor<1024xi64>
  %columns = tile.range : tensor<1024xi64>
  %at = arith.addi %starts, %columns : tensor<1024xi64>
  %v = tile.load %scale[%at] : tensor<1024xf32>
  tile.store %v, %y[%columns] : tensor<1024xf32>
  return
}

// CHECK-LABEL: @a_later_iteration
// CHECK: %[[ITERATION:.*]] = arith.minsi
// CHECK: tile.prefetch %arg0[%[[ITERATION]]] {length = 64 : i64}
func.func @a_later_iteration(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %iterations: i64) {
  %iteration = tile.iteration %iterations
  %columns = tile.range : tensor<64xi64>
  %start = tile.splat %iteration : tensor<64xi64>
  %at = arith.addi %columns, %start : tensor<64xi64>
  %row = tile.load %x[%at] : tensor<64xf32>
  tile.store %row, %y[%at] : tensor<64xf32>
  return
}

// The later program's index has not been loaded, and may not exist.
// CHECK-LABEL: @a_gathered_row
func.func @a_gathered_row(%x: !tile.ptr<f32>, %rows: !tile.ptr<i64>, %y: !tile.ptr<f32>) {
  %id = tile.program_id 0
  %start = tile.load %rows[%id] : i64
  %starts = tile.splat %start : tensor<1024xi64>
  %columns = tile.range : tensor<1024xi64>
  %at = arith.addi %starts, %columns : tensor<1024xi64>
  %v = tile.load %x[%at] : tensor<1024xf32>
  tile.store %v, %y[%at] : tensor<1024xf32>
  return
}

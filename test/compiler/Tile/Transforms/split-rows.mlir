// RUN: normc-opt %s -tile-stream='chunk=4 rank=2' -tile-split-rows | FileCheck %s

// CHECK-LABEL: @sums_columns
// CHECK-SAME: tile.split
// CHECK: %[[OWN:.*]] = scf.for {{.*}} -> (tensor<32xf32>)
// CHECK:   tile.row_id
// CHECK:   tile.load %arg0[%{{.*}}] : tensor<32xf32>
// CHECK: %[[ALL:.*]] = tile.block_reduce sum %[[OWN]]
// CHECK: tile.store %[[ALL]], %arg1[%{{.*}}] if
func.func @sums_columns(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>) {
  %rows = tile.range : tensor<16x1xi64>
  %columns = tile.range : tensor<32xi64>
  %down = tile.broadcast %rows : tensor<16x1xi64> to tensor<16x32xi64>
  %along = tile.broadcast %columns : tensor<32xi64> to tensor<16x32xi64>
  %at = arith.addi %down, %along : tensor<16x32xi64>
  %v = tile.load %x[%at] : tensor<16x32xf32>
  %sums = tile.reduce_rows sum %v : tensor<16x32xf32>
  tile.store %sums, %y[%columns] : tensor<32xf32>
  return
}

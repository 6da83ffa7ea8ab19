// RUN: normc-opt %s -tile-mark-outputs | FileCheck %s

// CHECK-LABEL: @only_whole_lines_that_are_never_read
// CHECK-SAME: %arg0: !tile.ptr<f32>, %arg1: !tile.ptr<f32> {tile.output}, %arg2: !tile.ptr<f32>)
func.func @only_whole_lines_that_are_never_read(%in_place: !tile.ptr<f32>, %out: !tile.ptr<f32>,
                                                %ragged: !tile.ptr<f32>) {
  %at = tile.range : tensor<32xi64>
  %v = tile.load %in_place[%at] : tensor<32xf32>
  tile.store %v, %in_place[%at] : tensor<32xf32>
  tile.store %v, %out[%at] : tensor<32xf32>
  %few = tile.range : tensor<20xi64>
  %zeros = arith.constant dense<0.0> : tensor<20xf32>
  tile.store %zeros, %ragged[%few] : tensor<20xf32>
  return
}

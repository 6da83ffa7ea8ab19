// RUN: normc-opt %s -split-input-file -verify-diagnostics -tile-orient | FileCheck %s

// CHECK-LABEL: @computes_a_range_both_ways
// CHECK-DAG: %[[DOWN:.*]] = tile.range : tensor<8x1xi64>
// CHECK-DAG: %[[ALONG:.*]] = tile.range : tensor<8xi64>
// CHECK-NOT: tile.reshape
// CHECK: tile.broadcast %[[DOWN]] : tensor<8x1xi64> to tensor<8x8xi64>
// CHECK: tile.broadcast %[[ALONG]] : tensor<8xi64> to tensor<8x8xi64>
// CHECK: tile.store %{{.*}}, %arg0[%[[DOWN]]] : tensor<8x1xi64>
func.func @computes_a_range_both_ways(%p: !tile.ptr<i64>) {
  %range = tile.range : tensor<8xi64>
  %column = tile.reshape %range : tensor<8xi64> to tensor<8x1xi64>
  %down = tile.broadcast %column : tensor<8x1xi64> to tensor<8x8xi64>
  %along = tile.broadcast %range : tensor<8xi64> to tensor<8x8xi64>
  %products = arith.muli %down, %along : tensor<8x8xi64>
  %sums = tile.reduce sum %products : tensor<8x8xi64>
  %flat = tile.reshape %sums : tensor<8x1xi64> to tensor<8xi64>
  tile.store %flat, %p[%range] : tensor<8xi64>
  return
}

// -----

func.func @transposes(%p: !tile.ptr<i64>) {
  %ones = arith.constant dense<1> : tensor<8x8xi64>
  %sums = tile.reduce_rows sum %ones : tensor<8x8xi64>
  // expected-error @below {{this would transpose a tile}}
  %column = tile.reshape %sums : tensor<8xi64> to tensor<8x1xi64>
  tile.store %column, %p[%column] : tensor<8x1xi64>
  return
}

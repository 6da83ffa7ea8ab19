// RUN: normc-opt %s -tile-batch-reductions | FileCheck %s

// CHECK-LABEL: @groups_what_is_independent
// CHECK: arith.mulf
// CHECK-NEXT: tile.reduce sum
// CHECK-NEXT: tile.reduce max
// CHECK-NEXT: tile.splat
// CHECK-NEXT: arith.subf
// CHECK-NEXT: tile.reduce min
func.func @groups_what_is_independent(%x: tensor<8xf32>) -> (f32, f32) {
  %sum = tile.reduce sum %x : tensor<8xf32>
  %sums = tile.splat %sum : tensor<8xf32>
  %squares = arith.mulf %x, %x : tensor<8xf32>
  %most = tile.reduce max %squares : tensor<8xf32>
  %centred = arith.subf %x, %sums : tensor<8xf32>
  %least = tile.reduce min %centred : tensor<8xf32>
  return %most, %least : f32, f32
}

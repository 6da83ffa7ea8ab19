// RUN: normc-opt %s -tile-insert-barriers | FileCheck %s

// CHECK-LABEL: @same_elements
// CHECK-NOT: tile.barrier
func.func @same_elements(%p: !tile.ptr<f32>) {
  %at = tile.range : tensor<8xi64>
  %v = tile.load %p[%at] : tensor<8xf32>
  tile.store %v, %p[%at] : tensor<8xf32>
  return
}

// The stride may be 0.
// CHECK-LABEL: @unknown_stride
// CHECK: tile.load
// CHECK-NEXT: tile.barrier
func.func @unknown_stride(%p: !tile.ptr<f32>, %stride: i64) {
  %range = tile.range : tensor<8xi64>
  %strides = tile.splat %stride : tensor<8xi64>
  %at = arith.muli %range, %strides : tensor<8xi64>
  %v = tile.load %p[%at] : tensor<8xf32>
  tile.store %v, %p[%at] : tensor<8xf32>
  return
}

// CHECK-LABEL: @promised_distinct
// CHECK-NOT: tile.barrier
func.func @promised_distinct(%p: !tile.ptr<f32>, %at: tensor<8xi64>) {
  %v = tile.load %p[%at] : tensor<8xf32>
  tile.store %v, %p[%at] {distinct} : tensor<8xf32>
  return
}

// CHECK-LABEL: @separate_operands
// CHECK-NOT: tile.barrier
func.func @separate_operands(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>,
                             %from: tensor<8xi64>, %to: tensor<8xi64>) {
  %v = tile.load %p[%from] : tensor<8xf32>
  tile.store %v, %q[%to] : tensor<8xf32>
  return
}

// CHECK-LABEL: @overlapping_operands
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.store
func.func @overlapping_operands(%p: !tile.ptr<f32> {tile.assume = #tile.assume<alias_group = 0>},
                                %q: !tile.ptr<f32> {tile.assume = #tile.assume<alias_group = 0>}, %at: tensor<8xi64>) {
  %v = tile.load %p[%at] : tensor<8xf32>
  tile.store %v, %q[%at] : tensor<8xf32>
  return
}

// All threads load the scalar, and one stores it.
// CHECK-LABEL: @scalar_update
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.store
func.func @scalar_update(%p: !tile.ptr<f32>, %at: i64) {
  %v = tile.load %p[%at] : f32
  tile.store %v, %p[%at] : f32
  return
}

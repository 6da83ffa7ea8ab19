// RUN: normc-opt %s -canonicalize | FileCheck %s

// CHECK-LABEL: @constant_splat
// CHECK-NEXT: arith.constant dense<2.000000e+00> : tensor<4xf32>
func.func @constant_splat() -> tensor<4xf32> {
  %two = arith.constant 2.0 : f32
  %0 = tile.splat %two : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @true_masks_go
// CHECK-NEXT: %[[V:.*]] = tile.load %arg0[%arg1] : tensor<4xf32>
// CHECK-NEXT: tile.store %[[V]], %arg0[%arg1] : tensor<4xf32>
func.func @true_masks_go(%p: !tile.ptr<f32>, %at: tensor<4xi64>, %other: tensor<4xf32>) {
  %all = arith.constant dense<true> : tensor<4xi1>
  %v = tile.load %p[%at] if %all else %other : tensor<4xf32>
  tile.store %v, %p[%at] if %all : tensor<4xf32>
  return
}

// CHECK-LABEL: @false_masks_take_the_access_along
// CHECK-NEXT: return %arg2
func.func @false_masks_take_the_access_along(%p: !tile.ptr<f32>, %at: tensor<4xi64>,
                                             %other: tensor<4xf32>) -> tensor<4xf32> {
  %none = arith.constant dense<false> : tensor<4xi1>
  %v = tile.load %p[%at] if %none else %other : tensor<4xf32>
  tile.store %v, %p[%at] if %none : tensor<4xf32>
  return %v : tensor<4xf32>
}

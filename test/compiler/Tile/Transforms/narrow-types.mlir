// RUN: normc-opt %s -tile-narrow-types -canonicalize | FileCheck %s

// CHECK-LABEL: @picks_one_element
// CHECK: arith.cmpi eq, {{.*}} : tensor<8xi32>
// CHECK: arith.select {{.*}} tensor<8xf32>
func.func @picks_one_element(%x: tensor<8xbf16>, %y: tensor<8xbf16>, %index: i32)
    -> tensor<8xf32> {
  %range = tile.range : tensor<8xi64>
  %wide = arith.extsi %index : i32 to i64
  %all = tile.splat %wide : tensor<8xi64>
  %mask = arith.cmpi eq, %range, %all : tensor<8xi64>
  %picked = arith.select %mask, %x, %y : tensor<8xi1>, tensor<8xbf16>
  %result = arith.extf %picked : tensor<8xbf16> to tensor<8xf32>
  return %result : tensor<8xf32>
}

// RUN: normc-opt %s -tile-specialise | FileCheck %s

// CHECK-LABEL: @in_place
// CHECK: %[[AT:.*]] = arith.constant 7 : i64
// CHECK: %[[V:.*]] = tile.load %arg0[%[[AT]]]
// CHECK: tile.store %[[V]], %arg0[%[[AT]]]
func.func @in_place(%src: !tile.ptr<f32>, %from: i64 {tile.assume = #tile.assume<value = 7>},
                    %dst: !tile.ptr<f32> {tile.assume = #tile.assume<same_as = 0>}, %to: i64 {tile.assume = #tile.assume<same_as = 1>}) {
  %v = tile.load %src[%from] : f32
  tile.store %v, %dst[%to] : f32
  return
}

// RUN: normc-opt %s -tile-peel=vector=4 -tile-assign-layouts='threads=32 vector=4' -tile-lower-to-threads='target=sm_90 threads=32' | FileCheck %s

// The body is one vector a thread, and the edges one element. The weight's vector is cut from two.
// CHECK: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
// CHECK: llvm.load {{.*}} -> f32
// CHECK-COUNT-2: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xi32>
// CHECK-COUNT-4: llvm.intr.fshr
// CHECK: llvm.load {{.*}} -> f32
// CHECK: llvm.store {{.*}} {alignment = 16 : i64} : vector<4xf32>
// CHECK: llvm.store {{.*}} : f32
// CHECK-NOT: llvm.store
func.func @scales(%x: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>},
                  %w: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}, %first: i64) {
  %range = tile.range : tensor<131xi64>
  %start = tile.splat %first : tensor<131xi64>
  %at = arith.addi %range, %start : tensor<131xi64>
  %v = tile.load %x[%at] : tensor<131xf32>
  %weight = tile.load %w[%range] : tensor<131xf32>
  %y = arith.mulf %v, %weight : tensor<131xf32>
  tile.store %y, %x[%at] : tensor<131xf32>
  return
}

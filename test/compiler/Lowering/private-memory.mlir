// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=4' -tile-lower-to-threads='target=sm_90 threads=32' | FileCheck %s

// A thread keeps its 32 of the 1024 elements.
// CHECK: %[[BYTES:.*]] = arith.constant 128 : i64
// CHECK: llvm.alloca %[[BYTES]] x i8
// CHECK: llvm.store {{.*}} : vector<4xf32>, !llvm.ptr{{$}}
// CHECK: llvm.load {{.*}} : !llvm.ptr -> vector<4xf32>
func.func @keeps_a_chunk(%row: i64, %start: i64) {
  %room = tile.private 1024 : !tile.ptr<f32>
  %ones = arith.constant dense<1.0> : tensor<128xf32>
  tile.stash %ones, %room[%row, %start] : tensor<128xf32>
  %again = tile.unstash %room[%row, %start] : tensor<128xf32>
  return
}

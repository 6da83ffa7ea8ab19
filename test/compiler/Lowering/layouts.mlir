// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=2' -tile-lower-to-threads='target=sm_90 threads=32' -canonicalize | FileCheck %s

// Thread t holds elements 2t and 2t + 1, then those 64 further on. Only the second register can
// lie past the end.
// CHECK-DAG: %[[TWO:.*]] = arith.constant 2 : i64
// CHECK-DAG: %[[END:.*]] = arith.constant 100 : i64
// CHECK-DAG: arith.constant dense<[0, 1]> : vector<2xi64>
// CHECK-DAG: arith.constant dense<[64, 65]> : vector<2xi64>
// CHECK: arith.muli %{{.*}}, %[[TWO]]
// CHECK-NOT: scf.if
// CHECK: llvm.store
// CHECK: %[[INSIDE:.*]] = arith.cmpi slt, %{{.*}}, %[[END]]
// CHECK: scf.if %[[INSIDE]]
// CHECK-NEXT: llvm.store
// CHECK-NOT: llvm.store
func.func @counts(%y: !tile.ptr<i64> {tile.assume = #tile.assume<divisor = 16>}) {
  %at = tile.range : tensor<100xi64>
  tile.store %at, %y[%at] : tensor<100xi64>
  return
}

// RUN: normc-opt %s -tile-widen-addresses -canonicalize | FileCheck %s

// CHECK-LABEL: @position
// CHECK-DAG: %[[VALUE:.*]] = arith.muli {{.*}} : i32
// CHECK-DAG: %[[AT:.*]] = arith.muli {{.*}} : i64
// CHECK: %[[MASK:.*]] = arith.cmpi slt, %[[AT]], {{.*}} : i64
// CHECK: tile.store %[[VALUE]], %{{.*}}[%[[AT]]] if %[[MASK]]
func.func @position(%p: !tile.ptr<i32>, %stride: i64, %count: i64) {
  %id = tile.program_id 0
  %pid = arith.trunci %id overflow<nsw> : i64 to i32
  %step = arith.trunci %stride overflow<nsw> : i64 to i32
  %at = arith.muli %pid, %step : i32
  %wide = arith.extsi %at : i32 to i64
  %mask = arith.cmpi slt, %wide, %count : i64
  tile.store %at, %p[%wide] if %mask : i32
  return
}

// CHECK-LABEL: @hash
// CHECK: %[[HASH:.*]] = arith.muli {{.*}} : i32
// CHECK: arith.shrsi %[[HASH]], {{.*}} : i32
func.func @hash(%p: !tile.ptr<i32>) {
  %id = tile.program_id 0
  %pid = arith.trunci %id overflow<nsw> : i64 to i32
  %factor = arith.constant 1103515245 : i32
  %count = arith.constant 28 : i32
  %hash = arith.muli %pid, %factor : i32
  %at = arith.shrsi %hash, %count : i32
  %wide = arith.extsi %at : i32 to i64
  tile.store %pid, %p[%wide] : i32
  return
}

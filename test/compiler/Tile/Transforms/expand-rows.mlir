// RUN: normc-opt %s -tile-expand-rows='rank=2 length=8' -canonicalize -cse | FileCheck %s

// CHECK-LABEL: func.func @scaled_top(
// CHECK-SAME: %[[X:[a-z0-9]*]]: !tile.ptr<f32>, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64,
// CHECK-SAME: %[[S:[a-z0-9]*]]: !tile.ptr<f32>, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64,
// CHECK-SAME: %[[TOP:[a-z0-9]*]]: !tile.ptr<f32>, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64,
// CHECK-SAME: %[[Y:[a-z0-9]*]]: !tile.ptr<f32>, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64,
// CHECK-SAME: %[[INNER:[a-z0-9]*]]: i64, %[[WIDTH:[a-z0-9]*]]: i64) {
// CHECK-DAG: %[[NAN:.*]] = arith.constant dense<0x7FC00000>
// CHECK-DAG: %[[ID:.*]] = tile.program_id 0
// CHECK: arith.remui %[[ID]], %[[INNER]]
// CHECK: arith.divui %[[ID]], %[[INNER]]
// CHECK: %[[LIMIT:.*]] = tile.splat %[[WIDTH]]
// CHECK: %[[MASK:.*]] = arith.cmpi slt, %{{.*}}, %[[LIMIT]]
// CHECK: %[[ROW:.*]] = tile.load %[[X]][%{{.*}}] if %[[MASK]] else %{{.*}} : tensor<8xf32>
// CHECK: tile.load %[[S]][%{{.*}}] : f32
// CHECK: %[[COUNTED:.*]] = arith.select %[[MASK]], %[[ROW]], %[[NAN]]
// CHECK: tile.reduce max %[[COUNTED]]
// CHECK: tile.store %{{.*}}, %[[Y]][%{{.*}}] if %[[MASK]]
// CHECK: tile.store %{{.*}}, %[[TOP]][%{{.*}}] {distinct} : f32
func.func @scaled_top(%x: tensor<?xf32>, %s: f32 {tile.per_row}) -> (f32, tensor<?xf32>)
    attributes {tile.rowwise} {
  %top = tile.reduce max %x : tensor<?xf32>
  %scale = tile.splat %s : tensor<?xf32>
  %y = arith.mulf %x, %scale : tensor<?xf32>
  return %top, %y : f32, tensor<?xf32>
}

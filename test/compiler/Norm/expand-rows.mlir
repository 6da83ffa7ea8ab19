// RUN: normc-opt %s -norm-expand-rows='rank=2 length=8' -canonicalize -cse | FileCheck %s

#row = [array<i32: 0>, array<i32: 1>]
#scalar = [array<i32: 0>, array<i32>]

// CHECK-LABEL: func.func @scaled_top(
// CHECK-SAME: %[[X:[a-z0-9]*]]: !tile.ptr<f32>, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64,
// CHECK-SAME: %[[S:[a-z0-9]*]]: !tile.ptr<f32>, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64,
// CHECK-SAME: %[[TOP:[a-z0-9]*]]: !tile.ptr<f32>, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64,
// CHECK-SAME: %[[Y:[a-z0-9]*]]: !tile.ptr<f32>, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64, %{{[a-z0-9]*}}: i64,
// CHECK-SAME: %[[INNER:[a-z0-9]*]]: i64, %[[WIDTH:[a-z0-9]*]]: i64) {
// CHECK-DAG: %[[LEAST:.*]] = arith.constant dense<0xFF800000>
// CHECK-DAG: %[[ID:.*]] = tile.program_id 0
// CHECK: arith.remui %[[ID]], %[[INNER]]
// CHECK: arith.divui %[[ID]], %[[INNER]]
// CHECK: %[[LIMIT:.*]] = tile.splat %[[WIDTH]]
// CHECK: %[[MASK:.*]] = arith.cmpi slt, %{{.*}}, %[[LIMIT]]
// CHECK: %[[ROW:.*]] = tile.load %[[X]][%{{.*}}] if %[[MASK]] else %{{.*}} : tensor<8xf32>
// CHECK: tile.load %[[S]][%{{.*}}] : f32
// CHECK: %[[COUNTED:.*]] = arith.select %[[MASK]], %[[ROW]], %[[LEAST]]
// CHECK: tile.reduce maximum %[[COUNTED]]
// CHECK: tile.store %{{.*}}, %[[Y]][%{{.*}}] if %[[MASK]]
// CHECK: tile.store %{{.*}}, %[[TOP]][%{{.*}}] {distinct} : f32
func.func @scaled_top(%x: f32 {norm.dims = #row}, %s: f32 {norm.dims = #scalar})
    -> (f32 {norm.dims = #scalar}, f32 {norm.dims = #row})
    attributes {norm.rowwise, norm.extents = array<i32: 0, 1>} {
  %top = norm.reduce max %x over [1] : f32
  %y = arith.mulf %x, %s : f32
  return %top, %y : f32, f32
}

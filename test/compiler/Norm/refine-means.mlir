// RUN: normc-opt %s -norm-refine-means=length=65537 | FileCheck %s --check-prefix=LONG
// RUN: normc-opt %s -norm-refine-means=length=65536 | FileCheck %s --check-prefix=SHORT

#row = [array<i32: 0>, array<i32: 1>]

// So many equal bfloat16s have an exact sum in float32, and one more has not.
// LONG-COUNT-2: norm.reduce sum
// SHORT: norm.reduce sum
// SHORT-NOT: norm.reduce
func.func @centre(%narrow: bf16 {norm.dims = #row}) -> (f32 {norm.dims = #row})
    attributes {norm.rowwise, norm.extents = array<i32: 0, 1>} {
  %x = arith.extf %narrow : bf16 to f32
  %sum = norm.reduce sum %x over [1] : f32
  %width = norm.extent [1]
  %count = arith.sitofp %width : i64 to f32
  %mean = arith.divf %sum, %count : f32
  %centred = arith.subf %x, %mean : f32
  return %centred : f32
}

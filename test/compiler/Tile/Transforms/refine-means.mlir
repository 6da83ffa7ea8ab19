// RUN: normc-opt %s -tile-refine-means=length=65537 | FileCheck %s --check-prefix=LONG
// RUN: normc-opt %s -tile-refine-means=length=65536 | FileCheck %s --check-prefix=SHORT

// So many equal bfloat16s have an exact sum in float32, and one more has not.
// LONG-COUNT-2: tile.reduce sum
// SHORT: tile.reduce sum
// SHORT-NOT: tile.reduce
func.func @centre(%narrow: tensor<?xbf16>) -> tensor<?xf32> attributes {tile.rowwise} {
  %x = arith.extf %narrow : tensor<?xbf16> to tensor<?xf32>
  %sum = tile.reduce sum %x : tensor<?xf32>
  %width = tile.width
  %count = arith.sitofp %width : i64 to f32
  %mean = arith.divf %sum, %count : f32
  %means = tile.splat %mean : tensor<?xf32>
  %centred = arith.subf %x, %means : tensor<?xf32>
  return %centred : tensor<?xf32>
}

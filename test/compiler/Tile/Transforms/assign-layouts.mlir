// RUN: normc-opt %s -tile-assign-layouts='threads=4 vector=8' | FileCheck %s
// RUN: normc-opt %s -tile-assign-layouts='vector=8 masked-lanes' | FileCheck %s --check-prefix=HOST

func.func @widths(%half: !tile.ptr<f16> {tile.assume = #tile.assume<divisor = 16>},
                  %single: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>},
                  %offset: !tile.ptr<f16> {tile.assume = #tile.assume<divisor = 4>},
                  %stride: i64 {tile.assume = #tile.assume<divisor = 8>}, %n: i64 {tile.assume = #tile.assume<divisor = 4>}, %any: i64) {
  %zero = arith.constant dense<0.0> : tensor<64xf16>
  %range = tile.range : tensor<64xi64>
  %id = tile.program_id 0
  %start = arith.muli %id, %stride : i64
  %starts = tile.splat %start : tensor<64xi64>
  %at = arith.addi %starts, %range : tensor<64xi64>

  // CHECK: tile.load {{.*}} {vector = 8 : i64} : tensor<64xf16, #tile.layout<threads = 4, vector = 8>>
  // HOST: tile.load {{.*}} {vector = 8 : i64}
  %aligned = tile.load %half[%at] : tensor<64xf16>

  // No access exceeds 16 bytes.
  // CHECK: tile.load {{.*}} {vector = 4 : i64}
  // HOST: tile.load {{.*}} {vector = 8 : i64}
  %wide = tile.load %single[%at] : tensor<64xf32>

  // CHECK: tile.load {{.*}} {vector = 2 : i64}
  // HOST: tile.load {{.*}} {vector = 8 : i64}
  %misaligned = tile.load %offset[%at] : tensor<64xf16>

  // CHECK: tile.load {{.*}} {vector = 4 : i64}
  // HOST: tile.load {{.*}} {vector = 8 : i64}
  %ns = tile.splat %n : tensor<64xi64>
  %below = arith.cmpi slt, %range, %ns : tensor<64xi64>
  %masked = tile.load %half[%at] if %below else %zero : tensor<64xf16>

  // `range <= n` changes one element into a run.
  // CHECK: tile.load %{{[^{]*}} : tensor
  // HOST: tile.load {{.*}} {vector = 8 : i64}
  %upTo = arith.cmpi sle, %range, %ns : tensor<64xi64>
  %inclusive = tile.load %half[%at] if %upTo else %zero : tensor<64xf16>

  // CHECK: tile.load %{{[^{]*}} : tensor
  // HOST: tile.load %{{[^{]*}} : tensor
  %steps = tile.splat %any : tensor<64xi64>
  %spread = arith.muli %range, %steps : tensor<64xi64>
  %strided = tile.load %half[%spread] : tensor<64xf16>

  // CHECK: tile.load %{{[^{]*}} : tensor
  // HOST: tile.load %{{[^{]*}} : tensor
  %backwards = arith.subi %starts, %range : tensor<64xi64>
  %reversed = tile.load %half[%backwards] : tensor<64xf16>
  return
}

// A table's row starts where another load says. That one is the same for a run.
// CHECK-LABEL: @looked_up
// CHECK: tile.load {{.*}} {uniform = 8 : i64}
// CHECK: tile.load {{.*}} {vector = 8 : i64}
func.func @looked_up(%positions: !tile.ptr<i64>, %table: !tile.ptr<f16> {tile.assume = #tile.assume<divisor = 16>}) {
  %width = arith.constant dense<16> : tensor<64xi64>
  %range = tile.range : tensor<64xi64>
  %token = arith.divui %range, %width : tensor<64xi64>
  %column = arith.remui %range, %width : tensor<64xi64>
  %position = tile.load %positions[%token] : tensor<64xi64>
  %start = arith.muli %position, %width : tensor<64xi64>
  %at = arith.addi %start, %column : tensor<64xi64>
  %row = tile.load %table[%at] : tensor<64xf16>
  return
}

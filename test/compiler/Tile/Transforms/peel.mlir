// RUN: normc-opt %s -tile-peel=vector=4 | FileCheck %s

// CHECK-LABEL: @misaligned_alike
// CHECK: tile.peel {{.*}}length = 67 : i64, vector = 4
// CHECK: tile.load %arg0{{.*}}vector = 4
// CHECK: tile.store {{.*}}vector = 4
func.func @misaligned_alike(%x: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>},
                            %y: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}, %stride: i64) {
  %row = tile.program_id 0
  %first = arith.muli %row, %stride : i64
  %start = tile.splat %first : tensor<67xi64>
  %columns = tile.range : tensor<67xi64>
  %at = arith.addi %start, %columns : tensor<67xi64>
  %value = tile.load %x[%at] : tensor<67xf32>
  tile.store %value, %y[%at] : tensor<67xf32>
  return
}

// Nothing is known of where the output starts.
// CHECK-LABEL: @misaligned_output
// CHECK-NOT: tile.peel
// CHECK-NOT: vector = 4
func.func @misaligned_output(%x: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}, %y: !tile.ptr<f32>,
                             %stride: i64) {
  %row = tile.program_id 0
  %first = arith.muli %row, %stride : i64
  %start = tile.splat %first : tensor<67xi64>
  %columns = tile.range : tensor<67xi64>
  %at = arith.addi %start, %columns : tensor<67xi64>
  %value = tile.load %x[%at] : tensor<67xf32>
  tile.store %value, %y[%at] : tensor<67xf32>
  return
}

// RUN: normc-opt %s -tile-keep-packed | FileCheck %s --check-prefixes=CHECK,EARLY
// RUN: normc-opt %s -tile-keep-packed=early-bytes=128 | FileCheck %s --check-prefixes=CHECK,LATE
// RUN: normc-opt %s -tile-keep-packed='early-bytes=128 pipeline' | FileCheck %s --check-prefixes=CHECK,LATE,PIPELINED

// CHECK-LABEL: @widens_again
// CHECK: %[[X:.*]] = tile.load %arg0
// EARLY: tile.load %arg1
// CHECK: tile.reduce
// LATE: tile.load %arg1
// CHECK: %[[HIDDEN:.*]] = tile.opt_barrier %[[X]]
// CHECK: %[[WIDE:.*]] = arith.extf %[[HIDDEN]]
// CHECK: arith.mulf %[[WIDE]]
func.func @widens_again(%x: !tile.ptr<bf16>, %w: !tile.ptr<f32>, %at: tensor<64xi64>)
    -> (f32, tensor<64xf32>) {
  %row = tile.load %x[%at] : tensor<64xbf16>
  %weight = tile.load %w[%at] : tensor<64xf32>
  %wide = arith.extf %row : tensor<64xbf16> to tensor<64xf32>
  %sum = tile.reduce sum %wide : tensor<64xf32>
  %y = arith.mulf %wide, %weight : tensor<64xf32>
  return %sum, %y : f32, tensor<64xf32>
}

// Two bfloat16 rows are no smaller than their float32 sum.
// CHECK-LABEL: @keeps_a_sum_of_two
// CHECK-NOT: tile.opt_barrier
func.func @keeps_a_sum_of_two(%x: !tile.ptr<bf16>, %r: !tile.ptr<bf16>, %at: tensor<64xi64>)
    -> (f32, tensor<64xf32>) {
  %a = tile.load %x[%at] : tensor<64xbf16>
  %b = tile.load %r[%at] : tensor<64xbf16>
  %wideA = arith.extf %a : tensor<64xbf16> to tensor<64xf32>
  %wideB = arith.extf %b : tensor<64xbf16> to tensor<64xf32>
  %s = arith.addf %wideA, %wideB : tensor<64xf32>
  %sum = tile.reduce sum %s : tensor<64xf32>
  return %sum, %s : f32, tensor<64xf32>
}

// Only what comes from a cache is pipelined, and it goes last.
// CHECK-LABEL: @pipelines_a_weight
// PIPELINED: tile.reduce
// PIPELINED-NEXT: tile.load %arg2
// PIPELINED-NOT: pipelined
// PIPELINED-NEXT: tile.load %arg1{{.*}}pipelined
func.func @pipelines_a_weight(%x: !tile.ptr<f32>, %w: !tile.ptr<f32>, %g: !tile.ptr<f32>)
    -> (f32, tensor<64xf32>) {
  %columns = tile.range : tensor<64xi64>
  %id = tile.program_id 0
  %start = tile.splat %id : tensor<64xi64>
  %at = arith.addi %columns, %start : tensor<64xi64>
  %row = tile.load %x[%at] : tensor<64xf32>
  %weight = tile.load %w[%columns] : tensor<64xf32>
  %gate = tile.load %g[%at] : tensor<64xf32>
  %sum = tile.reduce sum %row : tensor<64xf32>
  %y = arith.mulf %gate, %weight : tensor<64xf32>
  return %sum, %y : f32, tensor<64xf32>
}

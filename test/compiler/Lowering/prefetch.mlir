// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=4' -tile-lower-to-threads='target=sm_90 threads=32 prefetch-rounds=1' | FileCheck %s
// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=4' -tile-lower-to-threads='target=sm_90 threads=32 pdl' | FileCheck %s --check-prefix=PDL
// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=4' -tile-lower-to-threads='target=sm_80 threads=32 pdl prefetch-rounds=1' | FileCheck %s --check-prefix=OLD

// OLD: llvm.func
// OLD-NOT: llvm.nvvm.{{prefetch|griddepcontrol}}

// Before it waits for the kernel ahead, a block may only ask the cache.
// PDL-LABEL: llvm.func @first_loads
// PDL-NOT: llvm.load
// PDL: llvm.nvvm.prefetch.global.L2
// PDL-NOT: llvm.load
// PDL: llvm.nvvm.griddepcontrol.wait
// PDL: llvm.load
func.func @first_loads(%x: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}) {
  %at = tile.range : tensor<128xi64>
  %v = tile.load %x[%at] : tensor<128xf32>
  return
}

// 32 threads ask for 64 bytes each, twice.
// CHECK-LABEL: llvm.func @later_row
// CHECK-COUNT-2: llvm.nvvm.prefetch.global.L2
// CHECK-NOT: llvm.nvvm.prefetch
func.func @later_row(%x: !tile.ptr<f32>, %start: i64) {
  tile.prefetch %x[%start] {length = 1024} : !tile.ptr<f32>
  return
}

// CHECK-LABEL: llvm.func @next_round
// CHECK: scf.for
// CHECK: llvm.load {{.*}} -> vector<4xf32>
// CHECK: scf.if
// CHECK: llvm.nvvm.prefetch.global.L2
// All programs load the same weight, so none asks for it.
// CHECK: llvm.load {{.*}} -> vector<4xf32>
// CHECK-NOT: llvm.nvvm.prefetch
// CHECK: llvm.return
func.func @next_round(%x: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}, %n: i64) {
  %zero = arith.constant 0 : i64
  %step = arith.constant 128 : i64
  %range = tile.range : tensor<128xi64>
  %id = tile.program_id 0
  %width = arith.constant 4096 : i64
  %row = arith.muli %id, %width : i64
  %rows = tile.splat %row : tensor<128xi64>
  scf.for %i = %zero to %n step %step : i64 {
    %start = tile.splat %i : tensor<128xi64>
    %at = arith.addi %range, %start : tensor<128xi64>
    %own = arith.addi %at, %rows : tensor<128xi64>
    %v = tile.load %x[%own] : tensor<128xf32>
    %weight = tile.load %x[%at] : tensor<128xf32>
  }
  return
}

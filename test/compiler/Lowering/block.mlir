// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=1' -tile-lower-to-threads='target=sm_90 threads=32 rows=4 min-blocks-per-sm=8' | FileCheck %s --check-prefix=ROWS
// RUN: normc-opt %s -tile-assign-layouts='threads=64 vector=1' -tile-lower-to-threads='target=sm_90 threads=64' | FileCheck %s --check-prefix=WARPS
// RUN: normc-opt %s -tile-assign-layouts='threads=64 vector=1' -tile-lower-to-threads='target=gfx942 threads=64 rows=4 min-blocks-per-sm=8' | FileCheck %s --check-prefix=AMD

// ROWS-LABEL: llvm.func @waits
// ROWS-SAME: nvvm.minctasm = 8 : i32
// ROWS-SAME: nvvm.reqntid = array<i32: 128>
// ROWS: %[[EXISTS:.*]] = arith.cmpi ult, %{{.*}}, %arg0
// ROWS: scf.if %[[EXISTS]]
// ROWS: nvvm.bar.warp.sync
// WARPS-LABEL: llvm.func @waits
// WARPS-NOT: scf.if
// WARPS: nvvm.barrier0
// AMD-LABEL: llvm.func @waits
// AMD-SAME: rocdl.waves_per_eu = 8 : i32
func.func @waits() {
  tile.barrier
  return
}

// Rows meet in shared memory. A block of one row has nothing to add.
// ROWS-LABEL: llvm.func @adds_rows
// ROWS: llvm.store {{.*}} !llvm.ptr<3>
// ROWS: nvvm.barrier0
// ROWS: scf.for
// ROWS: arith.addf
// ROWS: nvvm.barrier0
// WARPS-LABEL: llvm.func @adds_rows
// WARPS-NOT: arith.addf
func.func @adds_rows() {
  %ones = arith.constant dense<1.0> : tensor<32xf32>
  %sum = tile.block_reduce sum %ones : tensor<32xf32>
  return
}

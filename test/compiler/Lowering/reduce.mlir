// RUN: normc-opt %s -tile-assign-layouts='threads=4 vector=4' -tile-lower-to-threads='target=sm_90 threads=4 rows=8' | FileCheck %s --check-prefix=LANES
// RUN: normc-opt %s -tile-assign-layouts='threads=64 vector=4' -tile-lower-to-threads='target=sm_90 threads=64' | FileCheck %s --check-prefix=WARPS
// RUN: normc-opt %s -tile-assign-layouts='vector=8 masked-lanes' -tile-lower-to-threads -tile-convert-to-llvm | FileCheck %s --check-prefix=HOST --implicit-check-not=arith. --implicit-check-not=scf. --implicit-check-not=nvvm
// RUN: not normc-opt %s -tile-lower-to-threads 2>&1 | FileCheck %s --check-prefix=BARE
// RUN: not normc-opt %s -tile-lower-to-threads='target=sm_90 threads=48' 2>&1 | FileCheck %s --check-prefix=RAGGED

// LANES: nvvm.reqntid = array<i32: 32>
// LANES: scf.if
// LANES-COUNT-2: nvvm.shfl.sync {{ *}}bfly
// LANES-NOT: nvvm.{{shfl|barrier}}

// WARPS: llvm.mlir.global internal @partials0() {addr_space = 3 : i32{{.*}} : !llvm.array<2 x f32>
// WARPS: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
// WARPS-COUNT-5: nvvm.shfl.sync {{ *}}bfly
// WARPS: llvm.store {{.*}} !llvm.ptr<3>
// WARPS: nvvm.barrier0
// WARPS-COUNT-2: llvm.load {{.*}} !llvm.ptr<3>
// WARPS-NOT: nvvm.barrier0

// HOST: llvm.func @row_sum(
// HOST: llvm.load {{.*}} -> vector<8xf32>

// BARE: this tile needs a layout of 1 threads
// RAGGED: do not fill whole warps
func.func @row_sum(%p: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}, %out: !tile.ptr<f32>) {
  %at = tile.range : tensor<256xi64>
  %v = tile.load %p[%at] : tensor<256xf32>
  %sum = tile.reduce sum %v : tensor<256xf32>
  %id = tile.program_id 0
  tile.store %sum, %out[%id] : f32
  return
}

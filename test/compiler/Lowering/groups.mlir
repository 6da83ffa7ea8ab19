// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=4' -tile-lower-to-threads='target=sm_90 threads=32' | FileCheck %s
// RUN: not normc-opt %s -tile-assign-layouts='threads=64 vector=2' -tile-lower-to-threads='target=sm_90 threads=64' 2>&1 | FileCheck %s --check-prefix=WARPS

// CHECK-LABEL: llvm.func @swaps_lanes
// CHECK-COUNT-2: llvm.shufflevector {{.*}} [1, 0, 3, 2]
// CHECK-NOT: nvvm.shfl
func.func @swaps_lanes(%x: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}) {
  %at = tile.range : tensor<256xi64>
  %v = tile.load %x[%at] : tensor<256xf32>
  %r = tile.swap %v by 1 : tensor<256xf32>
  tile.store %r, %x[%at] : tensor<256xf32>
  return
}

// CHECK-LABEL: llvm.func @swaps_threads
// CHECK-COUNT-8: nvvm.shfl.sync
// CHECK-NOT: nvvm.shfl
func.func @swaps_threads(%x: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}) {
  %at = tile.range : tensor<256xi64>
  %v = tile.load %x[%at] : tensor<256xf32>
  %r = tile.swap %v by 8 : tensor<256xf32>
  tile.store %r, %x[%at] : tensor<256xf32>
  return
}

// CHECK-LABEL: llvm.func @swaps_registers
// CHECK: %[[LOW:.*]] = llvm.load
// CHECK: %[[HIGH:.*]] = llvm.load
// CHECK: llvm.store %[[HIGH]]
// CHECK: llvm.store %[[LOW]]
// WARPS: 'tile.swap' op cannot be lowered to per-thread code
func.func @swaps_registers(%x: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}) {
  %at = tile.range : tensor<256xi64>
  %v = tile.load %x[%at] : tensor<256xf32>
  %r = tile.swap %v by 128 : tensor<256xf32>
  tile.store %r, %x[%at] : tensor<256xf32>
  return
}

// Over four lanes and then four threads, for each of two registers.
// CHECK-LABEL: llvm.func @reduces_groups
// CHECK: llvm.shufflevector {{.*}} [2, 3, 0, 1]
// CHECK: llvm.shufflevector {{.*}} [1, 0, 3, 2]
// CHECK-COUNT-4: nvvm.shfl.sync
// CHECK-NOT: nvvm.shfl
func.func @reduces_groups(%x: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}) {
  %at = tile.range : tensor<256xi64>
  %v = tile.load %x[%at] : tensor<256xf32>
  %r = tile.group_reduce max %v by 16 : tensor<256xf32>
  tile.store %r, %x[%at] : tensor<256xf32>
  return
}

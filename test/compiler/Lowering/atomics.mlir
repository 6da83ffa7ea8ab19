// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=1' -tile-lower-to-threads='target=sm_90 threads=32' | FileCheck %s --check-prefix=NVIDIA
// RUN: normc-opt %s -tile-assign-layouts='threads=64 vector=1' -tile-lower-to-threads='target=gfx942 threads=64' | FileCheck %s --check-prefix=AMD

// NVIDIA-LABEL: llvm.func @adds
// NVIDIA-NOT: llvm.fence
// NVIDIA-COUNT-2: llvm.atomicrmw fadd {{.*}} syncscope("device") monotonic
// AMD-LABEL: llvm.func @adds
// AMD: llvm.atomicrmw fadd {{.*}} syncscope("agent") monotonic
func.func @adds(%p: !tile.ptr<f32>) {
  %at = tile.range : tensor<64xi64>
  %ones = arith.constant dense<1.0> : tensor<64xf32>
  %old = tile.atomic sum %ones, %p[%at] : tensor<64xf32>
  return
}

// One thread tries, and tells the others what it found.
// NVIDIA-LABEL: llvm.func @locks
// NVIDIA: llvm.fence syncscope("device") release
// NVIDIA: scf.if
// NVIDIA-NEXT: llvm.cmpxchg
// NVIDIA: llvm.fence syncscope("device") acquire
// NVIDIA-COUNT-5: nvvm.shfl.sync
// AMD-LABEL: llvm.func @locks
// AMD: llvm.fence syncscope("agent") release
// AMD: llvm.cmpxchg {{.*}} syncscope("agent") acquire acquire
func.func @locks(%p: !tile.ptr<i32>, %found: !tile.ptr<i32>, %at: i64) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %old = tile.atomic %one, %p[%at] expecting %zero {ordered} : i32
  tile.store %old, %found[%at] : i32
  return
}

// RUN: normc-opt %s -tile-assign-layouts='threads=128 vector=1' -tile-lower-to-threads='target=sm_90 threads=128 blocks=2' | FileCheck %s
// RUN: normc-opt %s -tile-assign-layouts='threads=128 vector=1' -tile-lower-to-threads='target=sm_90 threads=128 blocks=2 fences-shared' | FileCheck %s --check-prefix=SHARED
// RUN: not normc-opt %s -tile-assign-layouts='threads=128 vector=1' -tile-lower-to-threads='target=sm_80 threads=128 blocks=2' 2>&1 | FileCheck %s --check-prefix=OLD

// CHECK: nvvm.cluster_dim = array<i32: 2, 1, 1>
// CHECK-SAME: nvvm.reqntid = array<i32: 64>
// CHECK-COUNT-2: llvm.nvvm.mbarrier.init
// CHECK: llvm.nvvm.barrier.cluster.arrive
// CHECK: nvvm.barrier0
// CHECK: llvm.nvvm.barrier.cluster.wait
// CHECK: st.async
// CHECK: llvm.nvvm.mbarrier.arrive.expect.tx
// CHECK: llvm.nvvm.mbarrier.try.wait.parity.scope.cluster
// CHECK-NOT: fence
// CHECK: nvvm.shfl.sync

// SHARED: llvm.nvvm.mbarrier.try.wait.parity.relaxed
// SHARED: llvm.nvvm.fence.acquire.sync_restrict

// OLD: do not fill whole warps
func.func @row_sum(%p: !tile.ptr<f32>, %out: !tile.ptr<f32>) {
  %at = tile.range : tensor<128xi64>
  %v = tile.load %p[%at] : tensor<128xf32>
  %sum = tile.reduce sum %v : tensor<128xf32>
  %id = tile.program_id 0
  tile.store %sum, %out[%id] : f32
  return
}

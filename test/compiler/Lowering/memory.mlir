// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=4' -tile-lower-to-threads='target=sm_90 threads=32' | FileCheck %s --check-prefix=GPU
// RUN: normc-opt %s -tile-assign-layouts='vector=8 masked-lanes' -tile-lower-to-threads='target=x86-64-v3' | FileCheck %s --check-prefix=CPU
// RUN: normc-opt %s -tile-mark-outputs -tile-assign-layouts='vector=8 masked-lanes' -tile-lower-to-threads='target=x86-64-v3' | FileCheck %s --check-prefix=PAST

// An aligned row moves in whole vectors, and any other an element at a time.
// GPU-LABEL: llvm.func @copies
// GPU: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
// GPU-COUNT-4: llvm.store {{.*}} {alignment = 4 : i64} : f32, !llvm.ptr<1>
// GPU-NOT: llvm.store
// PAST-LABEL: llvm.func @copies
// PAST: llvm.store {{.*}} {alignment = 32 : i64, nontemporal} : vector<8xf32>
// CPU-NOT: nontemporal
func.func @copies(%x: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}, %y: !tile.ptr<f32>) {
  %at = tile.range : tensor<128xi64>
  %v = tile.load %x[%at] : tensor<128xf32>
  tile.store %v, %y[%at] : tensor<128xf32>
  return
}

// GPU-LABEL: llvm.func @masked
// GPU: scf.if
// GPU-NEXT: llvm.load {{.*}} -> f32
// CPU-LABEL: llvm.func @masked
// CPU: llvm.load {{.*}} -> vector<8xf32>
// CPU: else
// CPU: llvm.intr.masked.load
// CPU: llvm.intr.masked.store
func.func @masked(%x: !tile.ptr<f32>, %n: i64) {
  %at = tile.range : tensor<8xi64>
  %limit = tile.splat %n : tensor<8xi64>
  %mask = arith.cmpi slt, %at, %limit : tensor<8xi64>
  %zero = arith.constant dense<0.0> : tensor<8xf32>
  %v = tile.load %x[%at] if %mask else %zero : tensor<8xf32>
  tile.store %v, %x[%at] if %mask : tensor<8xf32>
  return
}

// Only the first lane of a group is tried.
// GPU-LABEL: llvm.func @one_of_each_group
// GPU: llvm.store
// GPU-NOT: llvm.store
func.func @one_of_each_group(%y: !tile.ptr<i64>) {
  %at = tile.range : tensor<128xi64>
  %four = arith.constant dense<4> : tensor<128xi64>
  %group = arith.divui %at, %four : tensor<128xi64>
  %first = arith.muli %group, %four : tensor<128xi64>
  %isFirst = arith.cmpi eq, %at, %first : tensor<128xi64>
  tile.store %at, %y[%group] if %isFirst {group = 4} : tensor<128xi64>
  return
}

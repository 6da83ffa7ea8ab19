// RUN: normc-opt %s -tile-assign-layouts='threads=32 vector=4' -tile-lower-to-threads='target=sm_90 threads=32' | FileCheck %s

// A pipelined load runs one vector ahead of its use.
// CHECK-LABEL: llvm.func @pipelined
// CHECK-COUNT-2: llvm.load
// CHECK-NOT: llvm.load
// CHECK: llvm.store
// CHECK: llvm.load
// CHECK-COUNT-2: llvm.store
func.func @pipelined(%x: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>},
                     %y: !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16>}) {
  %at = tile.range : tensor<384xi64>
  %v = tile.load %x[%at] {pipelined} : tensor<384xf32>
  tile.store %v, %y[%at] : tensor<384xf32>
  return
}

// A grid-stride loop finishes one register before the next, and any other one op before the next.
// CHECK-LABEL: llvm.func @loops
// CHECK: scf.for %{{.*}} iter_args
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.negf
// CHECK-NEXT: arith.mulf
// CHECK: scf.for %{{.*}} iter_args
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.negf
func.func @loops(%from: i64, %to: i64, %step: i64) {
  %twos = arith.constant dense<2.0> : tensor<256xf32>
  %a = scf.for %i = %from to %to step %step iter_args(%v = %twos) -> tensor<256xf32> : i64 {
    %square = arith.mulf %v, %v : tensor<256xf32>
    %next = arith.negf %square : tensor<256xf32>
    scf.yield %next : tensor<256xf32>
  } {tile.grid_stride}
  %b = scf.for %i = %from to %to step %step iter_args(%v = %twos) -> tensor<256xf32> : i64 {
    %square = arith.mulf %v, %v : tensor<256xf32>
    %next = arith.negf %square : tensor<256xf32>
    scf.yield %next : tensor<256xf32>
  }
  return
}

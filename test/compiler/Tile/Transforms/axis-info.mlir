// The analysis shows in the widths that accesses are given.
// RUN: normc-opt %s -tile-assign-layouts='threads=4 vector=8' | FileCheck %s

// CHECK-LABEL: @through_a_loop
func.func @through_a_loop(%p: !tile.ptr<f16> {tile.assume = #tile.assume<divisor = 16>}, %n: i64) {
  %zero = arith.constant 0 : i64
  %four = arith.constant 4 : i64
  %twos = arith.constant dense<2> : tensor<64xi64>
  %range = tile.range : tensor<64xi64>
  %last = scf.for %i = %zero to %n step %four iter_args(%carried = %range) -> tensor<64xi64> : i64 {
    // CHECK: tile.load {{.*}} {vector = 4 : i64}
    %start = tile.splat %i : tensor<64xi64>
    %at = arith.addi %range, %start : tensor<64xi64>
    %counted = tile.load %p[%at] : tensor<64xf16>
    // CHECK: tile.load {{.*}} {vector = 2 : i64}
    %moved = tile.load %p[%carried] : tensor<64xf16>
    %next = arith.addi %carried, %twos : tensor<64xi64>
    scf.yield %next : tensor<64xi64>
  }
  return
}

// CHECK-LABEL: @either_and_wrapped
func.func @either_and_wrapped(%p: !tile.ptr<f16> {tile.assume = #tile.assume<divisor = 16>}, %c: i1) {
  %range = tile.range : tensor<64xi64>
  %twelves = arith.constant dense<12> : tensor<64xi64>
  %later = arith.addi %range, %twelves : tensor<64xi64>
  // CHECK: tile.load {{.*}} {vector = 4 : i64}
  %either = scf.if %c -> tensor<64xi64> {
    scf.yield %range : tensor<64xi64>
  } else {
    scf.yield %later : tensor<64xi64>
  }
  %branched = tile.load %p[%either] : tensor<64xf16>
  // CHECK: tile.load {{.*}} {vector = 4 : i64}
  %rest = arith.remui %range, %twelves : tensor<64xi64>
  %wrapped = tile.load %p[%rest] : tensor<64xf16>
  // The mask is constant over runs of two.
  // CHECK: tile.load {{.*}} {vector = 2 : i64}
  %tens = arith.constant dense<10> : tensor<64xi64>
  %isLow = arith.cmpi slt, %range, %tens : tensor<64xi64>
  %picked = arith.select %isLow, %range, %later : tensor<64xi1>, tensor<64xi64>
  %selected = tile.load %p[%picked] : tensor<64xf16>
  return
}

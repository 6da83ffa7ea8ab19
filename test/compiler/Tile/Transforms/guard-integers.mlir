// RUN: normc-opt %s -tile-guard-integers -canonicalize | FileCheck %s

// CHECK-LABEL: @by_zero
// CHECK-NEXT: return %arg0
func.func @by_zero(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %quotient = arith.divsi %x, %zero : i32
  return %quotient : i32
}

// CHECK-LABEL: @too_far
// CHECK-NEXT: %[[ZERO:.*]] = arith.constant 0
// CHECK-NEXT: return %[[ZERO]]
func.func @too_far(%x: i32) -> i32 {
  %count = arith.constant 40 : i32
  %shifted = arith.shli %x, %count : i32
  return %shifted : i32
}

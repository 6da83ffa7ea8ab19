// RUN: normc-opt %s -tile-canonicalize | FileCheck %s

// CHECK-LABEL: @rounds_twice
// CHECK-NEXT: arith.sitofp %arg0 : i32 to f32
// CHECK-NEXT: arith.truncf
// CHECK-NEXT: arith.uitofp %arg0 : i32 to f32
// CHECK-NEXT: arith.truncf
func.func @rounds_twice(%n: i32) -> (bf16, bf16) {
  %signed = arith.sitofp %n : i32 to f32
  %first = arith.truncf %signed : f32 to bf16
  %unsigned = arith.uitofp %n : i32 to f32
  %second = arith.truncf %unsigned : f32 to bf16
  return %first, %second : bf16, bf16
}

// CHECK-LABEL: @folds_and_applies_other_patterns
// CHECK-NEXT: %[[TWO:.*]] = arith.constant 2 : i32
// CHECK-NEXT: %[[SUM:.*]] = arith.addi %arg1, %[[TWO]]
// CHECK-NEXT: return %arg0, %[[SUM]]
func.func @folds_and_applies_other_patterns(%x: bf16, %n: i32) -> (bf16, i32) {
  %wide = arith.extf %x : bf16 to f32
  %same = arith.truncf %wide : f32 to bf16
  %one = arith.constant 1 : i32
  %next = arith.addi %n, %one : i32
  %after = arith.addi %next, %one : i32
  return %same, %after : bf16, i32
}

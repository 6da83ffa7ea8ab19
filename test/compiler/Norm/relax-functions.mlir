// RUN: normc-opt %s -norm-relax-functions | FileCheck %s

#row = [array<i32: 0>]

// CHECK-LABEL: @narrow
// CHECK: math.erf %{{.*}} fastmath<afn>
// CHECK: math.tanh %{{.*}} fastmath<nsz,afn>
func.func @narrow(%x: f32 {norm.dims = #row}, %bias: f32 {norm.dims = #row}) -> bf16
    attributes {norm.extents = array<i32: 0>} {
  %one = arith.constant 1.0 : f32
  %erf = math.erf %x : f32
  %tanh = math.tanh %x : f32
  %gate = arith.addf %tanh, %one : f32
  %product = arith.mulf %erf, %gate : f32
  %sum = arith.addf %product, %bias : f32
  %y = arith.truncf %sum : f32 to bf16
  return %y : bf16
}

// One cancels, one is reduced, and one is also a float32 result.
// CHECK-LABEL: @exact
// CHECK-NOT: fastmath
func.func @exact(%x: f32 {norm.dims = #row}) -> (bf16, bf16, bf16, f32)
    attributes {norm.extents = array<i32: 0>} {
  %tanh = math.tanh %x : f32
  %rest = arith.subf %x, %tanh : f32
  %first = arith.truncf %rest : f32 to bf16
  %erf = math.erf %x : f32
  %sum = norm.reduce sum %erf over [0] : f32
  %second = arith.truncf %sum : f32 to bf16
  %log = math.log %x : f32
  %third = arith.truncf %log : f32 to bf16
  return %first, %second, %third, %log : bf16, bf16, bf16, f32
}

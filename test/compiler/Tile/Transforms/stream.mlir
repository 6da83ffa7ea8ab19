// RUN: normc-opt %s -tile-insert-barriers -tile-stream=chunk=32 | FileCheck %s

// CHECK-LABEL: @loads_again_after_the_reduction
// CHECK: %[[SUMS:.*]] = scf.for {{.*}} -> (tensor<32xf32>)
// CHECK:   tile.load %arg0[%{{.*}}] : tensor<32xf32>
// CHECK: tile.reduce sum %[[SUMS]]
// CHECK: scf.for
// CHECK:   tile.load %arg0[%{{.*}}] : tensor<32xf32>
// CHECK:   tile.store %{{.*}}, %arg0[%{{.*}}] : tensor<32xf32>
// CHECK-NOT: tensor<128x
func.func @loads_again_after_the_reduction(%p: !tile.ptr<f32>) {
  %at = tile.range : tensor<128xi64>
  %v = tile.load %p[%at] : tensor<128xf32>
  %sum = tile.reduce sum %v : tensor<128xf32>
  %all = tile.splat %sum : tensor<128xf32>
  %y = arith.divf %v, %all : tensor<128xf32>
  tile.store %y, %p[%at] : tensor<128xf32>
  return
}

// CHECK-LABEL: @stashes_what_is_overwritten
// CHECK: %[[ROOM:.*]] = tile.private 128
// CHECK: scf.for %[[I:[a-z0-9]*]]
// CHECK:   tile.stash %{{.*}}, %[[ROOM]][%{{.*}}, %[[I]]]
// CHECK:   tile.store %{{.*}}, %arg0
// CHECK: scf.for %[[J:[a-z0-9]*]]
// CHECK-NOT: tile.load
// CHECK:   tile.unstash %[[ROOM]][%{{.*}}, %[[J]]]
func.func @stashes_what_is_overwritten(%p: !tile.ptr<f32>, %q: !tile.ptr<f32>) {
  %at = tile.range : tensor<128xi64>
  %v = tile.load %p[%at] : tensor<128xf32>
  %twice = arith.addf %v, %v : tensor<128xf32>
  tile.store %twice, %p[%at] : tensor<128xf32>
  %sum = tile.reduce sum %v : tensor<128xf32>
  %all = tile.splat %sum : tensor<128xf32>
  %y = arith.divf %v, %all : tensor<128xf32>
  tile.store %y, %q[%at] : tensor<128xf32>
  return
}

// CHECK-LABEL: @masks_only_the_last_chunk
// CHECK: scf.if
// CHECK:   tile.load %arg0[%{{.*}}] : tensor<32xf32>
// CHECK: } else {
// CHECK:   tile.load %arg0[%{{.*}}] if
// CHECK:   arith.select
func.func @masks_only_the_last_chunk(%p: !tile.ptr<f32>) -> f32 {
  %at = tile.range : tensor<100xi64>
  %v = tile.load %p[%at] : tensor<100xf32>
  %top = tile.reduce max %v : tensor<100xf32>
  return %top : f32
}

// CHECK-LABEL: @long_sums_have_two_levels
// CHECK: scf.for
// CHECK-NOT: }
// CHECK:   scf.for
func.func @long_sums_have_two_levels(%p: !tile.ptr<f32>) -> f32 {
  %at = tile.range : tensor<65536xi64>
  %v = tile.load %p[%at] : tensor<65536xf32>
  %sum = tile.reduce sum %v : tensor<65536xf32>
  return %sum : f32
}

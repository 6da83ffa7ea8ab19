// RUN: normc-opt %s | normc-opt | FileCheck %s

// CHECK-LABEL: @every_op
func.func @every_op(%p: !tile.ptr<f32>, %mask: tensor<5xi1>) {
  // CHECK: tile.program_id 0
  %id = tile.program_id 0
  // CHECK: tile.num_programs 2
  %count = tile.num_programs 2
  // CHECK: tile.range : tensor<5xi64>
  %range = tile.range : tensor<5xi64>
  // CHECK: tile.load %{{.*}}[%{{.*}}] : f32
  %scalar = tile.load %p[%id] : f32
  // CHECK: tile.splat %{{.*}} : tensor<5xf32>
  %other = tile.splat %scalar : tensor<5xf32>
  // CHECK: tile.load %{{.*}}[%{{.*}}] if %{{.*}} else %{{.*}} : tensor<5xf32>
  %v = tile.load %p[%range] if %mask else %other : tensor<5xf32>
  // CHECK: tile.reduce max %{{.*}} : tensor<5xf32>
  %top = tile.reduce max %v : tensor<5xf32>
  // CHECK: tile.barrier
  tile.barrier
  // CHECK: tile.private 5 : !tile.ptr<f32>
  %room = tile.private 5 : !tile.ptr<f32>
  // CHECK: tile.stash
  tile.stash %v, %room[%count, %count] : tensor<5xf32>
  // CHECK: tile.unstash
  %again = tile.unstash %room[%count, %count] : tensor<5xf32>
  // CHECK: tile.opt_barrier
  %hidden = tile.opt_barrier %again : tensor<5xf32>
  // CHECK: tile.store %{{.*}}, %{{.*}}[%{{.*}}] if %{{.*}} : tensor<5xf32>
  tile.store %hidden, %p[%range] if %mask : tensor<5xf32>
  // CHECK: tensor<64xi64, #tile.layout<threads = 32, vector = 2>>
  %dealt = tile.range : tensor<64xi64, #tile.layout<threads = 32, vector = 2>>
  return
}

// CHECK-LABEL: @assumptions
// CHECK-SAME: #tile.assume<value = -3>
// CHECK-SAME: #tile.assume<divisor = 16, alias_group = 0>
// CHECK-SAME: #tile.assume<same_as = 1>
func.func private @assumptions(
    i64 {tile.assume = #tile.assume<value = -3>},
    !tile.ptr<f32> {tile.assume = #tile.assume<divisor = 16, alias_group = 0>},
    !tile.ptr<f32> {tile.assume = #tile.assume<same_as = 1>})

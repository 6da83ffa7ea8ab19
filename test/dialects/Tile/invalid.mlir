// RUN: normc-opt %s -split-input-file -verify-diagnostics

func.func @fourth_axis() {
  // expected-error @+1 {{attribute 'axis' failed to satisfy constraint}}
  %0 = tile.program_id 3
  return
}

// -----

func.func @narrow_sum(%v: tensor<8xf16>) {
  // expected-error @+1 {{needs elements of 32 or 64 bits}}
  %0 = tile.reduce sum %v : tensor<8xf16>
  return
}

// -----

func.func @unsigned_floats(%v: tensor<8xf32>) {
  // expected-error @+1 {{cannot compare floats as unsigned}}
  %0 = tile.reduce umax %v : tensor<8xf32>
  return
}

// -----

func.func @mask_alone(%p: !tile.ptr<f32>, %at: tensor<8xi64>, %mask: tensor<8xi1>) {
  // expected-error @+1 {{needs a mask and `other` together}}
  %0 = tile.load %p[%at] if %mask : tensor<8xf32>
  return
}

// -----

func.func @wrong_element(%p: !tile.ptr<f16>, %at: i64, %v: f32) {
  // expected-error @+1 {{base points to the element type of the value}}
  "tile.store"(%v, %p, %at) : (f32, !tile.ptr<f16>, i64) -> ()
  return
}

// -----

func.func @wrong_length(%p: !tile.ptr<f32>, %at: tensor<4xi64>, %v: tensor<8xf32>) {
  // expected-error @+1 {{offsets have the shape of the value}}
  "tile.store"(%v, %p, %at) : (tensor<8xf32>, !tile.ptr<f32>, tensor<4xi64>) -> ()
  return
}

// -----

func.func @private_memory_is_not_addressable(%at: i64) {
  // expected-error @+1 {{may be used only by tile.stash and tile.unstash}}
  %room = tile.private 8 : !tile.ptr<f32>
  %0 = tile.load %room[%at] : f32
  return
}

// -----

// expected-error @+1 {{vector width must be a power of two}}
func.func private @odd_vector(tensor<6xf32, #tile.layout<threads = 2, vector = 3>>)

// -----

func.func @odd_group(%row: tensor<96xf32>) {
  // expected-error @+1 {{needs a size that is a power of two up to 512}}
  %0 = tile.group_reduce max %row by 48 : tensor<96xf32>
  return
}

// -----

func.func @narrow_swap(%row: tensor<96xf16>) {
  // expected-error @+1 {{needs elements of 32 or 64 bits}}
  %0 = tile.swap %row by 1 : tensor<96xf16>
  return
}

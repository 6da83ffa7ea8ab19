// RUN: normc-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{cannot have "tile.spilt" there}}
func.func private @misspelt() attributes {tile.spilt}

// -----

// expected-error @+1 {{cannot give "tile.split" a value}}
func.func private @flag_with_a_value() attributes {tile.split = 0}

// -----

// expected-error @+1 {{cannot have "tile.backward" there}}
module attributes {tile.backward} {}

// -----

// expected-error @+1 {{cannot have "tile.grid_stride" there}}
func.func private @no_loop() attributes {tile.grid_stride}

// -----

// expected-error @+1 {{cannot have "tile.weight" there}}
func.func private @weight_of_a_forward(f32 {tile.weight})

// -----

// expected-error @+1 {{cannot have "tile.weight" there}}
func.func private @gradient_of_a_forward() -> (f32 {tile.weight})

// -----

// expected-error @+1 {{cannot have "tile.output" there}}
func.func private @integer_output(i64 {tile.output})

// -----

// expected-error @+1 {{needs a #tile.assume for "tile.assume"}}
func.func private @bare_number(i64 {tile.assume = 16})

// -----

// expected-error @+1 {{may assume a value only of an i64}}
func.func private @float_value(f64 {tile.assume = #tile.assume<value = 1>})

// -----

// expected-error @+1 {{a divisor must be positive}}
func.func private @zero_divisor(i64 {tile.assume = #tile.assume<divisor = 0>})

// -----

// expected-error @+1 {{needs an earlier argument for same_as}}
func.func private @own_twin(i64, i64 {tile.assume = #tile.assume<same_as = 1>})

// -----

// expected-error @+1 {{may assume an alias_group only of a pointer}}
func.func private @aliased_integer(i64 {tile.assume = #tile.assume<alias_group = 0>})

// -----

func.func @pipelined_scalar(%p: !tile.ptr<f32>, %at: i64) {
  // expected-error @+1 {{can be pipelined only for a tile}}
  %0 = tile.load %p[%at] {pipelined} : f32
  return
}

// -----

func.func @shifted_without_peeling(%p: !tile.ptr<f32>, %at: tensor<8xi64>) {
  // expected-error @+1 {{can be shifted only for a peeled tile}}
  %0 = tile.load %p[%at] {shifted} : tensor<8xf32>
  return
}

// -----

func.func @accumulated_groups(%p: !tile.ptr<f32>, %at: tensor<8xi64>, %v: tensor<8xf32>) {
  // expected-error @+1 {{can have groups only in a tile that is not accumulated}}
  tile.store %v, %p[%at] {accumulate, group = 4} : tensor<8xf32>
  return
}

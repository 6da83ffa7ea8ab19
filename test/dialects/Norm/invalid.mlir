// RUN: normc-opt %s -split-input-file -verify-diagnostics

func.func @no_axes() {
  // expected-error @below {{is only for a function with norm.extents}}
  %count = norm.extent [0]
  return
}

// -----

func.func @unknown_axis() attributes {norm.extents = array<i32: 0>} {
  // expected-error @below {{names the axis 1, which has no extent}}
  %place = norm.index [1]
  return
}

// -----

func.func @twice(%x: f32) attributes {norm.extents = array<i32: 0>} {
  // expected-error @below {{names an axis twice}}
  %sum = norm.reduce sum %x over [0] by 0 : f32
  return
}

// -----

func.func @no_mean(%x: f32) attributes {norm.extents = array<i32: 0>} {
  // expected-error @below {{takes a mean exactly if it sums squares}}
  %sum = norm.reduce squares %x over [0] : f32
  return
}

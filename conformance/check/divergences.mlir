// One model for each entry of specs/divergences.json: tosa-opt gives the opposite verdict.
// divergence: bf16-into-f16
!t = tensor<1x1x1x1xf16>
!z = tensor<1xf16>
func.func @main(%x: !t, %z: !z) {
  %0 = tosa.conv2d %x, %x, %z, %z, %z pad([0, 0, 0, 0]) stride([1, 1]) dilation([1, 1]) acc_type(bf16) : (!t, !t, !z, !z, !z) -> !t
  return
}
// -----
// divergence: legacy-mx
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [mx_fp4e2m1]>} {
  func.func @main() {
    %0 = tosa.const values(dense<1.0> : tensor<2xf4E2M1FN>) : () -> tensor<2xf4E2M1FN> // expect: deprecated
    return
  }
}
// -----
// divergence: conv-block-scaled
!d = tensor<1x1x1x32xf4E2M1FN>
!s = tensor<1x1x1x1xf8E8M0FNU>
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [mxfp_conv]>} {
  func.func @main(%d: !d, %s: !s, %b: tensor<1xf32>) {
    %pad = tosa.const_shape values(dense<[0, 0, 0, 0]> : tensor<4xindex>) : () -> !tosa.shape<4>
    %one = tosa.const_shape values(dense<[1, 1]> : tensor<2xindex>) : () -> !tosa.shape<2>
    %0 = tosa.conv2d_block_scaled %d, %s, %d, %s, %b, %pad, %one, %one block_size<BLOCK_SIZE_32> : (!d, !s, !d, !s, tensor<1xf32>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x1x1x1xf32> // expect: deprecated missing-extension
    return
  }
}
// -----
// divergence: reshape-block-scaled
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_fp], extensions = []>} {
  func.func @main(%x: tensor<2xf32>) {
    %s = tosa.const_shape values(dense<[2]> : tensor<1xindex>) : () -> !tosa.shape<1>
    %0 = tosa.reshape_block_scaled %x, %s block_size<BLOCK_SIZE_1> : (tensor<2xf32>, !tosa.shape<1>) -> tensor<2xf32> // expect: deprecated spec-version missing-extension
    return
  }
}
// -----
// divergence: block-size-one
!t = tensor<1x1x1xf32>
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = []>} {
  func.func @main(%x: !t, %i: tensor<1x1xi32>) {
    %n = tosa.const values(dense<1> : tensor<1xi32>) : () -> tensor<1xi32>
    %0 = tosa.row_gather_block_scaled %x, %i, %n block_size<BLOCK_SIZE_1> : (!t, tensor<1x1xi32>, tensor<1xi32>) -> !t // expect: deprecated missing-extension
    return
  }
}
// -----
// divergence: dim-of-blocks
!mx = !tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [mx_common, mx_fp4e2m1]>} {
  func.func @main(%x: tensor<32x!mx>) {
    %0 = tosa.dim %x axis(0) : (tensor<32x!mx>) -> !tosa.shape<1>
    return
  }
}
// -----
// divergence: concat-i16
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_int], extensions = [int16]>} {
  func.func @main(%x: tensor<1xi16>) {
    %0 = tosa.concat %x, %x axis(0) : (tensor<1xi16>, tensor<1xi16>) -> tensor<2xi16>
    return
  }
}
// -----
// divergence: integer-layout
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = []>} {
  func.func @main(%x: tensor<2xi8>) {
    %0 = tosa.reverse %x axis(0) : (tensor<2xi8>) -> tensor<2xi8> // expect: missing-profile
    return
  }
}
// -----
// divergence: profile-with-extension
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_int], extensions = [int64]>} {
  func.func @main(%x: tensor<2xf32>) {
    %0 = tosa.argmax %x axis(0) : (tensor<2xf32>) -> tensor<i64> // expect: missing-profile
    return
  }
}
// -----
// divergence: rounding-shift
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [int64]>} {
  func.func @main(%x: tensor<2xi64>) {
    %0 = tosa.arithmetic_right_shift %x, %x round(true) : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi64> // expect: missing-profile
    return
  }
}
// -----
// divergence: constant-counts
func.func @main(%n: tensor<1xi32>) {
  %s = tosa.const_shape values(dense<[2, 3]> : tensor<2xindex>) : () -> !tosa.shape<2>
  %0 = tosa.slice_shape %s, %n, %n : (!tosa.shape<2>, tensor<1xi32>, tensor<1xi32>) -> !tosa.shape<1> // expect: not-constant
  return
}
// -----
// divergence: copied-shapes
func.func @main(%x: tensor<2xf32>) {
  %s = tosa.const_shape values(dense<[2]> : tensor<1xindex>) : () -> !tosa.shape<1>
  %0 = tosa.tile %x, %s : (tensor<2xf32>, !tosa.shape<1>) -> tensor<5xf32> // expect: result-shape
  return
}
// -----
// divergence: batch-and-channels
func.func @main(%x: tensor<1x1x1x2xf32>) {
  %0 = tosa.max_pool2d %x kernel([1, 1]) stride([1, 1]) pad([0, 0, 0, 0]) : (tensor<1x1x1x2xf32>) -> tensor<1x1x1x3xf32> // expect: result-shape
  return
}
// -----
// divergence: resize-mode
!t = tensor<1x2x2x1xi8>
func.func @main(%x: !t) {
  %one = tosa.const_shape values(dense<1> : tensor<4xindex>) : () -> !tosa.shape<4>
  %zero = tosa.const_shape values(dense<0> : tensor<2xindex>) : () -> !tosa.shape<2>
  %0 = tosa.resize %x, %one, %zero, %zero mode<BILINEAR> : (!t, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> !t // expect: resize-mode
  return
}
// -----
// divergence: empty-variable
tosa.variable @nothing : tensor<0xf32> // expect: zero-dimension
// -----
// divergence: partly-known
func.func @main(%x: tensor<3x?xf32>) {
  %s = tosa.const_shape values(dense<[128]> : tensor<1xindex>) : () -> !tosa.shape<1>
  %0 = tosa.reshape %x, %s : (tensor<3x?xf32>, !tosa.shape<1>) -> tensor<128xf32> // expect: reshape-size
  return
}
// -----
// divergence: unknown-as-size
func.func @main(%x: tensor<?xi8>, %table: tensor<256xi8>) {
  %0 = tosa.table %x, %table : (tensor<?xi8>, tensor<256xi8>) -> tensor<2xi8>
  return
}
// -----
// divergence: shape-values
func.func @main() {
  %s = tosa.const_shape values(dense<[0]> : tensor<1xindex>) : () -> !tosa.shape<1>
  %0 = tosa.div_floor_shape %s, %s : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1> // expect: shape-value
  return
}
// -----
// divergence: exp2-limit
func.func @main() {
  %s = tosa.const_shape values(dense<63> : tensor<1xindex>) : () -> !tosa.shape<1>
  %0 = tosa.exp2_shape %s : (!tosa.shape<1>) -> !tosa.shape<1> // expect: level
  return
}
// -----
// divergence: folded-shapes
func.func @main(%x: tensor<2xf32>) {
  %s = tosa.const_shape values(dense<[2]> : tensor<1xindex>) : () -> !tosa.shape<1>
  %four = tosa.add_shape %s, %s : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
  %0 = tosa.reshape %x, %four : (tensor<2xf32>, !tosa.shape<1>) -> tensor<2xf32> // expect: reshape-size
  return
}
// -----
// divergence: beyond-levels
!t = tensor<1x1x1x1xf32>
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "none", profiles = [pro_fp], extensions = []>} {
  func.func @main(%x: !t) {
    %0 = tosa.max_pool2d %x kernel([1, 1]) stride([1, 2147483648]) pad([0, 0, 0, 0]) : (!t) -> !t // expect: level
    return
  }
}
// -----
// divergence: unranked-rows
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [mxfp]>} {
  func.func @main(%x: tensor<1x1x1xf32>, %i: tensor<1x1xi32>) {
    %n = tosa.const values(dense<1> : tensor<1xi32>) : () -> tensor<1xi32>
    %0 = tosa.row_gather_block_scaled %x, %i, %n block_size<BLOCK_SIZE_1> : (tensor<1x1x1xf32>, tensor<1x1xi32>, tensor<1xi32>) -> tensor<*xf32> // expect: deprecated level
    return
  }
}
// -----
// divergence: nesting
!b = tensor<i1>
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_fp], extensions = [controlflow]>} {
  func.func @main(%c0: !b) {
    %r0 = tosa.while_loop (%c1 = %c0) : (!b) -> !b { tosa.yield %c1 : !b } do { ^bb0(%c1: !b):
    %r1 = tosa.while_loop (%c2 = %c1) : (!b) -> !b { tosa.yield %c2 : !b } do { ^bb0(%c2: !b):
    %r2 = tosa.while_loop (%c3 = %c2) : (!b) -> !b { tosa.yield %c3 : !b } do { ^bb0(%c3: !b):
    %r3 = tosa.while_loop (%c4 = %c3) : (!b) -> !b { tosa.yield %c4 : !b } do { ^bb0(%c4: !b):
    %r4 = tosa.while_loop (%c5 = %c4) : (!b) -> !b { tosa.yield %c5 : !b } do { ^bb0(%c5: !b):
    %r5 = tosa.while_loop (%c6 = %c5) : (!b) -> !b { tosa.yield %c6 : !b } do { ^bb0(%c6: !b):
    tosa.yield %c6 : !b }
    tosa.yield %r5 : !b }
    tosa.yield %r4 : !b }
    tosa.yield %r3 : !b }
    tosa.yield %r2 : !b }
    tosa.yield %r1 : !b }
    return
  }
}
// -----
// divergence: unused-blocks
!mx = !tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>
func.func @main(%x: tensor<48x!mx>) { // expect: block-shape
  return
}
// -----
// divergence: recursion
func.func @main() {
  call @main() : () -> () // expect: recursive-call
  return
}
// -----
// divergence: top-level-order
%0 = tosa.abs %1 : (tensor<f32>) -> tensor<f32> // expect: undefined-value
%1 = tosa.const values(dense<1.0> : tensor<f32>) : () -> tensor<f32>

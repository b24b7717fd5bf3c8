// What a newer draft has added gets no verdict.
!v = tensor<1x8x4xf32>
!i = tensor<1x2xi32>
!rows = tensor<1x4x4xf32>
func.func @main(%v: !v, %i: !i, %rows: !rows) {
  %n = tosa.const values(dense<2> : tensor<1xi32>) : () -> tensor<1xi32>
  %0 = tosa.gather %v, %i, %n : (!v, !i, tensor<1xi32>) -> !rows // expect: unsupported-operator
  %1 = tosa.scatter %v, %i, %rows, %n : (!v, !i, !rows, tensor<1xi32>) -> !v // expect: unsupported-operator
  %2 = tosa.gather %v, %i, %v : (!v, !i, !v) -> !rows // expect: operand-count
  return
}
// -----
!t = tensor<1x4x4x1xf32>
!z = tensor<1xf32>
func.func @main(%x: !t, %z: !z) {
  %one = tosa.const_shape values(dense<1> : tensor<2xindex>) : () -> !tosa.shape<2>
  %pad = tosa.const_shape values(dense<0> : tensor<4xindex>) : () -> !tosa.shape<4>
  %0 = tosa.max_pool2d_v2 %x, %one, %one, %pad nan_mode<IGNORE> : (!t, !tosa.shape<2>, !tosa.shape<2>, !tosa.shape<4>) -> !t // expect: unsupported-operator
  %1 = tosa.avg_pool2d_v2 %x, %z, %z, %one, %one, %pad {acc_type = f32} : (!t, !z, !z, !tosa.shape<2>, !tosa.shape<2>, !tosa.shape<4>) -> !t // expect: unsupported-operator
  return
}
// -----
!a = tensor<1x2x2xf8E4M3FN>
!b = tensor<1x2x2xf8E5M2>
!h = tensor<1x2x2xf16>
func.func @main(%a: !a, %b: !b, %h: !h) {
  %az = tosa.const values(dense<0.0> : tensor<1xf8E4M3FN>) : () -> tensor<1xf8E4M3FN>
  %bz = tosa.const values(dense<0.0> : tensor<1xf8E5M2>) : () -> tensor<1xf8E5M2>
  %hz = tosa.const values(dense<0.0> : tensor<1xf16>) : () -> tensor<1xf16>
  %0 = tosa.matmul_t %a, %b, %az, %bz : (!a, !b, tensor<1xf8E4M3FN>, tensor<1xf8E5M2>) -> !h // expect: unsupported-operator
  %1 = tosa.matmul_t %a, %h, %az, %hz : (!a, !h, tensor<1xf8E4M3FN>, tensor<1xf16>) -> !h // expect: type-combination
  return
}
// -----
// What it has removed gets one warning of each kind.
func.func @main(%v: tensor<1x8x4xf32>, %i: tensor<1x2xi32>) {
  %n = tosa.const values(dense<2> : tensor<1xi32>) : () -> tensor<1xi32>
  %0 = tosa.row_gather %v, %i, %n : (tensor<1x8x4xf32>, tensor<1x2xi32>, tensor<1xi32>) -> tensor<1x4x4xf32> // expect: deprecated
  %1 = tosa.row_gather %v, %i, %n : (tensor<1x8x4xf32>, tensor<1x2xi32>, tensor<1xi32>) -> tensor<1x4x4xf32>
  %2 = tosa.const values(dense<1.0> : tensor<2xf8E4M3FN>) : () -> tensor<2xf8E4M3FN>
  %3 = tosa.const values(dense<1.0> : tensor<2xf4E2M1FN>) : () -> tensor<2xf4E2M1FN> // expect: deprecated
  %4 = tosa.const values(dense<1.0> : tensor<2xf8E8M0FNU>) : () -> tensor<2xf8E8M0FNU>
  return
}
// -----
func.func @main(%x: tensor<2xf6E2M3FN>) {
  %0 = tosa.dim %x axis(0) : (tensor<2xf6E2M3FN>) -> !tosa.shape<1> // expect: deprecated
  return
}
// -----
// Its names for extensions are accepted.
!mx = tensor<32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [mx_common, mx_fp4e2m1fn, matmul_t]>} {
  func.func @main(%x: tensor<32xf32>) {
    %0 = tosa.cast %x : (tensor<32xf32>) -> !mx
    %1 = tosa.cast %x : (tensor<32xf32>) -> tensor<32xf8E4M3FN> // expect: missing-extension
    return
  }
}

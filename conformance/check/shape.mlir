!s = !tosa.shape<2>
!n = tensor<1xi32>
func.func @main(%x: tensor<2x3xf32>) {
  %a = tosa.const_shape values(dense<[2, 3]> : tensor<2xindex>) : () -> !s
  %zero = tosa.const_shape values(dense<0> : tensor<2xindex>) : () -> !s
  %huge = tosa.const_shape values(dense<4611686018427387904> : tensor<2xindex>) : () -> !s
  %empty = tosa.const_shape values(dense<> : tensor<0xindex>) : () -> !tosa.shape<0>
  %two = tosa.const values(dense<2> : !n) : () -> !n
  %0 = tosa.const_shape values(dense<1> : tensor<3xindex>) : () -> !s // expect: constant-type
  %1 = tosa.add_shape %a, %empty : (!s, !tosa.shape<0>) -> !s // expect: length
  %2 = tosa.add_shape %a, %a : (!s, !s) -> !tosa.shape<3> // expect: result-shape
  %3 = tosa.mul_shape %a, %huge : (!s, !s) -> !s // expect: shape-value
  %4 = tosa.mod_shape %a, %zero : (!s, !s) -> !s // expect: shape-value
  %5 = tosa.log2_ceil_shape %zero : (!s) -> !s // expect: shape-value
  %6 = "tosa.concat_shape"() : () -> !s // expect: operand-count
  %7 = tosa.concat_shape %a, %empty : (!s, !tosa.shape<0>) -> !s // expect: length
  %8 = tosa.slice_shape %a, %two, %two : (!s, !n, !n) -> !s // expect: slice-bounds
  tosa.assert_equal_shape %a, %zero allow_broadcast(true) : (!s, !s) -> () // expect: shape-assertion

  // Folded values reach the rules that use them.
  %rows = tosa.dim %x axis(0) : (tensor<2x3xf32>) -> !tosa.shape<1>
  %square = tosa.concat_shape %rows, %rows : (!tosa.shape<1>, !tosa.shape<1>) -> !s
  %more = tosa.add_shape %a, %square : (!s, !s) -> !s
  %9 = tosa.tile %x, %more : (tensor<2x3xf32>, !s) -> tensor<8x15xf32>
  %10 = tosa.tile %x, %more : (tensor<2x3xf32>, !s) -> tensor<8x16xf32> // expect: result-shape
  return
}

// A block may be neither split nor moved off the last axis.
!mx = !tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>
!t = tensor<32x64x!mx>
func.func @main(%x: !t, %f: tensor<2x48xf32>, %s: tensor<f32>, %image: tensor<1x1x1x32x!mx>) {
  %0 = tosa.cast %f : (tensor<2x48xf32>) -> tensor<2x48x!mx> // expect: block-shape
  %1 = tosa.cast %0 : (tensor<2x48x!mx>) -> tensor<2x48xf32>
  %2 = tosa.cast %f : (tensor<2x48xf32>) -> tensor<2x?x!mx> // expect: block-shape
  %3 = tosa.cast %s : (tensor<f32>) -> tensor<!mx> // expect: block-shape
  %4 = tosa.cast %x : (!t) -> !t // expect: type-combination
  %5 = tosa.cast %x input_unsigned(true) : (!t) -> tensor<32x64xf32> // expect: unsigned
  %6 = tosa.transpose %x perms([1, 0]) : (!t) -> tensor<64x32x!mx> // expect: block-axis
  %start = tosa.const_shape values(dense<[0, 16]> : tensor<2xindex>) : () -> !tosa.shape<2>
  %size = tosa.const_shape values(dense<[32, 32]> : tensor<2xindex>) : () -> !tosa.shape<2>
  %7 = tosa.slice %x, %start, %size : (!t, !tosa.shape<2>, !tosa.shape<2>) -> tensor<32x32x!mx> // expect: block-split
  %narrow = tosa.const_shape values(dense<[128, 16]> : tensor<2xindex>) : () -> !tosa.shape<2>
  %8 = tosa.reshape %x, %narrow : (!t, !tosa.shape<2>) -> tensor<?x?x!mx> // expect: block-shape
  %one = tosa.const_shape values(dense<1> : tensor<4xindex>) : () -> !tosa.shape<4>
  %zero = tosa.const_shape values(dense<0> : tensor<2xindex>) : () -> !tosa.shape<2>
  %9 = tosa.resize %image, %one, %zero, %zero mode<BILINEAR> : (tensor<1x1x1x32x!mx>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x1x1x32x!mx> // expect: resize-mode
  return
}
// -----
// The deprecated operators, with data and scales apart.
!d = tensor<2x1x64xf4E2M1FN>
!s = tensor<2x1x2xf8E8M0FNU>
!d3 = tensor<3x1x64xf4E2M1FN>
!s3 = tensor<3x1x2xf8E8M0FNU>
func.func @main(%d: !d, %s: !s, %d3: !d3, %s3: !s3, %f: tensor<48xf32>, %i: tensor<3x1xi32>) {
  %0 = tosa.cast_from_block_scaled %d, %s block_size<BLOCK_SIZE_1> : (!d, !s) -> tensor<2x1x64xf32> // expect: deprecated block-size
  %1 = tosa.cast_from_block_scaled %d, %s3 block_size<BLOCK_SIZE_32> : (!d, !s3) -> tensor<2x1x64xf32> // expect: scale-shape
  %2:2 = tosa.cast_to_block_scaled %f block_size<BLOCK_SIZE_32> : (tensor<48xf32>) -> (tensor<48xf4E2M1FN>, tensor<1xf8E8M0FNU>) // expect: block-shape
  %3 = tosa.matmul_t_block_scaled %d, %s, %d3, %s3 block_size<BLOCK_SIZE_32> : (!d, !s, !d3, !s3) -> tensor<2x1x1xf32> // expect: broadcast
  %shape = tosa.const_shape values(dense<128> : tensor<1xindex>) : () -> !tosa.shape<1>
  %4 = tosa.reshape_block_scaled %d, %s, %shape block_size<BLOCK_SIZE_32> : (!d, !s, !tosa.shape<1>) -> tensor<128xf4E2M1FN> // expect: result-count
  %5:2 = tosa.reshape_block_scaled %d, %s, %s, %shape block_size<BLOCK_SIZE_32> : (!d, !s, !s, !tosa.shape<1>) -> (!d, !s) // expect: operand-count
  %one = tosa.const values(dense<1> : tensor<1xi32>) : () -> tensor<1xi32>
  %6:2 = tosa.row_gather_block_scaled %d, %s, %i, %one block_size<BLOCK_SIZE_32> : (!d, !s, tensor<3x1xi32>, tensor<1xi32>) -> (!d, !s) // expect: dimension-mismatch
  return
}
// -----
!mx = tensor<3x64x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
!data = tensor<3x64xf4E2M1FN>
!scale = tensor<3x2xf8E8M0FNU>
func.func @main(%d: !data, %s: !scale, %wide: tensor<3x3xf8E8M0FNU>, %f: tensor<3x2xf32>, %mx: !mx) {
  %0 = tosa.compose_block_scaled %d, %s block_shape<BLOCK_SHAPE_32> : (!data, !scale) -> !mx
  %1 = tosa.compose_block_scaled %d, %s block_shape<BLOCK_SHAPE_16> : (!data, !scale) -> !mx // expect: attribute-kind
  %2 = tosa.compose_block_scaled %d, %wide block_shape<BLOCK_SHAPE_32> : (!data, tensor<3x3xf8E8M0FNU>) -> !mx // expect: scale-shape
  %3 = tosa.compose_block_scaled %d, %f block_shape<BLOCK_SHAPE_32> : (!data, tensor<3x2xf32>) -> !mx // expect: type-combination
  %4:2 = tosa.decompose_block_scaled %d : (!data) -> (!data, !scale) // expect: type-combination
  %5:2 = tosa.decompose_block_scaled %mx : (!mx) -> (tensor<3x64xf8E5M2>, !scale) // expect: type-combination
  %6:2 = tosa.decompose_block_scaled %mx : (!mx) -> (!data, tensor<3x3xf8E8M0FNU>) // expect: result-shape
  return
}

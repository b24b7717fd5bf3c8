!x = tensor<1x2x2x1xf32>
!y = tensor<1x?x?x1xf32>
!s = !tosa.shape<4>
!p = !tosa.shape<2>
func.func @main(%x: !x, %wide: tensor<1x2x16384x1xf32>) {
  %same = tosa.const_shape values(dense<1> : tensor<4xindex>) : () -> !s
  %fine = tosa.const_shape values(dense<4096> : tensor<4xindex>) : () -> !s
  %tiny = tosa.const_shape values(dense<[1, 16, 1, 1]> : tensor<4xindex>) : () -> !s
  %half = tosa.const_shape values(dense<[1, 2, 1, 1]> : tensor<4xindex>) : () -> !s
  %zero = tosa.const_shape values(dense<0> : tensor<2xindex>) : () -> !p
  %far = tosa.const_shape values(dense<16> : tensor<2xindex>) : () -> !p
  %past = tosa.const_shape values(dense<2> : tensor<2xindex>) : () -> !p
  %0 = tosa.resize %x, %fine, %zero, %zero mode<BILINEAR> : (!x, !s, !p, !p) -> !y // expect: resize-scale
  %1 = tosa.resize %x, %tiny, %zero, %zero mode<BILINEAR> : (!x, !s, !p, !p) -> !y // expect: resize-scale
  %2 = tosa.resize %x, %same, %far, %zero mode<BILINEAR> : (!x, !s, !p, !p) -> !y // expect: resize-offset
  %3 = tosa.resize %x, %same, %zero, %far mode<BILINEAR> : (!x, !s, !p, !p) -> !y // expect: resize-border
  %4 = tosa.resize %x, %half, %zero, %zero mode<BILINEAR> : (!x, !s, !p, !p) -> !y // expect: resize-size
  %5 = tosa.resize %wide, %same, %zero, %zero mode<BILINEAR> : (tensor<1x2x16384x1xf32>, !s, !p, !p) -> !y // expect: resize-size
  %6 = tosa.resize %x, %same, %past, %zero mode<BILINEAR> : (!x, !s, !p, !p) -> !y // expect: zero-dimension
  return
}

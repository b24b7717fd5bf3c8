!x8 = tensor<2xi8>
!x16 = tensor<2xi16>
!x32 = tensor<2xi32>
!x48 = tensor<2xi48>
!scalar = tensor<i8>
!z8 = tensor<1xi8>
!z16 = tensor<1xi16>
!z32 = tensor<1xi32>
!z48 = tensor<1xi48>
func.func @main(%x8: !x8, %x16: !x16, %x32: !x32, %x48: !x48, %scalar: !scalar) {
  %z8 = tosa.const values(dense<5> : !z8) : () -> !z8
  %z16 = tosa.const values(dense<5> : !z16) : () -> !z16
  %z32 = tosa.const values(dense<0> : !z32) : () -> !z32
  %z48 = tosa.const values(dense<0> : !z48) : () -> !z48
  %0 = tosa.rescale %x16, %z32, %z8, %z16, %z8 scale32(true) rounding_mode<SINGLE_ROUND> per_channel(false) input_unsigned(false) output_unsigned(false) : (!x16, !z32, !z8, !z16, !z8) -> !x8 // expect: zero-point
  %1 = tosa.rescale %x16, %z32, %z8, %z16, %z8 scale32(true) rounding_mode<SINGLE_ROUND> per_channel(false) input_unsigned(true) output_unsigned(false) : (!x16, !z32, !z8, !z16, !z8) -> !x8 // expect: zero-point
  %2 = tosa.rescale %x8, %z32, %z8, %z8, %z8 scale32(true) rounding_mode<SINGLE_ROUND> per_channel(false) input_unsigned(true) output_unsigned(true) : (!x8, !z32, !z8, !z8, !z8) -> !x8 // expect: unsigned
  %3 = tosa.rescale %x32, %z32, %z8, %z32, %z8 scale32(true) rounding_mode<SINGLE_ROUND> per_channel(false) input_unsigned(false) output_unsigned(true) : (!x32, !z32, !z8, !z32, !z8) -> !x8 // expect: unsigned
  %4 = tosa.rescale %x48, %z32, %z8, %z48, %z8 scale32(true) rounding_mode<SINGLE_ROUND> per_channel(false) input_unsigned(false) output_unsigned(false) : (!x48, !z32, !z8, !z48, !z8) -> !x8 // expect: rescale-mode
  %5 = tosa.rescale %x8, %z16, %z8, %z8, %z8 scale32(false) rounding_mode<DOUBLE_ROUND> per_channel(false) input_unsigned(false) output_unsigned(false) : (!x8, !z16, !z8, !z8, !z8) -> !x8 // expect: rescale-mode
  %6 = tosa.rescale %x8, %z16, %z8, %z8, %z8 scale32(true) rounding_mode<SINGLE_ROUND> per_channel(false) input_unsigned(false) output_unsigned(false) : (!x8, !z16, !z8, !z8, !z8) -> !x8 // expect: element-mismatch
  %7 = tosa.rescale %x8, %z32, %z8, %z8, %z8 scale32(true) rounding_mode<SINGLE_ROUND> per_channel(true) input_unsigned(false) output_unsigned(false) : (!x8, !z32, !z8, !z8, !z8) -> !x8 // expect: length
  %8 = tosa.rescale %scalar, %z32, %z8, %z8, %z8 scale32(true) rounding_mode<SINGLE_ROUND> per_channel(true) input_unsigned(false) output_unsigned(false) : (!scalar, !z32, !z8, !z8, !z8) -> !scalar // expect: rank
  return
}

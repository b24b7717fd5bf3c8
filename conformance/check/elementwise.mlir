!f = tensor<2xf32>
!i = tensor<2xi32>
!b = tensor<2xi8>
!z = tensor<1xi8>
func.func @main(%f: !f, %g: tensor<3xf32>, %m: tensor<1x2xf32>, %i: !i, %b: !b) {
  %0 = tosa.add %f, %g : (!f, tensor<3xf32>) -> !f // expect: broadcast
  %1 = tosa.add %f, %m : (!f, tensor<1x2xf32>) -> tensor<1x2xf32> // expect: broadcast
  %2 = tosa.clamp %f min_val(1.0 : f32) max_val(0.0 : f32) : (!f) -> !f // expect: clamp-bounds
  %3 = tosa.clamp %f min_val(0x7FC00000 : f32) max_val(0.0 : f32) : (!f) -> !f // expect: clamp-bounds
  %4 = tosa.clamp %f min_val(0 : i8) max_val(1 : i8) : (!f) -> !f // expect: element-mismatch
  %s = tosa.const values(dense<64> : !z) : () -> !z
  %5 = tosa.mul %f, %f, %s : (!f, !f, !z) -> !f // expect: mul-shift
  %6 = tosa.mul %i, %i, %s : (!i, !i, !z) -> !i // expect: mul-shift
  %7 = tosa.table %b, %s : (!b, !z) -> !b // expect: table-size
  %8 = tosa.apply_scale %f, %i, %b rounding_mode<SINGLE_ROUND> : (!f, !i, !b) -> !i // expect: type-combination
  %9 = tosa.apply_scale %i, %i, %s rounding_mode<SINGLE_ROUND> : (!i, !i, !z) -> !i // expect: dimension-mismatch
  return
}

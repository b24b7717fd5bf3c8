!t = tensor<2x3xf32>
!s = !tosa.shape<2>
func.func @main(%x: !t, %y: tensor<2x4xf32>) {
  %ones = tosa.const_shape values(dense<1> : tensor<2xindex>) : () -> !s
  %twos = tosa.const_shape values(dense<2> : tensor<2xindex>) : () -> !s
  %zeros = tosa.const_shape values(dense<0> : tensor<2xindex>) : () -> !s
  %rest = tosa.const_shape values(dense<[-1, 3]> : tensor<2xindex>) : () -> !s
  %crop = tosa.const_shape values(dense<[0, 0, -1, 0]> : tensor<4xindex>) : () -> !tosa.shape<4>
  %fill = tosa.const values(dense<0.0> : tensor<1xf32>) : () -> tensor<1xf32>
  %0 = "tosa.concat"() {axis = 0 : i32} : () -> !t // expect: operand-count
  %1 = tosa.concat %x, %y axis(0) : (!t, tensor<2x4xf32>) -> tensor<4x3xf32> // expect: dimension-mismatch
  %2 = tosa.concat %x, %y axis(1) : (!t, tensor<2x4xf32>) -> tensor<2x6xf32> // expect: result-shape
  %3 = tosa.pad %x, %ones, %fill : (!t, !s, tensor<1xf32>) -> !t // expect: length
  %4 = tosa.pad %x, %crop, %fill : (!t, !tosa.shape<4>, tensor<1xf32>) -> tensor<2x2xf32> // expect: padding
  %5 = tosa.reshape %x, %twos : (!t, !s) -> tensor<2x2xf32> // expect: reshape-size
  %6 = tosa.reshape %x, %zeros : (!t, !s) -> !t // expect: reshape-size
  %7 = tosa.reshape %x, %rest : (!t, !s) -> !t // expect: inferred-dimension
  %8 = tosa.slice %x, %ones, %twos : (!t, !s, !s) -> tensor<2x2xf32> // expect: slice-bounds
  %9 = tosa.slice %x, %zeros, %zeros : (!t, !s, !s) -> !t // expect: slice-bounds
  %10 = tosa.tile %x, %zeros : (!t, !s) -> !t // expect: tile-multiples
  %11 = tosa.transpose %x perms([0, 0]) : (!t) -> !t // expect: permutation
  %12 = tosa.const values(dense<0.0> : !t) : () -> tensor<?x3xf32> // expect: constant-type
  %13 = tosa.slice %x, %zeros, %rest : (!t, !s, !s) -> !t // expect: inferred-dimension
  %14 = tosa.identity %13 : (tensor<2x3xi32>) -> tensor<2x3xi32> // expect: use-type
  return
}
// -----
!v = tensor<1x2x4xf32>
!i = tensor<1x2xi32>
!n = tensor<1xi32>
func.func @main(%v: !v, %i: !i, %n: !n, %many: tensor<1x3xi32>, %rows: tensor<1x3x4xf32>) {
  %zero = tosa.const values(dense<0> : !n) : () -> !n
  %twice = tosa.const values(dense<[[1, 1]]> : !i) : () -> !i
  %0 = tosa.row_gather %v, %i, %zero : (!v, !i, !n) -> !v // expect: deprecated row-count
  %1 = tosa.row_gather %v, %i, %n : (!v, !i, !n) -> !v // expect: not-constant
  %2 = tosa.scatter %v, %twice, %v : (!v, !i, !v) -> !v // expect: scatter-indices
  %3 = tosa.scatter %v, %many, %rows : (!v, tensor<1x3xi32>, tensor<1x3x4xf32>) -> !v // expect: scatter-indices
  return
}

!t = tensor<2xf32>
func.func @main(%x: !t, %h: tensor<2xf16>, %i: tensor<2xi8>, %s: tensor<f32>) {
  %0 = "tosa.sigmod"(%x) : (!t) -> !t // expect: unknown-operator
  %1 = tosa.add %x : (!t) -> !t // expect: operand-count
  %2:2 = tosa.abs %x : (!t) -> (!t, !t) // expect: result-count
  %3 = "tosa.abs"(%x) ({ tosa.yield }) : (!t) -> !t // expect: region-count
  %4 = "tosa.reverse"(%x) : (!t) -> !t // expect: missing-attribute
  %5 = "tosa.reverse"(%x) {axis = 0.5 : f32} : (!t) -> !t // expect: attribute-kind
  %6 = tosa.maximum %x, %x nan_mode<SOMETIMES> : (!t, !t) -> !t // expect: attribute-kind
  %7 = tosa.reshape %x, %x : (!t, !t) -> !t // expect: value-kind
  %8 = tosa.add %x, %h : (!t, tensor<2xf16>) -> !t // expect: element-mismatch
  %9 = tosa.select %x, %x, %x : (!t, !t, !t) -> !t // expect: element-mismatch
  %10 = tosa.add %i, %i : (tensor<2xi8>, tensor<2xi8>) -> tensor<2xi8> // expect: type-combination
  %11 = tosa.reverse %s axis(0) : (tensor<f32>) -> tensor<f32> // expect: rank
  %12 = tosa.abs %x : (!t) -> tensor<3xf32> // expect: result-shape
  %13 = tosa.abs %i : (tensor<2xi8>) -> tensor<3xi8> // expect: type-combination result-shape
  %14 = tosa.negate %x, %x, %x : (!t, !t, !t) -> !t // expect: length
  return
}
// -----
func.func @main(%x: tensor<2xf32>) {
  %0 = "tosa.maximum"(%x, %x) {nan_mod = "IGNORE", my.note = 1} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> // expect: unknown-attribute
  %colour = tosa.abs %x {colour = 1} : (tensor<2xf32>) -> tensor<2xf32> // expect: unknown-attribute
  return
}
// -----
// An illegal type is reported where it first appears, and not again.
func.func @main(%x: tensor<2xf32>, %u: tensor<2xui8>, %e: tensor<0xf32>) -> tensor<2xf64> {
  %0 = tosa.cast %x : (tensor<2xf32>) -> tensor<2xf64> // expect: element-type
  %1 = tosa.exp %0 : (tensor<2xf64>) -> tensor<2xf64>
  %2 = tosa.cast %u : (tensor<2xui8>) -> tensor<2xf32> // expect: element-type
  %3 = tosa.abs %e : (tensor<0xf32>) -> tensor<0xf32> // expect: zero-dimension
  return %1 : tensor<2xf64>
}

// Values, functions and regions. Each `expect:` lists the codes reported on its line.
!t = tensor<2xf32>
func.func @values(%x: !t) -> !t {
  %0 = tosa.add %x, %later : (!t, !t) -> !t // expect: undefined-value
  %later = tosa.abs %0 : (!t) -> !t
  %0 = tosa.abs %x : (!t) -> !t // expect: redefined-value
  %1 = tosa.abs %x : (tensor<3xf32>) -> !t // expect: use-type
  %2 = tosa.abs %1 : (!t) -> tensor<3xf32> // expect: result-shape
  %3 = tosa.abs %2 : (!t) -> !t
  return %3, %3 : !t, !t // expect: return-type
}
func.func @values() { // expect: duplicate-symbol
  return
}
// -----
!t = tensor<2xf32>
func.func @unfinished(%x: !t) { // expect: terminator
  %0 = tosa.abs %x : (!t) -> !t
}
func.func @yields(%x: !t) {
  tosa.yield %x : !t // expect: terminator
}
func.func @returns_a_result() {
  %0 = "func.return"() : () -> !t // expect: terminator
}
// -----
!t = tensor<2xf32>
func.func @calls(%x: !t) {
  %0 = call @nowhere(%x) : (!t) -> !t // expect: undefined-function
  %1 = call @identity(%x, %x) : (!t, !t) -> !t // expect: call-type
  %2 = call @identity(%x) : (!t) -> tensor<?xf32> // expect: call-type
  "func.call"() : () -> () // expect: missing-attribute
  return
}
func.func private @identity(%x: !t) -> !t {
  return %x : !t
}
// -----
func.func @outer() {
  return
}
module @outer { // expect: duplicate-symbol
}
module @inner {
  func.func @main() {
    call @outer() : () -> () // expect: undefined-function
    return
  }
}
// -----
func.func @scalar(%x: f32) { // expect: function-signature
  return
}
func.func @unranked(%x: tensor<*xf32>) { // expect: function-signature
  return
}
func.func @empty(%x: tensor<0xf32>) { // expect: zero-dimension
  return
}
func.func @public_declaration(tensor<2xf32>) // expect: function-signature
// -----
func.func @main(%x: tensor<2xf32>, %n: i32) {
  %0 = "linalg.generic"(%x) : (tensor<2xf32>) -> tensor<2xf32> // expect: other-dialect
  %1 = "linalg.generic"(%0) : (tensor<2xf32>) -> tensor<2xf32>
  return
}
// -----
func.func @main(%x: tensor<2xf32>) {
  %0 = tosa.custom %x operator_name("gelu") domain_name("acme") implementation_attrs("") : (tensor<2xf32>) -> tensor<2xf32> // expect: unsupported-operator
  call @elsewhere() : () -> () // expect: external-function
  return
}
func.func private @elsewhere()
// -----
func.func @main() {
  %n = "arith.constant"() {value = 1 : i8} : () -> i8 // expect: other-dialect
  %0 = tosa.apply_scale %n, %n, %n rounding_mode<SINGLE_ROUND> : (i8, i8, i8) -> i8 // expect: unsupported-operator
  return
}
// -----
func.func @main(%x: tensor<2xf32>) {
  %weight = tosa.const values(dense_resource<__elided__> : tensor<2xf32>) : () -> tensor<2xf32>
  %zero = tosa.const values(dense_resource<__elided__> : tensor<1xf32>) : () -> tensor<1xf32>
  %0 = tosa.add %x, %zero : (tensor<2xf32>, tensor<1xf32>) -> tensor<2xf32>
  %1 = tosa.negate %weight, %zero, %zero : (tensor<2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2xf32> // expect: data-unavailable
  %2 = tosa.const_shape values(dense_resource<__elided__> : tensor<1xindex>) : () -> !tosa.shape<1> // expect: data-unavailable
  return
}
// -----
// A variable's type is held to the level, and may have an initial value of that type.
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_fp], extensions = [variable]>} {
  tosa.variable @six = dense<1.0> : tensor<1x1x1x1x1x1xf32>
  tosa.variable @seven : tensor<1x1x1x1x1x1x1xf32> // expect: level
}

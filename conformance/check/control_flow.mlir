!t = tensor<2xf32>
!b = tensor<i1>
func.func @main(%c: !b, %cs: tensor<2xi1>, %x: !t) {
  %0 = tosa.cond_if %c : !b -> !t {
    tosa.yield %x : !t // expect: region-capture
  } else {
    %inner = tosa.const values(dense<0.0> : !t) : () -> !t
    tosa.yield %inner : !t
  }
  %1 = tosa.abs %inner : (!t) -> !t // expect: undefined-value
  %2 = tosa.cond_if %cs (%a = %x) : tensor<2xi1> (!t) -> !t { // expect: condition
  ^bb0(%a: !t):
    tosa.yield %a : !t
  } else {
  ^bb0(%a: !t):
    tosa.yield %a : !t
  }
  %3 = tosa.while_loop (%a = %c) : (!b) -> !b { // expect: region-type
    tosa.yield %a : !b
  } do {
  ^bb0(%a: !b):
    tosa.yield %a, %a : !b, !b
  }
  %4 = tosa.while_loop (%a = %x) : (!t) -> !t { // expect: condition
    tosa.yield %a : !t
  } do {
  ^bb0(%a: !t):
    tosa.yield %a : !t
  }
  return
}
// -----
!t = tensor<2xf32>
tosa.variable @state : !t
tosa.variable @state : !t // expect: duplicate-symbol
tosa.variable @open : tensor<?xf32> // expect: variable-type
"tosa.variable"() {sym_name = "odd", type = f32, var_shape = dense<3> : tensor<1xindex>, initial_value = dense<0.0> : !t} : () -> () // expect: constant-type
func.func @main(%x: tensor<3xf32>) {
  tosa.variable_write @state, %x : tensor<3xf32> // expect: variable-type
  %0 = tosa.variable_read @missing : !t // expect: variable-declaration
  %1 = tosa.variable_read @missing : !t
  tosa.variable @local : !t // expect: variable-declaration
  %2 = tosa.variable_read @local : !t
  return
}
// -----
!t = tensor<2xf32>
tosa.variable @state : !t
%ones = tosa.const values(dense<1.0> : !t) : () -> !t
tosa.variable_write @state, %ones : !t // expect: unsupported-operator

// A little of each thing that --legalize fixes: seeds for damage and for fuzzing.
func.func private @printMemrefF32(tensor<*xf32>)
func.func @main() {
  %k = arith.constant dense<3.0> : tensor<2xf32>
  %s = arith.constant 2 : index
  %x = tensor.empty(%s) : tensor<?xf32>
  %y = tosa.add %x, %k : (tensor<?xf32>, tensor<2xf32>) -> tensor<2xf32>
  %u = tensor.cast %y : tensor<2xf32> to tensor<*xf32>
  call @printMemrefF32(%u) : (tensor<*xf32>) -> ()
  return
}
// -----
func.func @main(%x: tensor<2xi64>) -> tensor<2xi64> {
  %k = "tosa.const"() <{values = dense<3.0> : tensor<1xf64>}> : () -> tensor<1xf64>
  %y = tosa.cast %x : (tensor<2xi64>) -> tensor<2xf64>
  %p = tosa.pow %y, %k : (tensor<2xf64>, tensor<1xf64>) -> tensor<2xf64>
  %c = tosa.clamp %p {min_val = 0.0 : f64, max_val = 9.0 : f64} : (tensor<2xf64>) -> tensor<2xf64>
  %r = tosa.cast %c : (tensor<2xf64>) -> tensor<2xi64>
  return %r : tensor<2xi64>
}
// -----
func.func @main(%x: tensor<2xui8>) -> tensor<2xui8> {
  %k = "tosa.const"() <{values = dense<3> : tensor<1xi32>}> : () -> tensor<1xi32>
  %s = "tosa.const"() <{values = dense<3> : tensor<1xi8>}> : () -> tensor<1xi8>
  %z = "tosa.const"() <{values = dense<0> : tensor<1xui8>}> : () -> tensor<1xui8>
  %y = tosa.rescale %x, %k, %s, %z, %s {input_unsigned = true, output_unsigned = false, per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true} : (tensor<2xui8>, tensor<1xi32>, tensor<1xi8>, tensor<1xui8>, tensor<1xi8>) -> tensor<2xi8>
  %u = tosa.cast %y : (tensor<2xi8>) -> tensor<2xui8>
  %r = tosa.sub %u, %x : (tensor<2xui8>, tensor<2xui8>) -> tensor<2xui8>
  return %r : tensor<2xui8>
}
// -----
func.func @main(%x: tensor<?x3xi16>) -> tensor<?x2xi16> {
  %s = tosa.const_shape {values = dense<[-1, 2]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %k = tosa.const_shape {values = dense<[1, 0]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %y = tosa.reshape %x, %s : (tensor<?x3xi16>, !tosa.shape<2>) -> tensor<?x2xi16>
  %r = tosa.slice %y, %k, %s : (tensor<?x2xi16>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<?x2xi16>
  return %r : tensor<?x2xi16>
}
// -----
func.func @main(%x: tensor<1x2x2xi64>) -> tensor<1x2x2xi64> {
  %k = "tosa.const"() <{values = dense<0> : tensor<1xi64>}> : () -> tensor<1xi64>
  %y = tosa.matmul %x, %x, %k, %k : (tensor<1x2x2xi64>, tensor<1x2x2xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<1x2x2xi64>
  %s = tosa.argmax %y {axis = 2 : i32} : (tensor<1x2x2xi64>) -> tensor<1x2xi32>
  %r = tosa.gather %y, %s : (tensor<1x2x2xi64>, tensor<1x2xi32>) -> tensor<1x2x2xi64>
  return %r : tensor<1x2x2xi64>
}
// -----
func.func @main(%x: tensor<2xi8>, %k: tensor<i1>) -> tensor<2xi8> {
  %s = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %r = tosa.cond_if %k : tensor<i1> -> tensor<2xi8> {
    %y = tosa.mul %x, %x, %s : (tensor<2xi8>, tensor<2xi8>, tensor<1xi8>) -> tensor<2xi8>
    tosa.yield %y : tensor<2xi8>
  } else {
    %y = tosa.abs %x : (tensor<2xi8>) -> tensor<2xi8>
    tosa.yield %y : tensor<2xi8>
  }
  return %r : tensor<2xi8>
}

module {
  func.func @main(%x: tensor<32xi8> {tosa.tensor_name = "x"}, %x_scale: tensor<1xi8> {tosa.tensor_name = "x_scale"}) -> (tensor<32xi8> {tosa.tensor_name = "out0"}, tensor<1xi8> {tosa.tensor_name = "out0_scale"}) {
    %identity_x = tosa.identity %x : (tensor<32xi8>) -> tensor<32xi8> loc("tosa_mx.holds=f4E2M1FN.codes")
    %identity_x_1 = tosa.identity %x_scale : (tensor<1xi8>) -> tensor<1xi8> loc("tosa_mx.holds=f4E2M1FN.scales")
    %reverse_y_1 = tosa.reverse %identity_x axis(0) : (tensor<32xi8>) -> tensor<32xi8>
    %reverse_y_2 = tosa.reverse %identity_x_1 axis(0) : (tensor<1xi8>) -> tensor<1xi8>
    %identity_y = tosa.identity %reverse_y_1 : (tensor<32xi8>) -> tensor<32xi8> loc("tosa_mx.holds=f4E2M1FN.codes")
    %identity_y_1 = tosa.identity %reverse_y_2 : (tensor<1xi8>) -> tensor<1xi8> loc("tosa_mx.holds=f4E2M1FN.scales")
    return %identity_y, %identity_y_1 : tensor<32xi8>, tensor<1xi8>
  }
}

// mxf4E2M1FN-to-f16-scales: scale bytes 0, 1, 254 and 255, between ordinary blocks
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [mx_common, mx_fp4e2m1]>} {
  func.func @main(%arg0: tensor<8x96x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>) -> tensor<8x96xf16> {
    %out0 = tosa.cast %arg0 : (tensor<8x96x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>) -> tensor<8x96xf16>
    return %out0 : tensor<8x96xf16>
  }
}

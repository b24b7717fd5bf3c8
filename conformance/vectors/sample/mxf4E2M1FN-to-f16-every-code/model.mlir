// mxf4E2M1FN-to-f16-every-code: every code under every scale byte
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [mx_common, mx_fp4e2m1]>} {
  func.func @main(%arg0: tensor<2x26x1x160x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>) -> tensor<2x26x1x160xf16> {
    %out0 = tosa.cast %arg0 : (tensor<2x26x1x160x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>) -> tensor<2x26x1x160xf16>
    return %out0 : tensor<2x26x1x160xf16>
  }
}

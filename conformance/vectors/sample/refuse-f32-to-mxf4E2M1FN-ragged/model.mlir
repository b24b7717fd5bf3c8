// refuse-f32-to-mxf4E2M1FN-ragged: a last dimension of 33 is not a whole number of blocks
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [mx_common, mx_fp4e2m1]>} {
  func.func @main(%arg0: tensor<32x33xf32>) -> tensor<32x33x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>> {
    %out0 = tosa.cast %arg0 : (tensor<32x33xf32>) -> tensor<32x33x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
    return %out0 : tensor<32x33x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
  }
}

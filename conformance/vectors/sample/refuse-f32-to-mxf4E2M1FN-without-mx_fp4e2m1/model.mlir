// refuse-f32-to-mxf4E2M1FN-without-mx_fp4e2m1: the module's target lacks the extension mx_fp4e2m1
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [mx_common]>} {
  func.func @main(%arg0: tensor<2x32xf32>) -> tensor<2x32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>> {
    %out0 = tosa.cast %arg0 : (tensor<2x32xf32>) -> tensor<2x32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
    return %out0 : tensor<2x32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
  }
}

// refuse-f32-to-mxf4E2M1FN-rank-0: a scalar has no block
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [mx_common, mx_fp4e2m1]>} {
  func.func @main(%arg0: tensor<f32>) -> tensor<!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>> {
    %out0 = tosa.cast %arg0 : (tensor<f32>) -> tensor<!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
    return %out0 : tensor<!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
  }
}

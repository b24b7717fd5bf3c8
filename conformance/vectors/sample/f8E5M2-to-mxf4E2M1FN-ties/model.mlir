// f8E5M2-to-mxf4E2M1FN-ties: every rounding tie and its neighbours, in each lane and under each scale
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = [fp8e5m2, mx_common, mx_fp4e2m1]>} {
  func.func @main(%arg0: tensor<45x96xf8E5M2>) -> tensor<45x96x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>> {
    %out0 = tosa.cast %arg0 : (tensor<45x96xf8E5M2>) -> tensor<45x96x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
    return %out0 : tensor<45x96x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
  }
}

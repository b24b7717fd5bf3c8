module attributes {tosa_mx.scale_rule = "ceil"} {
  func.func @main(%x: tensor<32xf32>) -> tensor<32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>> {
    %mx = tosa.cast %x : (tensor<32xf32>) -> tensor<32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>> loc(fused<"tosa_mx.scale_rule=ceil">[unknown])
    return %mx : tensor<32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
  }
}

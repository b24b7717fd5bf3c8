// f32 to MXFP4 and back. Each 32 neighbours in a row share one power-of-two scale.
!mxfp4 = !tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>

func.func @main(%weights: tensor<64x64xf32>)
    -> (tensor<64x64x!mxfp4> {tosa.tensor_name = "mx"}, tensor<64x64xf32> {tosa.tensor_name = "restored"}) {
  %mx = tosa.cast %weights : (tensor<64x64xf32>) -> tensor<64x64x!mxfp4>
  %restored = tosa.cast %mx : (tensor<64x64x!mxfp4>) -> tensor<64x64xf32>
  return %mx, %restored : tensor<64x64x!mxfp4>, tensor<64x64xf32>
}

// f32-to-f8E4M3FN-edges: special values in each lane, and the ends of each binade
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_fp], extensions = [fp8e4m3]>} {
  func.func @main(%arg0: tensor<4782xf32>) -> tensor<4782xf8E4M3FN> {
    %out0 = tosa.cast %arg0 : (tensor<4782xf32>) -> tensor<4782xf8E4M3FN>
    return %out0 : tensor<4782xf8E4M3FN>
  }
}

module {
  tosa.variable @total = dense<0.5> : tensor<1x32xf32>
  func.func @main(%x: tensor<1x32xf32> {tosa.tensor_name = "the input"}, %n: tensor<i32>) -> (tensor<1x32xf32> {tosa.tensor_name = "y/0"}, tensor<1x32xf32>, tensor<1x32xf32>, tensor<i32>) {
    %w = tosa.const values(dense<"0x000102030405060708090A0B0C0D0E0F303132333435363738393A3B3C3D3E3F"> : tensor<1x32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f6E2M3FN, {4.0}>>) : () -> tensor<1x32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f6E2M3FN>>
    %wide = tosa.cast %w : (tensor<1x32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f6E2M3FN>>) -> tensor<1x32xf32> loc("model.py":3:4)
    %low = tosa.clamp %x min_val(-2.5 : f32) max_val(0x7F800000 : f32) nan_mode<IGNORE> : (tensor<1x32xf32>) -> tensor<1x32xf32>
    %r:2 = tosa.while_loop (%i = %n, %step = %low) : (tensor<i32>, tensor<1x32xf32>) -> (tensor<i32>, tensor<1x32xf32>) {
      %zero = tosa.const values(dense<0> : tensor<i32>) : () -> tensor<i32>
      %more = tosa.greater %i, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
      tosa.yield %more : tensor<i1>
    } do {
    ^bb0(%i: tensor<i32>, %step: tensor<1x32xf32>):
      %one = tosa.const values(dense<1> : tensor<i32>) : () -> tensor<i32>
      %left = tosa.sub %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %old = tosa.variable_read @total : tensor<1x32xf32>
      %new = tosa.add %old, %step : (tensor<1x32xf32>, tensor<1x32xf32>) -> tensor<1x32xf32>
      tosa.variable_write @total, %new : tensor<1x32xf32>
      tosa.yield %left, %step : tensor<i32>, tensor<1x32xf32>
    }
    %sum = tosa.variable_read @total : tensor<1x32xf32>
    %yes = tosa.const values(dense<true> : tensor<i1>) : () -> tensor<i1>
    %y = tosa.cond_if %yes (%a = %sum, %b = %wide) : tensor<i1> (tensor<1x32xf32>, tensor<1x32xf32>) -> tensor<1x32xf32> {
    ^bb0(%a: tensor<1x32xf32>, %b: tensor<1x32xf32>):
      %c = tosa.add %a, %b : (tensor<1x32xf32>, tensor<1x32xf32>) -> tensor<1x32xf32>
      tosa.yield %c : tensor<1x32xf32>
    } else {
    ^bb0(%a: tensor<1x32xf32>, %b: tensor<1x32xf32>):
      %shape = tosa.const_shape values(dense<[1, 32]> : tensor<2xindex>) : () -> !tosa.shape<2>
      %c = tosa.reshape %a, %shape : (tensor<1x32xf32>, !tosa.shape<2>) -> tensor<1x32xf32>
      tosa.yield %c : tensor<1x32xf32>
    }
    return %y, %y, %x, %r : tensor<1x32xf32>, tensor<1x32xf32>, tensor<1x32xf32>, tensor<i32>
  }
}

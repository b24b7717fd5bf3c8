!x = tensor<1x4x4x2xf32>
!w = tensor<3x1x1x2xf32>
!y = tensor<1x4x4x3xf32>
!z = tensor<1xf32>
func.func @convolutions(%x: !x, %w: !w, %b: tensor<2xf32>) {
  %z = tosa.const values(dense<0.0> : !z) : () -> !z
  %one = tosa.const values(dense<1.0> : !z) : () -> !z
  %0 = tosa.conv2d %x, %w, %z, %one, %z pad([0, 0, 0, 0]) stride([1, 1]) dilation([1, 1]) acc_type(f32) : (!x, !w, !z, !z, !z) -> !y // expect: zero-point
  %1 = tosa.conv2d %x, %w, %z, %z, %z pad([0, -1, 0, 0]) stride([1, 1]) dilation([1, 1]) acc_type(f32) : (!x, !w, !z, !z, !z) -> !y // expect: padding
  %2 = tosa.conv2d %x, %w, %z, %z, %z pad([0, 0, 0, 0]) stride([0, 1]) dilation([1, 1]) acc_type(f32) : (!x, !w, !z, !z, !z) -> !y // expect: stride
  %3 = tosa.conv2d %x, %w, %z, %z, %z pad([0, 0, 0, 0]) stride([1, 1]) dilation([1, 0]) acc_type(f32) : (!x, !w, !z, !z, !z) -> !y // expect: dilation
  %4 = tosa.conv2d %x, %w, %z, %z, %z pad([0, 0, 0, 0]) stride([2, 1]) dilation([1, 1]) acc_type(f32) : (!x, !w, !z, !z, !z) -> !y // expect: window-fit
  %5 = tosa.conv2d %x, %w, %b, %z, %z pad([0, 0, 0, 0]) stride([1, 1]) dilation([1, 1]) acc_type(f32) : (!x, !w, tensor<2xf32>, !z, !z) -> !y // expect: bias-length
  %6 = tosa.conv2d %x, %w, %z, %z, %z pad([0, 0]) stride([1, 1]) dilation([1, 1]) acc_type(f32) : (!x, !w, !z, !z, !z) -> !y // expect: length
  %7 = tosa.depthwise_conv2d %x, %w, %z, %z, %z pad([0, 0, 0, 0]) stride([1, 1]) dilation([1, 1]) acc_type(f32) : (!x, !w, !z, !z, !z) -> !y // expect: dimension-mismatch
  %8 = tosa.transpose_conv2d %x, %w, %z, %z, %z out_pad([-1, 1, 0, 0]) stride([1, 1]) acc_type(f32) : (!x, !w, !z, !z, !z) -> !y // expect: padding
  return
}
func.func @pools(%x: !x) {
  %0 = tosa.max_pool2d %x kernel([0, 1]) stride([1, 1]) pad([0, 0, 0, 0]) : (!x) -> !x // expect: kernel
  %1 = tosa.max_pool2d %x kernel([2, 1]) stride([1, 1]) pad([2, 0, 0, 0]) : (!x) -> !x // expect: padding
  %2 = tosa.max_pool2d %x kernel([5, 1]) stride([1, 1]) pad([0, 0, 0, 0]) : (!x) -> tensor<1x?x4x2xf32> // expect: window-fit
  return
}
func.func @products(%a: tensor<2x3x4xf32>, %b: tensor<3x4x3xf32>) {
  %z = tosa.const values(dense<0.0> : !z) : () -> !z
  %0 = tosa.matmul %a, %a, %z, %z : (tensor<2x3x4xf32>, tensor<2x3x4xf32>, !z, !z) -> tensor<2x3x4xf32> // expect: dimension-mismatch
  %1 = tosa.matmul %a, %b, %z, %z : (tensor<2x3x4xf32>, tensor<3x4x3xf32>, !z, !z) -> tensor<2x3x3xf32> // expect: broadcast
  %2:2 = tosa.rfft2d %a : (tensor<2x3x4xf32>) -> (tensor<2x3x3xf32>, tensor<2x3x3xf32>) // expect: fft-size
  %3 = tosa.argmax %a axis(3) : (tensor<2x3x4xf32>) -> tensor<2x3xi32> // expect: axis
  %4 = tosa.reduce_sum %a axis(-1) : (tensor<2x3x4xf32>) -> tensor<2x3x1xf32> // expect: axis
  return
}

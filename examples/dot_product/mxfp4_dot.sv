// The dot product of two rows of MXFP4, a block to a cycle. design.toml says how it sums:
// the block's products and the total are aligned to the largest, cut, added, and cut to f32.
module mxfp4_dot #(
    parameter KEPT_BITS = 25,
    parameter LANE_LEFT_OUT = -1,  // faults, to see what `verify` makes of them
    parameter SCALE_SUM_WRAPS = 0
) (
    input  logic         clock,
    input  logic         first,   // this block starts a row
    input  logic [ 31:0] addend,  // what a row's total starts from
    input  logic [135:0] a, b,    // the scale, then lanes 31 to 0
    output logic [ 31:0] total
);
  localparam [31:0] NAN = 32'h7fc00000;
  localparam NONE = -1000;  // the exponent of a zero

  // An E2M1 element is significand * 2^(exponent - 1).
  function automatic int significand(input logic [3:0] code);
    return {code[2:1] != 0, code[0]};
  endfunction

  function automatic int exponent(input logic [3:0] code);
    return code[2:1] == 0 ? 0 : int'(code[2:1]) - 1;
  endfunction

  function automatic longint shifted(input longint magnitude, input int left);
    return left >= 0 ? magnitude << left : magnitude >> -left;
  endfunction

  // sum * 2^unit as f32, toward zero.
  function automatic logic [31:0] to_f32(input longint sum, input int unit);
    longint magnitude;
    int top;
    magnitude = sum < 0 ? -sum : sum;
    top = unit + $clog2(magnitude + 1) - 1;
    if (magnitude != 0 && top > 127) return {sum < 0, 8'hff, 23'd0};
    if (top < -126) top = -126;
    magnitude = shifted(magnitude, unit - top + 23);
    if (magnitude == 0) return 0;
    return {sum < 0, magnitude[23] ? 8'(top + 127) : 8'd0, magnitude[22:0]};
  endfunction

  function automatic logic [31:0] next(input logic [31:0] old, input logic [135:0] a, b);
    int scale, old_exponent, top, product, product_exponent;
    longint sum, term;
    logic [3:0] x, y;
    if (&a[135:128] || &b[135:128]) return NAN;
    if (&old[30:23]) return old;
    scale = int'(a[135:128]) + int'(b[135:128]) - 127;
    scale = (SCALE_SUM_WRAPS ? scale & 255 : scale) - 127;
    old_exponent = old[30:0] == 0 ? NONE : old[30:23] == 0 ? -126 : int'(old[30:23]) - 127;

    top = old_exponent;
    sum = 0;
    for (int pass = 0; pass < 2; pass++)  // find the largest exponent, then add
      for (int lane = 0; lane < 32; lane++) begin
        x = a[4*lane+:4];
        y = b[4*lane+:4];
        if (x[2:0] != 0 && y[2:0] != 0 && lane != LANE_LEFT_OUT) begin
          product_exponent = exponent(x) + exponent(y) + scale;
          if (product_exponent > top) top = product_exponent;
          if (pass == 1) begin
            product = significand(x) * significand(y);
            term = shifted(product, product_exponent - 2 - top + KEPT_BITS);
            sum += x[3] ^ y[3] ? -term : term;
          end
        end
      end
    term = shifted({old[30:23] != 0, old[22:0]}, old_exponent - 23 - top + KEPT_BITS);
    return to_f32(sum + (old[31] ? -term : term), top - KEPT_BITS);
  endfunction

  always @(posedge clock) total <= next(first ? addend : total, a, b);
endmodule

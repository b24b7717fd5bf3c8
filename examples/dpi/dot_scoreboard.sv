// Checks the example dot-product unit against the C model of its design, on rows made as the simulation runs.
module dot_scoreboard;
  import tosa_mx_pkg::*;
  import tosa_mx_dot_pkg::*;

  parameter KEPT_BITS = 25;
  localparam ROWS = 10000;

  logic clock = 0, first;
  logic [135:0] a, b;
  logic [31:0] addend, total, expected;
  mx_row_t a_row, b_row;

  mxfp4_dot #(.KEPT_BITS(KEPT_BITS)) under_test (.*);

  // The scales are far enough apart that the unit cuts some products short.
  function automatic logic [135:0] random_block();
    return {8'(112 + $urandom_range(30)), $urandom, $urandom, $urandom, $urandom};
  endfunction

  initial begin
    for (int row = 0; row < ROWS; row++) begin
      a_row.delete();
      b_row.delete();
      addend = {1'($urandom), 8'(112 + $urandom_range(40)), 23'($urandom)};
      for (int block = 0; block <= row % 8; block++) begin
        first = block == 0;
        a = random_block();
        b = random_block();
        a_row.push_back(mx_word_t'(a));
        b_row.push_back(mx_word_t'(b));
        #1 clock = 1;
        #1 clock = 0;
      end
      expected = mx_dot_add(a_row, b_row, addend, MXF4E2M1FN, MXF4E2M1FN, F32);
      if (total !== expected) $fatal(1, "row %0d gives %h, not %h", row, total, expected);
    end
    $display("%0d dot products agree with the C model", ROWS);
    $finish;
  end
endmodule

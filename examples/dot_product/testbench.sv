// Drives one dot-product case of `tosa-mx generate --layout hex`, and writes what `verify` reads:
//   vvp dot.vvp +case=SUITE/<case> +outputs=RESULTS/<case>/outputs.hex
// The suite may be made with --length, --addend and --batch. For other types, change the widths and the design.
module testbench;
  parameter KEPT_BITS = 25, LANE_LEFT_OUT = -1, SCALE_SUM_WRAPS = 0;
  localparam A_BITS = 8 + 32 * 4, B_BITS = 8 + 32 * 4, MOST_WORDS = 1 << 17;

  logic [A_BITS-1:0] arg0[0:MOST_WORDS-1], a;
  logic [B_BITS-1:0] arg1[0:MOST_WORDS-1], b;
  logic [31:0] arg2[0:MOST_WORDS-1], addend, total;
  logic clock = 0, first;
  string folder, outputs_path;
  int height, width, blocks, a_batch, b_batch, shape_file, addend_file, outputs;

  mxfp4_dot #(
      .KEPT_BITS(KEPT_BITS),
      .LANE_LEFT_OUT(LANE_LEFT_OUT),
      .SCALE_SUM_WRAPS(SCALE_SUM_WRAPS)
  ) under_test (.*);

  // Returns the next size in shape.hex, or 1 at its end: only a suite with batches states them.
  function automatic int next_size();
    logic [8*80-1:0] line;
    int size;
    if ($fgets(line, shape_file) == 0) return 1;
    if ($sscanf(line, "%h", size) != 1) $fatal(1, "%s/shape.hex is damaged", folder);
    return size;
  endfunction

  initial begin
    if (!$value$plusargs("case=%s", folder) || !$value$plusargs("outputs=%s", outputs_path))
      $fatal(1, "give +case=FOLDER and +outputs=FILE");
    shape_file = $fopen({folder, "/shape.hex"}, "r");
    if (!shape_file) $fatal(1, "%s is not a dot-product case", folder);
    height = next_size();
    width = next_size();
    blocks = next_size();
    a_batch = next_size();
    b_batch = next_size();
    if (a_batch * height * blocks > MOST_WORDS || b_batch * width * blocks > MOST_WORDS)
      $fatal(1, "raise MOST_WORDS");
    $readmemh({folder, "/arg0.hex"}, arg0, 0, a_batch * height * blocks - 1);
    $readmemh({folder, "/arg1.hex"}, arg1, 0, b_batch * width * blocks - 1);
    addend_file = $fopen({folder, "/arg2.hex"}, "r");
    if (addend_file) $readmemh({folder, "/arg2.hex"}, arg2, 0, a_batch * height * width - 1);
    outputs = $fopen(outputs_path, "w");
    if (!outputs) $fatal(1, "cannot write %s", outputs_path);

    for (int n = 0; n < a_batch; n++)
      for (int h = 0; h < height; h++)
        for (int w = 0; w < width; w++) begin
          addend = addend_file ? arg2[(n*height+h)*width+w] : 0;
          for (int block = 0; block < blocks; block++) begin
            a = arg0[(n*height+h)*blocks+block];
            b = arg1[(n%b_batch*width+w)*blocks+block];
            first = block == 0;
            #1 clock = 1;
            #1 clock = 0;
          end
          $fdisplay(outputs, "%h", total);
        end
    $fclose(outputs);
  end
endmodule

// Drives one case of `tosa-mx generate --layout hex` through a design, and writes what `verify` reads:
//   vvp encoder.vvp +inputs=SUITE/<case>/inputs.hex +outputs=RESULTS/<case>/outputs.hex
// For another conversion, change the two widths and the design.
module testbench;
  parameter TIES_AWAY = 0, OCP_SCALE = 0;
  localparam INPUT_BITS = 32 * 32, OUTPUT_BITS = 8 + 32 * 4, MOST_BLOCKS = 1 << 18;

  logic [INPUT_BITS-1:0] inputs[0:MOST_BLOCKS-1], input_word;
  logic [OUTPUT_BITS-1:0] outputs[0:MOST_BLOCKS-1], output_word;
  string inputs_path, outputs_path;
  int blocks, file;

  mxfp4_encoder #(
      .TIES_AWAY(TIES_AWAY),
      .OCP_SCALE(OCP_SCALE)
  ) under_test (
      .values(input_word),
      .scale(output_word[OUTPUT_BITS-1-:8]),
      .elements(output_word[OUTPUT_BITS-9:0])
  );

  initial begin
    if (!$value$plusargs("inputs=%s", inputs_path) || !$value$plusargs("outputs=%s", outputs_path))
      $fatal(1, "give +inputs=FILE and +outputs=FILE");
    file = $fopen(inputs_path, "r");
    if (!file) $fatal(1, "cannot read %s", inputs_path);
    while ($fscanf(file, "%h\n", inputs[0]) == 1) blocks++;
    $fclose(file);
    if (blocks > MOST_BLOCKS) $fatal(1, "%s has %0d words; raise MOST_BLOCKS", inputs_path, blocks);

    $readmemh(inputs_path, inputs, 0, blocks - 1);
    for (int block = 0; block < blocks; block++) begin
      input_word = inputs[block];
      #1 outputs[block] = output_word;
    end
    $writememh(outputs_path, outputs, 0, blocks - 1);
  end
endmodule

// A design's dot products, through DPI-C. List this file after tosa_mx_pkg.sv, and compile tosa_mx.c.
package tosa_mx_dot_pkg;
  import tosa_mx_pkg::*;

  // A row is a queue of blocks. For a unit without scales, give each block the scale byte 127.
  typedef mx_word_t mx_row_t[$];

  localparam int OPEN_SUM = 3;

  import "DPI-C" function chandle tosa_mx_dot_begin(input int a_type, input int b_type, input int length);
  import "DPI-C" function void tosa_mx_dot_block(
    input chandle rows, input int block, input mx_word_t a, input mx_word_t b);
  import "DPI-C" function int tosa_mx_dot_end(
    input chandle rows, input int to, input int has_addend, input int unsigned addend,
    output int unsigned result);

  function automatic bit [31:0] call_dot(
      mx_row_t a, mx_row_t b, bit has_addend, bit [31:0] addend, mx_type_e a_type, mx_type_e b_type,
      plain_type_e to, int length);
    int count = length == 0 ? 32 * a.size() : length, status;
    int unsigned result;
    chandle rows;
    if (a.size() != b.size() || a.size() != (count + 31) / 32)
      $fatal(1, "mx_dot was given rows of %0d and %0d blocks, for %0d elements", a.size(), b.size(), count);
    rows = tosa_mx_dot_begin(a_type, b_type, count);
    foreach (a[block]) tosa_mx_dot_block(rows, block, a[block], b[block]);
    status = tosa_mx_dot_end(rows, to, int'(has_addend), addend, result);
    if (status == OPEN_SUM)
      $fatal(1, "the design's sum is \"any\" for %s times %s to %s; state it in the [accumulator] table",
             a_type.name(), b_type.name(), to.name());
    else if (status != 0) $fatal(1, "mx_dot failed with status %0d; see tosa_mx.h and tosa_mx_dot.h", status);
    return result;
  endfunction

  // Returns the bits of the result, which is F32, BF16 or F16. Give a length if the rows end within a block.
  function automatic bit [31:0] mx_dot(
      mx_row_t a, mx_row_t b, mx_type_e a_type, mx_type_e b_type, plain_type_e to = F32, int length = 0);
    return call_dot(a, b, 0, 0, a_type, b_type, to, length);
  endfunction

  // Does the same with an addend, which has the result's type.
  function automatic bit [31:0] mx_dot_add(
      mx_row_t a, mx_row_t b, bit [31:0] addend, mx_type_e a_type, mx_type_e b_type, plain_type_e to = F32,
      int length = 0);
    return call_dot(a, b, 1, addend, a_type, b_type, to, length);
  endfunction
endpackage

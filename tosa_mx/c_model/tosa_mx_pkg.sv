// TOSA's casts to and from block-scaled, through DPI-C. Compile tosa_mx.c into the simulation.
package tosa_mx_pkg;
  typedef enum int {F32, BF16, F16, F8E4M3FN, F8E5M2} plain_type_e;
  typedef enum int {MXF8E4M3FN = 16, MXF8E5M2, MXF6E3M2FN, MXF6E2M3FN, MXF4E2M1FN, MXINT8} mx_type_e;
  typedef enum int {RULE_TOSA = 32, RULE_TOSA_LEGACY, RULE_FLOOR, RULE_CEIL, RULE_RCEIL, RULE_EVEN} scale_rule_e;

  // A block is a word of the hex layout: lane i of n bits is [n*i +: n], and the scale byte is [32*n +: 8].
  // These types are as wide as the widest word. A narrower word takes their low bits.
  typedef bit [32*32-1:0] plain_word_t;
  typedef bit [8+32*8-1:0] mx_word_t;

  import "DPI-C" function int tosa_mx_encode_word(
    input int from, input int to, input int rule, input plain_word_t word, output mx_word_t result);
  import "DPI-C" function int tosa_mx_decode_word(
    input int from, input int to, input mx_word_t word, output plain_word_t result);

  function automatic mx_word_t mx_encode(
      plain_word_t word, plain_type_e from, mx_type_e to, scale_rule_e rule = RULE_TOSA);
    mx_word_t result;
    int status = tosa_mx_encode_word(from, to, rule, word, result);
    if (status != 0) $fatal(1, "mx_encode failed with status %0d; see tosa_mx.h", status);
    return result;
  endfunction

  function automatic plain_word_t mx_decode(mx_word_t word, mx_type_e from, plain_type_e to);
    plain_word_t result;
    int status = tosa_mx_decode_word(from, to, word, result);
    if (status != 0) $fatal(1, "mx_decode failed with status %0d; see tosa_mx.h", status);
    return result;
  endfunction
endpackage

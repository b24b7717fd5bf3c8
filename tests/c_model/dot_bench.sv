// Reads dot products from calls.hex, and writes the result of each to results.hex.
module dot_bench;
  import tosa_mx_pkg::*;
  import tosa_mx_dot_pkg::*;

  int calls, results, length, has_addend, addend;
  mx_type_e a_type, b_type;
  plain_type_e to;
  mx_word_t a_word, b_word;
  mx_row_t a, b;

  initial begin
    calls = $fopen("calls.hex", "r");
    results = $fopen("results.hex", "w");
    while ($fscanf(calls, "%h %h %h %h %h %h\n", a_type, b_type, to, length, has_addend, addend) == 6) begin
      a.delete();
      b.delete();
      repeat ((length + 31) / 32) begin
        if ($fscanf(calls, "%h %h\n", a_word, b_word) != 2) $fatal(1, "a row is cut short");
        a.push_back(a_word);
        b.push_back(b_word);
      end
      if (length % 32 == 0) length = 0;
      if (has_addend != 0)
        $fdisplay(results, "%h", mx_dot_add(a, b, addend, a_type, b_type, to, length));
      else $fdisplay(results, "%h", mx_dot(a, b, a_type, b_type, to, length));
    end
    $fclose(results);
    $finish;
  end
endmodule

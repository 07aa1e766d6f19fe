// Feeds the estimator from rows.hex, idling before each row, and prints each vector, SAD and the search's cycles.
module bench;
  reg clk = 0, rst = 1, valid = 0;
  reg [46:0] row = 0;
  wire ready, done;
  wire signed [4:0] x, y;
  wire [8:0] sad;
  facewire_estimator estimator(.clk(clk), .rst(rst), .row(row), .valid(valid), .ready(ready), .fast(1'b0),
    .done(done), .vector_x(x), .vector_y(y), .sad(sad));
  always #1 clk = !clk;

  reg [46:0] rows [0:63 * `BLOCKS - 1];
  integer block, at, cycles;

  initial begin
    @(negedge clk) rst = 0;
    $readmemh("rows.hex", rows);
    for (block = 0; block < `BLOCKS; block = block + 1) begin
      for (at = 0; at < 63; at = at + 1) begin
        @(negedge clk) {valid, row} = {1'b1, rows[63 * block + at]};
        @(negedge clk) {valid, row} = {1'b0, ~row};
      end
      for (cycles = 0; !done; cycles = cycles + 1) @(negedge clk);
      $display("= %0d %0d %0d %0d", x, y, sad, cycles);
    end
    $finish;
  end
endmodule

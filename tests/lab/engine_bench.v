// Loads the engine from the memory images, runs one window page by page, and prints each output.
module bench;
  reg clk = 0, rst = 1, write = 0, start = 0;
  reg [1:0] target = 0;
  reg [9:0] address = 0;
  reg [218:0] data = 0;
  wire ready, result_valid;
  wire [9:0] result_index;
  wire signed [15:0] result;
  facewire_engine engine(.clk(clk), .rst(rst), .write(write), .target(target), .address(address), .data(data),
    .first_word(6'd0), .first_neuron(6'd0), .start(start), .ready(ready),
    .result_valid(result_valid), .result_index(result_index), .result(result));
  always #1 clk = !clk;
  always @(negedge clk) if (result_valid) $display("= %0d %0d", result_index, result);

  reg [218:0] image [0:1023];
  reg [15:0] pages [0:2 * `PAGES - 1];
  integer page, at, link = 0, neuron = 0;

  task load(input [1:0] memory, input integer first, input integer count);
    for (at = 0; at < count; at = at + 1) begin
      {write, target, address, data} = {1'b1, memory, at[9:0], image[first + at]};
      @(negedge clk) write = 0;
    end
  endtask

  initial begin
    @(negedge clk) rst = 0;
    $readmemh("pages.hex", pages);
    $readmemh("spline.hex", image); load(3, 0, 9);
    $readmemh("window.hex", image); load(0, 0, `INPUTS);
    for (page = 0; page < `PAGES; page = page + 1) begin
      $readmemh(`LINKS, image); load(1, link, pages[2 * page]);
      $readmemh(`NEURONS, image); load(2, neuron, pages[2 * page + 1]);
      link = link + pages[2 * page];
      neuron = neuron + pages[2 * page + 1];
      @(negedge clk) start = 1;
      @(negedge clk) start = 0;
      while (!ready) @(negedge clk);
    end
    #4 $finish;
  end
endmodule

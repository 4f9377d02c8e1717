// The charts. Bokeh reads TeX in its labels, so no text from the lab is ever passed to it.
const data = JSON.parse(document.getElementById("data").textContent);
const BLUE = "#1f63c6", GREY = "#8793a1", AMBER = "#d98e04", RED = "#b92d2b", INK = "#1c2530";
const COLOURS = [BLUE, GREY, "#bcc5cf", AMBER, "#23804a"];
const table = (columns = {}) => new Bokeh.ColumnDataSource({ data: columns });
const field = (name) => ({ field: name });

class Chart {
  constructor(id, xTitle, yTitle, yFormat, options = {}) {
    this.element = document.getElementById(id);
    this.title = yTitle;
    this.plot = Bokeh.Plotting.figure({
      x_axis_label: xTitle, y_axis_label: yTitle, sizing_mode: "stretch_both", outline_line_color: null,
      tools: "box_zoom,reset", active_drag: "box_zoom", ...options,
    });
    this.plot.toolbar.setv({ logo: null, autohide: true });
    this.plot.yaxis.formatter = new Bokeh.NumeralTickFormatter({ format: yFormat });
    this.plot.grid.grid_line_color = "#edf0f4";
    Object.assign(this.plot.axis, {
      axis_label_text_font_style: "normal", axis_line_color: null, major_tick_line_color: null, minor_tick_line_color: null,
    });
    this.legend = new Bokeh.Legend({
      orientation: "horizontal", border_line_color: null, margin: 0, padding: 4, spacing: 8,
      label_text_font_size: "11px", glyph_width: 14, glyph_height: 14,
    });
    this.plot.add_layout(this.legend, "above");
  }

  add(name, renderer, tooltips) {
    const item = new Bokeh.LegendItem({ label: { value: name }, renderers: [renderer] });
    this.legend.items = [...this.legend.items, item];
    if (tooltips) this.plot.add_tools(new Bokeh.HoverTool({ renderers: [renderer], tooltips, visible: false }));
  }

  level(source) {
    return this.plot.add_glyph(new Bokeh.HSpan({ y: field("y"), line_color: RED, line_dash: "dashed" }), source);
  }

  // A canvas says nothing to a screen reader, so the element names what it shows.
  async show() {
    for (const item of this.legend.items) item.visible = item.renderers[0].data_source.length > 0;
    this.view ??= Bokeh.Plotting.show(this.plot, this.element);
    await (await this.view).ready;
    const names = this.legend.items.filter((item) => item.visible).map((item) => item.label.value);
    Object.assign(this.element, { role: "img", ariaLabel: `${this.title}: ${names.join(", ")}` });
  }
}

function fadeChart() {
  const chart = new Chart("fade", "Cycle", "State of health", "0.[0]%"), plot = chart.plot;
  const [measured, fan, previous, threshold] = [table(), table(), table(), table()];
  const at = (soh, source, style) => ({ x: field("cycle"), y: field(soh), source, ...style });
  const tips = (...names) => [["Cycle", "@cycle"], ...names.map((name) => [name, `@${name}{0.0%}`])];
  const fill = (source, names, lists) => (source.data = Object.fromEntries(names.map((name, i) => [name, lists?.[i] ?? []])));
  const band = { x: field("cycle"), y1: field("P10"), y2: field("P90"), source: fan, fill_color: BLUE, fill_alpha: 0.18 };
  chart.add("Measured", plot.scatter(at("SOH", measured, { size: 3, color: INK })), tips("SOH"));
  chart.add("P10 to P90", plot.varea(band));
  chart.add("Median", plot.line(at("P50", fan, { line_color: BLUE, line_width: 2.5 })), tips("P90", "P50", "P10"));
  chart.add("Previous", plot.line(at("P50", previous, { line_color: AMBER, line_width: 2, line_dash: "dotted" })), tips("P50"));
  chart.add("End of life", chart.level(threshold));
  return (cell) => {
    const curves = JSON.parse(data.curves[cell.place]);
    fill(measured, ["cycle", "SOH"], curves[0]);
    fill(fan, ["cycle", "P10", "P50", "P90"], curves[1]);
    fill(previous, ["cycle", "P50"], curves[2]);
    fill(threshold, ["y"], [cell.eol_soh === null ? [] : [cell.eol_soh]]);
    plot.reset.emit();
    chart.show();
  };
}

function barChart(id, scores, value, title, format, options = {}) {
  const horizon = (score) => (score.horizon_cycles === null ? "RUL" : String(score.horizon_cycles));
  const chart = new Chart(id, "Cycles ahead", title, format, { x_range: [...new Set(scores.map(horizon))], ...options });
  const methods = [...new Set(scores.map((score) => score.method))], width = 0.8 / methods.length;
  methods.forEach((method, place) => {
    const own = scores.filter((score) => score.method === method && score[value] !== null), shift = (place + 0.5) * width - 0.4;
    const source = table({ x: own.map((score) => [horizon(score), shift]), top: own.map((score) => score[value]) });
    const bars = chart.plot.vbar({ x: field("x"), top: field("top"), source, width, color: COLOURS[place] });
    chart.add(method.replaceAll("_", " "), bars, `@top{${format}}`);
  });
  return chart;
}

function drawAccuracy() {
  const tested = data.scores.filter((score) => score.source === "backtest");
  barChart("errors", tested.filter((score) => score.measure === "soh"), "error", "Back-test error, SOH points", "0.[00]").show();
  const coverage = barChart("coverage", tested, "coverage", "Outcomes in the 80 % band", "0%", { y_range: [0, 1] });
  coverage.level(table({ y: [0.8] }));
  coverage.show();
  const loss = new Chart("loss", "Step", "Loss", "0.[00]");
  ["Training cells", "Held-out cells"].forEach((name, place) => {
    const source = table({ x: data.loss.map((point) => point[0]), y: data.loss.map((point) => point[place + 1] ?? NaN) });
    loss.add(name, loss.plot.line({ x: field("x"), y: field("y"), source, line_color: COLOURS[place], line_width: 2 }), "@y");
  });
  loss.show();
}

const drawFade = fadeChart();
if (document.getElementById("accuracy")) drawAccuracy();

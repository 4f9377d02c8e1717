// Charts. Bokeh draws the curves. Titles, legends and values are HTML, which keys, taps and screen readers can reach,
// and which keeps the lab's text away from Bokeh, where it would be read as TeX.
const BLUE = "#1f63c6", GREY = "#76828f", AMBER = "#c77700", RED = "#b92d2b", INK = "#1c2530", GREEN = "#23804a";
const COLOURS = [BLUE, AMBER, GREEN, "#8e44ad", RED, "#0b8793", "#7a5230", GREY];
const KEY_HELP = "Left and right arrows move along a curve, and up and down arrows change the curve.";
const field = (name) => ({ field: name });
const tidy = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });
const axis = (title, format = tidy, ticks = null) => ({ title, format, ticks });

// A chart is drawn only once it nears the screen, which keeps the page quick to open.
const nearScreen = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => entry.target.chart.draw()),
  { rootMargin: "200px" },
);

// Each of `series` has a name, a colour, `x` and `y`. It may have a band (`low`, `high`), `labels` for its points, and
// a `style`: "dots", "dashed" or "thin". A null in `y` breaks the line, and a `number` is written at its end.
// Each of `marks` is a line across at `x` or `y`.
class Chart {
  constructor({ title, x, y, series, marks = [], note }) {
    Object.assign(this, { x, y, marks, series: series.filter((each) => each.x?.length), cursor: null });
    this.area = element("div", { className: "plot", tabIndex: 0, role: "application", ariaLabel: `${title}. ${KEY_HELP}`, chart: this });
    this.readout = element("p", { className: "readout", ariaLive: "polite" }, "Point, tap or use the arrow keys to read a value.");
    const caption = element("figcaption", {}, element("b", {}, title), note && element("p", { className: "quiet" }, note));
    this.figure = element("figure", {}, caption, this.legend(), this.area, this.readout);
    this.area.onpointermove = this.area.onpointerdown = (event) => this.pointAt(event);
    this.area.onkeydown = (event) => this.press(event);
    this.area.ondblclick = () => this.plot?.reset.emit();
    nearScreen.observe(this.area);
  }

  legend() {
    const entries = new Map();
    const add = (name, colour, style) => entries.set(name, element("li", {}, element("i", { className: style, style: `color: ${colour}` }), name));
    for (const each of this.series) {
      add(each.name, each.colour, each.style ?? "");
      if (each.low) add("80\u00a0% range (P10 to P90)", each.colour, "band");
    }
    for (const mark of this.marks) add(mark.name, mark.colour, "dashed");
    return element("ul", { className: "legend" }, ...entries.values());
  }

  async draw() {
    nearScreen.unobserve(this.area);
    // With a finger, a drag must scroll the page rather than zoom the chart.
    const tools = matchMedia("(pointer: fine)").matches ? "box_zoom" : "";
    const y_range = new Bokeh.DataRange1d({ start: this.y.start ?? NaN });
    const axes = { x_axis_label: this.x.title, y_axis_label: this.y.title, y_range };
    const plot = Bokeh.Plotting.figure({ ...axes, tools, toolbar_location: null, sizing_mode: "stretch_both", outline_line_color: null });
    if (this.y.ticks) plot.yaxis.formatter = new Bokeh.NumeralTickFormatter({ format: this.y.ticks });
    plot.grid.grid_line_color = "#e9edf2";
    Object.assign(plot.axis, { axis_label_text_font_style: "normal", axis_line_color: null, major_tick_line_color: null, minor_tick_line_color: null });
    for (const each of this.series) drawSeries(plot, each);
    for (const mark of this.marks) drawMark(plot, mark);
    this.dot = new Bokeh.ColumnDataSource({ data: { x: [], y: [] } });
    plot.scatter({ x: field("x"), y: field("y"), source: this.dot, size: 9, fill_color: "white", line_color: INK, line_width: 2 });
    this.plot = plot;
    this.view = await Bokeh.Plotting.show(plot, this.area);
    await this.view.ready;
    this.area.classList.add("drawn");
  }

  remove() {
    nearScreen.unobserve(this.area);
    this.plot?.document?.clear();
  }

  pointAt(event) {
    if (!this.view) return;
    const { left, top } = this.area.getBoundingClientRect(), { x_scale, y_scale } = this.view.frame;
    let nearest = { distance: Infinity };
    this.series.forEach((each, series) => each.y.forEach((y, point) => {
      const distance = Math.hypot(x_scale.compute(each.x[point]) + left - event.clientX, y_scale.compute(y) + top - event.clientY);
      if (isKnown(y) && distance < nearest.distance) nearest = { distance, series, point };
    }));
    if (nearest.distance < Infinity) this.moveTo(nearest.series, nearest.point);
  }

  press(event) {
    const along = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity }[event.key];
    const across = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!this.series.length || !(along || across)) return;
    event.preventDefault();
    const from = this.cursor ?? { series: 0, point: -1 };
    const series = (from.series + (across ?? 0) + this.series.length) % this.series.length, { x, y } = this.series[series];
    const points = [...y.keys()].filter((point) => isKnown(y[point]));
    if (along) return this.moveTo(series, points[Math.max(0, Math.min(points.length - 1, points.indexOf(from.point) + along))]);
    const gap = (point) => Math.abs(x[point] - (this.series[from.series].x[from.point] ?? 0));
    this.moveTo(series, points.reduce((best, point) => (gap(point) < gap(best) ? point : best), points[0]));
  }

  moveTo(series, point) {
    if (!isKnown(point)) return;
    this.cursor = { series, point };
    const { name, labels, x, y, low, high } = this.series[series];
    const value = withRange(low?.[point], y[point], high?.[point], this.y.format);
    this.readout.replaceChildren(`${labels?.[point] ?? name}: `, value, ` at ${this.x.format(x[point])}`);
    if (this.dot) this.dot.data = { x: [x[point]], y: [y[point]] };
  }
}

function drawSeries(plot, { x, y, low, high, colour, style, number }) {
  const columns = Object.entries({ x, y, low, high }).filter(([, values]) => values);
  const source = new Bokeh.ColumnDataSource({ data: Object.fromEntries(columns.map(([name, values]) => [name, values.map((value) => value ?? NaN)])) });
  const at = { x: field("x"), y: field("y"), source };
  if (low) plot.varea({ x: field("x"), y1: field("low"), y2: field("high"), source, fill_color: colour, fill_alpha: 0.17 });
  if (style === "dots" || x.length === 1) plot.scatter({ ...at, size: x.length > 60 ? 3 : 6, color: colour });
  else plot.line({ ...at, line_color: colour, line_width: style ? 1.5 : 2.5, line_dash: style === "dashed" ? [5, 3] : [] });
  if (!number) return;
  const last = y.findLastIndex(isKnown), end = new Bokeh.ColumnDataSource({ data: { x: [x[last]], y: [y[last]], text: [`${number}`] } });
  plot.scatter({ ...at, source: end, size: 18, color: colour });
  plot.text({ ...at, source: end, text: field("text"), text_color: "white", text_font_size: "11px", text_align: "center", text_baseline: "middle" });
}

function drawMark(plot, mark) {
  const [name, Span] = "x" in mark ? ["x", Bokeh.VSpan] : ["y", Bokeh.HSpan];
  const source = new Bokeh.ColumnDataSource({ data: { [name]: [mark[name]] } });
  plot.add_glyph(new Span({ [name]: field(name), line_color: mark.colour, line_dash: [5, 3] }), source);
}

// Replaces the charts in the element `id`. One with nothing to draw is left out.
function showCharts(id, ...specifications) {
  for (const old of byId(id).querySelectorAll(".plot")) old.chart.remove();
  const wanted = specifications.filter((chart) => chart.series.some((each) => each.x?.length));
  byId(id).replaceChildren(...wanted.map((chart) => new Chart(chart).figure));
}

// A chart with its title and legend, whose values can be read by pointer, finger or keyboard.
const BLUE = "#1f63c6", GREY = "#76828f", AMBER = "#c77700", RED = "#b92d2b", INK = "#1c2530", GREEN = "#23804a";
const COLOURS = [BLUE, AMBER, GREEN, "#8e44ad", RED, "#0b8793", "#7a5230", GREY];
const KEY_HELP = "Left and right arrows move along a curve, and up and down arrows change the curve.";
// A drag shorter than this, in per cent of the chart, is a click and not a zoom.
const SHORTEST_DRAG = 2;
const tidy = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });
const axis = (title, format, unit = "") => ({ title, format, unit });
const formatOf = ({ format, unit = "" }) => format ?? ((value) => (unit === "%" ? percent(value, 1) : `${tidy(value)} ${unit}`.trim()));

// It takes the fields of `Chart` in charts/chart.py. An axis may also have a `format` for the values read from it, and
// a series a `number` to write at its end. A null in a series' `y` breaks its line.
class Chart {
  constructor({ title, x, y, series, marks = [], note }) {
    Object.assign(this, { x, y, marks, series: series.filter((each) => each.x?.length), cursor: null, dragStart: null });
    this.area = element("div", { className: "plot", tabIndex: 0, role: "application", ariaLabel: `${title}. ${KEY_HELP}` });
    this.readout = element("p", { className: "readout", ariaLive: "polite" }, "Point, tap or use the arrow keys to read a value.");
    const caption = element("figcaption", {}, element("b", {}, title), note && element("p", { className: "quiet" }, note));
    const hasTallTicks = x.ticks?.some((tick) => tick.label.includes("\n"));
    const titles = [element("span", { className: "y-title" }, y.title), element("span", { className: `x-title ${hasTallTicks ? "low" : ""}` }, x.title)];
    this.figure = element("figure", {}, caption, this.legend(), element("div", { className: "frame" }, this.area, ...titles), this.readout);
    this.area.onpointerdown = (event) => this.beginDrag(event);
    this.area.onpointermove = (event) => this.pointAt(event);
    this.area.onpointerup = (event) => this.endDrag(event);
    this.area.onkeydown = (event) => this.press(event);
    this.area.ondblclick = () => this.draw(x, y);
    this.draw(x, y);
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

  valuesAlong(name) {
    const bandOf = (each) => (each.low && (each.band_along ?? "y") === name ? [...each.low, ...each.high] : []);
    return [...this.series.flatMap((each) => [...each[name], ...bandOf(each)]), ...this.marks.map((mark) => mark[name])];
  }

  draw(x, y) {
    const drawing = new Drawing(new Scale(x, this.valuesAlong("x")), new Scale(y, this.valuesAlong("y")));
    const points = drawing.points(this.series), numbers = drawing.numbers(this.series);
    this.drawing = drawing;
    this.dot = shape("circle", { class: "cursor", r: 0 });
    this.box = shape("rect", { class: "zoom" });
    const layers = [drawing.axes(), drawing.curves(this.series, this.marks), ...points, ...numbers.map((each) => each.leader), ...numbers.map((each) => each.badge)];
    this.area.replaceChildren(shape("svg", { "aria-hidden": true }, ...layers, this.dot, this.box));
  }

  placeOfPointer(event) {
    const { left, top, width, height } = this.area.getBoundingClientRect(), within = (share) => 100 * Math.max(0, Math.min(1, share));
    return { x: within((event.clientX - left) / width), y: within((event.clientY - top) / height) };
  }

  // Only a mouse zooms. With a finger, a drag must scroll the page.
  beginDrag(event) {
    this.pointAt(event);
    if (event.pointerType !== "mouse" || event.button) return;
    this.dragStart = this.placeOfPointer(event);
    this.area.setPointerCapture(event.pointerId);
  }

  draggedBox(event) {
    const [from, to] = [this.dragStart, this.placeOfPointer(event)];
    return { x: Math.min(from.x, to.x), y: Math.min(from.y, to.y), width: Math.abs(from.x - to.x), height: Math.abs(from.y - to.y) };
  }

  endDrag(event) {
    if (!this.dragStart) return;
    const { x, y, width, height } = this.draggedBox(event), { xScale, yScale } = this.drawing;
    this.dragStart = null;
    this.box.setAttribute("width", 0);
    if (Math.min(width, height) < SHORTEST_DRAG) return;
    this.draw({ ...this.x, start: xScale.valueAt(x), end: xScale.valueAt(x + width) }, { ...this.y, start: yScale.valueAt(100 - y - height), end: yScale.valueAt(100 - y) });
  }

  pointAt(event) {
    if (this.dragStart) return setAttributes(this.box, inPercent(this.draggedBox(event)));
    const pointer = this.placeOfPointer(event), { clientWidth, clientHeight } = this.area;
    let nearest = { distance: Infinity };
    this.series.forEach((each, series) => each.y.forEach((y, point) => {
      const place = this.drawing.placeOf(each.x[point], y);
      const distance = Math.hypot((place.x - pointer.x) * clientWidth, (place.y - pointer.y) * clientHeight);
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
    const { name, labels, x, y, low, high, band_along = "y" } = this.series[series];
    const valueOf = (along, value) => withRange(band_along === along ? low?.[point] : null, value, high?.[point], formatOf(this[along]));
    this.readout.replaceChildren(`${labels?.[point] ?? name}: `, valueOf("y", y[point]), " at ", valueOf("x", x[point]));
    const place = this.drawing.placeOf(x[point], y[point]);
    setAttributes(this.dot, isInside(place) ? { ...inPercent({ cx: place.x, cy: place.y }), r: 4.5 } : { r: 0 });
  }
}

// Replaces the charts in the element `id`. One with nothing to draw is left out.
function showCharts(id, ...specifications) {
  const wanted = specifications.filter((chart) => chart.series.some((each) => each.x?.length));
  byId(id).replaceChildren(...wanted.map((chart) => new Chart(chart).figure));
}

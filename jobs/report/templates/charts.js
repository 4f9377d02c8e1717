// A chart with its title and legend, whose values can be read by pointer, finger or keyboard.

// The same colours as in charts/chart.py.
const BLUE = "#1f63c6";
const GREY = "#76828f";
const AMBER = "#c77700";
const RED = "#b92d2b";
const INK = "#1c2530";
const GREEN = "#23804a";
const COLOURS = [BLUE, AMBER, GREEN, "#8e44ad", RED, "#0b8793", "#7a5230", GREY];
const KEY_HELP = "Left and right arrows move along a curve, and up and down arrows change the curve.";
// A drag shorter than this, in per cent of the chart, is a click and not a zoom.
const MIN_DRAG = 2;

/** Format a number to four significant digits. */
const formatShort = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });

/** Return an axis with a title, a function that formats its values, and a unit. */
const axis = (title, format, unit = "") => ({ title, format, unit });

/** Return the function that formats an axis's values: its own, or else one that adds its unit. */
function formatOf({ format, unit = "" }) {
  if (format) return format;
  if (unit === "%") return (value) => formatPercent(value, 1);
  return (value) => `${formatShort(value)} ${unit}`.trim();
}

/**
 * An interactive chart, whose element is `figure`. It takes the fields of `Chart` in charts/chart.py. An axis may also
 * have a `format` for the values read from it, and a series a `number` to write at its end. A null in a series' `y`
 * breaks its line.
 */
class Chart {
  constructor({ title, x, y, series, marks = [], note }) {
    Object.assign(this, {
      x,
      y,
      marks,
      series: series.filter((each) => each.x?.length),
      cursor: null,
      dragStart: null,
    });
    this.area = element("div", {
      className: "plot",
      tabIndex: 0,
      role: "application",
      ariaLabel: `${title}. ${KEY_HELP}`,
    });
    this.readout = element(
      "p",
      { className: "readout", ariaLive: "polite" },
      "Point, tap or use the arrow keys to read a value.",
    );
    const caption = element(
      "figcaption",
      {},
      element("b", {}, title),
      note && element("p", { className: "quiet" }, note),
    );
    const hasTallTicks = x.ticks?.some((tick) => tick.label.includes("\n"));
    const titles = [
      element("span", { className: "y-title" }, y.title),
      element("span", { className: `x-title ${hasTallTicks ? "low" : ""}` }, x.title),
    ];
    this.figure = element(
      "figure",
      {},
      caption,
      this.legend(),
      element("div", { className: "frame" }, this.area, ...titles),
      this.readout,
    );
    this.area.onpointerdown = (event) => this.beginDrag(event);
    this.area.onpointermove = (event) => this.pointAt(event);
    this.area.onpointerup = (event) => this.endDrag(event);
    this.area.onkeydown = (event) => this.moveByKey(event);
    this.area.ondblclick = () => this.draw(x, y);
    this.draw(x, y);
  }

  /** Return the legend, with one entry for each name of a series or mark. */
  legend() {
    const entries = new Map();
    const add = (name, colour, style) =>
      entries.set(name, element("li", {}, element("i", { className: style, style: `color: ${colour}` }), name));
    for (const each of this.series) {
      add(each.name, each.colour, each.style ?? "");
      if (each.low) add("80\u00a0% range (P10 to P90)", each.colour, "band");
    }
    for (const mark of this.marks) add(mark.name, mark.colour, "dashed");
    return element("ul", { className: "legend" }, ...entries.values());
  }

  /** Return every value that the axis "x" or "y" must span, including those of bands and marks. */
  valuesAlong(name) {
    const bandOf = (each) => (each.low && (each.band_along ?? "y") === name ? [...each.low, ...each.high] : []);
    return [
      ...this.series.flatMap((each) => [...each[name], ...bandOf(each)]),
      ...this.marks.map((mark) => mark[name]),
    ];
  }

  /** Draw the chart on these two axes, in place of any earlier drawing. */
  draw(x, y) {
    const drawing = new Drawing(new Scale(x, this.valuesAlong("x")), new Scale(y, this.valuesAlong("y")));
    const points = drawing.points(this.series);
    const badges = drawing.numberBadges(this.series);
    this.drawing = drawing;
    this.dot = svgElement("circle", { class: "cursor", r: 0 });
    this.box = svgElement("rect", { class: "zoom" });
    const layers = [
      drawing.axes(),
      drawing.curves(this.series, this.marks),
      ...points,
      ...badges.map((each) => each.leader),
      ...badges.map((each) => each.badge),
    ];
    this.area.replaceChildren(svgElement("svg", { "aria-hidden": true }, ...layers, this.dot, this.box));
  }

  /** Return a pointer event's position, in per cent of the chart from its top left corner. */
  pointerPosition(event) {
    const { left, top, width, height } = this.area.getBoundingClientRect();
    const toPercent = (share) => 100 * Math.max(0, Math.min(1, share));
    return { x: toPercent((event.clientX - left) / width), y: toPercent((event.clientY - top) / height) };
  }

  /** Read the value at the pointer, and begin a box to zoom to. Only a mouse zooms: a finger must scroll the page. */
  beginDrag(event) {
    this.pointAt(event);
    if (event.pointerType !== "mouse" || event.button) return;
    this.dragStart = this.pointerPosition(event);
    this.area.setPointerCapture(event.pointerId);
  }

  /** Return the box from the start of the drag to the pointer, in per cent of the chart. */
  draggedBox(event) {
    const [from, to] = [this.dragStart, this.pointerPosition(event)];
    return {
      x: Math.min(from.x, to.x),
      y: Math.min(from.y, to.y),
      width: Math.abs(from.x - to.x),
      height: Math.abs(from.y - to.y),
    };
  }

  /** Zoom to the dragged box, unless it is so small that it was a click. */
  endDrag(event) {
    if (!this.dragStart) return;
    const { x, y, width, height } = this.draggedBox(event);
    const { xScale, yScale } = this.drawing;
    this.dragStart = null;
    this.box.setAttribute("width", 0);
    if (Math.min(width, height) < MIN_DRAG) return;
    this.draw(
      { ...this.x, start: xScale.valueAt(x), end: xScale.valueAt(x + width) },
      { ...this.y, start: yScale.valueAt(100 - y - height), end: yScale.valueAt(100 - y) },
    );
  }

  /** Move the cursor to the point nearest the pointer, or resize the box during a drag. */
  pointAt(event) {
    if (this.dragStart) return setAttributes(this.box, inPercent(this.draggedBox(event)));
    const pointer = this.pointerPosition(event);
    const { clientWidth, clientHeight } = this.area;
    let nearest = { distance: Infinity };
    this.series.forEach((each, series) =>
      each.y.forEach((y, point) => {
        const position = this.drawing.positionOf(each.x[point], y);
        const distance = Math.hypot((position.x - pointer.x) * clientWidth, (position.y - pointer.y) * clientHeight);
        if (isKnown(y) && distance < nearest.distance) nearest = { distance, series, point };
      }),
    );
    if (nearest.distance < Infinity) this.moveTo(nearest.series, nearest.point);
  }

  /** Move the cursor along a curve, or to another curve, as the pressed key says. */
  moveByKey(event) {
    const pointStep = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity }[
      event.key
    ];
    const seriesStep = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!this.series.length || !(pointStep || seriesStep)) return;
    event.preventDefault();
    const from = this.cursor ?? { series: 0, point: -1 };
    const series = (from.series + (seriesStep ?? 0) + this.series.length) % this.series.length;
    const { x, y } = this.series[series];
    const points = [...y.keys()].filter((point) => isKnown(y[point]));
    if (pointStep) {
      const index = Math.max(0, Math.min(points.length - 1, points.indexOf(from.point) + pointStep));
      this.moveTo(series, points[index]);
      return;
    }
    // On another curve, go to the point that is nearest in x.
    const gap = (point) => Math.abs(x[point] - (this.series[from.series].x[from.point] ?? 0));
    this.moveTo(
      series,
      points.reduce((best, point) => (gap(point) < gap(best) ? point : best), points[0]),
    );
  }

  /** Put the cursor on a point of a series, both given by index, and write out its values. */
  moveTo(series, point) {
    if (!isKnown(point)) return;
    this.cursor = { series, point };
    const { name, labels, x, y, low, high, band_along = "y" } = this.series[series];
    const valueOf = (along, value) =>
      withRange(band_along === along ? low?.[point] : null, value, high?.[point], formatOf(this[along]));
    this.readout.replaceChildren(
      `${labels?.[point] ?? name}: `,
      valueOf("y", y[point]),
      " at ",
      valueOf("x", x[point]),
    );
    const position = this.drawing.positionOf(x[point], y[point]);
    setAttributes(
      this.dot,
      isInside(position) ? { ...inPercent({ cx: position.x, cy: position.y }), r: 4.5 } : { r: 0 },
    );
  }
}

/** Replace the charts in the element `id`. One with nothing to draw is left out. */
function showCharts(id, ...specifications) {
  const wanted = specifications.filter((chart) => chart.series.some((each) => each.x?.length));
  byId(id).replaceChildren(...wanted.map((chart) => new Chart(chart).figure));
}

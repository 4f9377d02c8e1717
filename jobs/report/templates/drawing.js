// Draws a chart's axes and curves as SVG. Every position is a percentage, so the same drawing fits any screen or paper.
// A browser prints without waiting for a script to redraw, which is why no canvas or chart library is used.

// The room that a curve's number needs on a phone, in per cent of the chart's width and height.
const NUMBER_ROOM = { x: 7.5, y: 7 };
// From this many points up, dots are drawn smaller.
const MANY_POINTS = 60;

function setAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, value);
}

function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  setAttributes(made, attributes);
  made.append(...children);
  return made;
}

const inPercent = (positions) => Object.fromEntries(Object.entries(positions).map(([name, value]) => [name, `${value.toFixed(2)}%`]));
const lineAt = (x1, y1, x2, y2, attributes) => shape("line", { ...inPercent({ x1, y1, x2, y2 }), ...attributes });
const isInside = ({ x, y }) => x >= 0 && x <= 100 && y >= 0 && y <= 100;

class Drawing {
  constructor(xScale, yScale) {
    Object.assign(this, { xScale, yScale });
  }

  // Returns a point's place, in per cent from the top left corner.
  placeOf(x, y) {
    return { x: this.xScale.percentOf(x), y: 100 - this.yScale.percentOf(y) };
  }

  axes() {
    const across = this.xScale.ticks().flatMap(({ value, label }) => {
      const x = this.xScale.percentOf(value);
      const lines = label.split("\n").map((text, row) => shape("text", { ...inPercent({ x, y: 100 }), dy: 16 + 13 * row, "text-anchor": "middle" }, text));
      return [lineAt(x, 0, x, 100), ...lines];
    });
    const up = this.yScale.ticks().flatMap(({ value, label }) => {
      const y = 100 - this.yScale.percentOf(value);
      return [lineAt(0, y, 100, y), shape("text", { ...inPercent({ y }), dx: -6, dy: 4, "text-anchor": "end" }, label)];
    });
    return shape("g", { class: "axes" }, ...across, ...up);
  }

  // Returns the bands, lines and marks, in a frame that stretches with the chart and clips them at its edge.
  curves(series, marks) {
    const bands = series.filter((each) => each.low).map((each) => shape("path", { class: "band", fill: each.colour, d: this.bandPath(each) }));
    const lines = series.filter(isLine).map((each) => shape("path", { class: each.style ?? "line", stroke: each.colour, d: this.path(each.x, each.y) }));
    const across = marks.map((mark) => {
      const { x, y } = this.placeOf(mark.x, mark.y);
      return shape("path", { class: "dashed", stroke: mark.colour, d: isKnown(mark.x) ? `M${x} 0V100` : `M0 ${y}H100` });
    });
    return shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, ...bands, ...across, ...lines);
  }

  // Returns SVG path data through the points. An unknown value breaks the line.
  path(xs, ys) {
    let command = "M";
    return xs.map((x, point) => {
      const place = this.placeOf(x ?? NaN, ys[point] ?? NaN), isDrawn = Number.isFinite(place.x + place.y);
      const step = isDrawn ? `${command}${place.x.toFixed(2)} ${place.y.toFixed(2)}` : "";
      command = isDrawn ? "L" : "M";
      return step;
    }).join("");
  }

  bandPath({ x, y, low, high, band_along }) {
    const known = [...x.keys()].filter((point) => isKnown(low[point]) && isKnown(high[point])), back = known.toReversed();
    const edges = [...known.map((point) => low[point]), ...back.map((point) => high[point])];
    const thereAndBack = (values) => [...known, ...back].map((point) => values[point]);
    return band_along === "x" ? this.path(edges, thereAndBack(y)) : this.path(thereAndBack(x), edges);
  }

  // Returns a group of dots for each series that is not a line.
  points(series) {
    const dotted = series.filter((each) => !isLine(each)), radius = dotted.flatMap((each) => each.x).length >= MANY_POINTS ? 2.25 : 3.25;
    return dotted.map(({ x, y, style, colour }) => {
      const places = x.map((value, point) => this.placeOf(value ?? NaN, y[point] ?? NaN)).filter(isInside);
      const dots = places.map((place) => shape("circle", { ...inPercent({ cx: place.x, cy: place.y }), r: radius }));
      return shape("g", { class: `points ${style}`, color: colour }, ...dots);
    });
  }

  // Returns a numbered badge for the end of each series that has a `number`. One that would cover another steps aside.
  numbers(series) {
    const taken = [];
    return series.filter((each) => each.number).flatMap(({ x, y, number, colour }) => {
      const end = x.map((value, point) => this.placeOf(value ?? NaN, y[point] ?? NaN)).findLast(isInside);
      if (!end) return [];
      const place = freePlaceNear(end, taken);
      taken.push(place);
      const badge = shape("g", { class: "number" },
        shape("circle", { ...inPercent({ cx: place.x, cy: place.y }), r: 9, fill: colour }),
        shape("text", { ...inPercent(place), dy: 4 }, `${number}`));
      return [{ leader: lineAt(end.x, end.y, place.x, place.y, { stroke: colour }), badge }];
    });
  }
}

const isLine = (series) => series.x.length > 1 && !["dots", "rings"].includes(series.style);

// Returns the nearest place to `wanted` at which a number covers none of those `taken`. It moves up or down by choice.
function freePlaceNear(wanted, taken) {
  const reach = Math.ceil(100 / NUMBER_ROOM.y), steps = Array.from({ length: 2 * reach + 1 }, (_, place) => place - reach);
  const moves = steps.flatMap((across) => steps.map((down) => ({ across, down, cost: Math.hypot(3 * across, down) })));
  const places = moves.sort((a, b) => a.cost - b.cost).map(({ across, down }) => ({ x: wanted.x + across * NUMBER_ROOM.x, y: wanted.y + down * NUMBER_ROOM.y }));
  const covers = (a, b) => Math.abs(a.x - b.x) < 0.99 * NUMBER_ROOM.x && Math.abs(a.y - b.y) < 0.99 * NUMBER_ROOM.y;
  return places.find((place) => isInside(place) && !taken.some((other) => covers(place, other))) ?? wanted;
}

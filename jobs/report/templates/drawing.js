// Draws a chart's axes and curves as SVG. Every position is a percentage, so the same drawing fits any screen or paper.
// A browser prints without waiting for a script to redraw, which is why no canvas or chart library is used.

// The room that a curve's number needs on a phone, in per cent of the chart's width and height.
const NUMBER_ROOM = { x: 7.5, y: 7 };
// From this many points up, dots are drawn smaller.
const MANY_POINTS = 60;
// A number that must move goes up or down by choice: a step sideways costs this many of those.
const SIDEWAYS_COST = 3;

/** Set each of these attributes on an element. */
function setAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, value);
}

/** Create an SVG element with these attributes and children. */
function svgElement(tag, attributes = {}, ...children) {
  const created = document.createElementNS("http://www.w3.org/2000/svg", tag);
  setAttributes(created, attributes);
  created.append(...children);
  return created;
}

/** Return an object of numbers with each written as a percentage, such as "12.50%". */
const inPercent = (positions) =>
  Object.fromEntries(Object.entries(positions).map(([name, value]) => [name, `${value.toFixed(2)}%`]));

/** Return an SVG line between two positions, given in per cent. */
const lineAt = (x1, y1, x2, y2, attributes) => svgElement("line", { ...inPercent({ x1, y1, x2, y2 }), ...attributes });

/** Return whether a position, in per cent, is within the chart. */
const isInside = ({ x, y }) => x >= 0 && x <= 100 && y >= 0 && y <= 100;

/** Turns a chart's series into SVG elements, on one pair of scales. */
class Drawing {
  constructor(xScale, yScale) {
    Object.assign(this, { xScale, yScale });
  }

  /** Return a point's position, in per cent from the top left corner. */
  positionOf(x, y) {
    return { x: this.xScale.percentOf(x), y: 100 - this.yScale.percentOf(y) };
  }

  /** Return the grid lines and tick labels of both axes. */
  axes() {
    const xTicks = this.xScale.ticks().flatMap(({ value, label }) => {
      const x = this.xScale.percentOf(value);
      const lines = label
        .split("\n")
        .map((text, row) =>
          svgElement("text", { ...inPercent({ x, y: 100 }), dy: 16 + 13 * row, "text-anchor": "middle" }, text),
        );
      return [lineAt(x, 0, x, 100), ...lines];
    });
    const yTicks = this.yScale.ticks().flatMap(({ value, label }) => {
      const y = 100 - this.yScale.percentOf(value);
      return [
        lineAt(0, y, 100, y),
        svgElement("text", { ...inPercent({ y }), dx: -6, dy: 4, "text-anchor": "end" }, label),
      ];
    });
    return svgElement("g", { class: "axes" }, ...xTicks, ...yTicks);
  }

  /** Return the bands, lines and marks, in a frame that stretches with the chart and clips them at its edge. */
  curves(series, marks) {
    const bands = series
      .filter((each) => each.low)
      .map((each) => svgElement("path", { class: "band", fill: each.colour, d: this.bandPath(each) }));
    const lines = series
      .filter(isLine)
      .map((each) =>
        svgElement("path", { class: each.style ?? "line", stroke: each.colour, d: this.path(each.x, each.y) }),
      );
    const markLines = marks.map((mark) => {
      const { x, y } = this.positionOf(mark.x, mark.y);
      return svgElement("path", {
        class: "dashed",
        stroke: mark.colour,
        d: isKnown(mark.x) ? `M${x} 0V100` : `M0 ${y}H100`,
      });
    });
    return svgElement("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, ...bands, ...markLines, ...lines);
  }

  /** Return SVG path data through the points. An unknown value breaks the line. */
  path(xs, ys) {
    let command = "M";
    return xs
      .map((x, point) => {
        const position = this.positionOf(x ?? NaN, ys[point] ?? NaN);
        const isDrawn = Number.isFinite(position.x + position.y);
        const step = isDrawn ? `${command}${position.x.toFixed(2)} ${position.y.toFixed(2)}` : "";
        command = isDrawn ? "L" : "M";
        return step;
      })
      .join("");
  }

  /** Return SVG path data for the outline of a series' band: out along its low edge and back along its high one. */
  bandPath({ x, y, low, high, band_along }) {
    const known = [...x.keys()].filter((point) => isKnown(low[point]) && isKnown(high[point]));
    const back = known.toReversed();
    const edges = [...known.map((point) => low[point]), ...back.map((point) => high[point])];
    const thereAndBack = (values) => [...known, ...back].map((point) => values[point]);
    return band_along === "x" ? this.path(edges, thereAndBack(y)) : this.path(thereAndBack(x), edges);
  }

  /** Return a group of dots for each series that is not a line. */
  points(series) {
    const dotted = series.filter((each) => !isLine(each));
    const radius = dotted.flatMap((each) => each.x).length >= MANY_POINTS ? 2.25 : 3.25;
    return dotted.map(({ x, y, style, colour }) => {
      const positions = x.map((value, point) => this.positionOf(value ?? NaN, y[point] ?? NaN)).filter(isInside);
      const dots = positions.map((position) =>
        svgElement("circle", { ...inPercent({ cx: position.x, cy: position.y }), r: radius }),
      );
      return svgElement("g", { class: `points ${style}`, color: colour }, ...dots);
    });
  }

  /** Return a `badge` and its `leader` line for the end of each series that has a `number`. No two badges overlap. */
  numberBadges(series) {
    const taken = [];
    return series
      .filter((each) => each.number)
      .flatMap(({ x, y, number, colour }) => {
        const end = x.map((value, point) => this.positionOf(value ?? NaN, y[point] ?? NaN)).findLast(isInside);
        if (!end) return [];
        const position = freePositionNear(end, taken);
        taken.push(position);
        const badge = svgElement(
          "g",
          { class: "number" },
          svgElement("circle", { ...inPercent({ cx: position.x, cy: position.y }), r: 9, fill: colour }),
          svgElement("text", { ...inPercent(position), dy: 4 }, `${number}`),
        );
        return [{ leader: lineAt(end.x, end.y, position.x, position.y, { stroke: colour }), badge }];
      });
  }
}

/** Return whether a series is drawn as a line, and not as separate points. */
const isLine = (series) => series.x.length > 1 && !["dots", "rings"].includes(series.style);

/** Return the nearest position to `wanted` at which a badge covers none of those `taken`. */
function freePositionNear(wanted, taken) {
  const reach = Math.ceil(100 / NUMBER_ROOM.y);
  const steps = Array.from({ length: 2 * reach + 1 }, (_, index) => index - reach);
  const moves = steps.flatMap((across) =>
    steps.map((down) => ({ across, down, cost: Math.hypot(SIDEWAYS_COST * across, down) })),
  );
  const positions = moves
    .sort((a, b) => a.cost - b.cost)
    .map(({ across, down }) => ({ x: wanted.x + across * NUMBER_ROOM.x, y: wanted.y + down * NUMBER_ROOM.y }));
  const covers = (a, b) => Math.abs(a.x - b.x) < 0.99 * NUMBER_ROOM.x && Math.abs(a.y - b.y) < 0.99 * NUMBER_ROOM.y;
  return positions.find((position) => isInside(position) && !taken.some((other) => covers(position, other))) ?? wanted;
}

// Places values along an axis, and chooses its ticks.
const TRANSFORMS = {
  linear: { forward: (value) => value, back: (position) => position },
  log: { forward: Math.log, back: Math.exp },
  // Shares of cells, spaced so that a Weibull distribution is a straight line against the log of age.
  weibull: { forward: (share) => Math.log(-Math.log1p(-share)), back: (position) => -Math.expm1(-Math.exp(position)) },
};
// The room left beyond the outermost values, as a share of their span.
const AXIS_MARGIN = 0.04;
// This many labels fit side by side on a phone.
const MAX_TICKS = 6;
// A log axis that spans less than this factor has too few powers of ten, so it gets evenly spaced ticks.
const MIN_LOG_TICK_SPAN = 8;

/** Converts between the values of an axis and positions along it. */
class Scale {
  /** Span `values`, except where the axis gives its own `start` or `end`. */
  constructor(axis, values) {
    this.axis = axis;
    this.transform = TRANSFORMS[axis.scale ?? "linear"];
    const positions = values.filter(isKnown).map(this.transform.forward).filter(Number.isFinite);
    const [start, end] = [axis.start, axis.end].map((value) => (isKnown(value) ? this.transform.forward(value) : null));
    const low = start ?? positions.reduce((a, b) => Math.min(a, b), end ?? Infinity);
    const high = end ?? positions.reduce((a, b) => Math.max(a, b), low);
    const margin = AXIS_MARGIN * (high - low || Math.abs(high) || 1);
    this.low = start ?? low - margin;
    this.high = end ?? high + margin;
  }

  /** Return how far along the axis a value lies, from 0 at its start to 100 at its end. */
  percentOf(value) {
    return (100 * (this.transform.forward(value) - this.low)) / (this.high - this.low);
  }

  /** Return the value that lies this many per cent along the axis. */
  valueAt(percent) {
    return this.transform.back(this.low + (percent / 100) * (this.high - this.low));
  }

  /** Return the ticks within the axis, each with a `value` and a `label`. */
  ticks() {
    const [first, last] = [this.valueAt(0), this.valueAt(100)];
    const isWithin = (value) => Math.abs(this.percentOf(value) - 50) <= 50 + 1e-6;
    if (this.axis.ticks?.length) return this.axis.ticks.filter((tick) => isWithin(tick.value));
    const values =
      this.axis.scale === "log" && last / first > MIN_LOG_TICK_SPAN ? logTicks(first, last) : roundTicks(first, last);
    const label = (value) => (this.axis.unit === "%" ? `${formatTick(100 * value)}\u00a0%` : formatTick(value));
    return values.filter(isWithin).map((value) => ({ value, label: label(value) }));
  }
}

/** Format a round number in full, without the error of floating point or a negative zero. */
const formatTick = (value) => (value || 0).toLocaleString("en", { maximumSignificantDigits: 10 });

/** Return evenly spaced values that cover a range, in steps of 1, 2 or 5 times a power of ten. */
function roundTicks(first, last) {
  const smallestStep = (last - first) / MAX_TICKS;
  const power = 10 ** Math.floor(Math.log10(smallestStep));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= smallestStep);
  return Array.from({ length: MAX_TICKS + 2 }, (_, index) => (Math.floor(first / step) + index) * step);
}

/** Return the powers of ten that cover a range, with 2 and 5 times each if there is room for them. */
function logTicks(first, last) {
  const factors = Math.log10(last / first) > MAX_TICKS / 2 ? [1] : [1, 2, 5];
  const values = [];
  for (let exponent = Math.floor(Math.log10(first)); 10 ** exponent <= last; exponent++) {
    values.push(...factors.map((factor) => factor * 10 ** exponent));
  }
  return values;
}

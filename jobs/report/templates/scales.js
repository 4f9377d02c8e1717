// Places values along an axis, and chooses its ticks.
const TRANSFORMS = {
  linear: { forward: (value) => value, back: (place) => place },
  log: { forward: Math.log, back: Math.exp },
  // Shares of cells, spaced so that a Weibull distribution is a straight line against the log of age.
  weibull: { forward: (share) => Math.log(-Math.log1p(-share)), back: (place) => -Math.expm1(-Math.exp(place)) },
};
// The room left beyond the outermost values, as a share of their span.
const AXIS_MARGIN = 0.04;
// This many labels fit side by side on a phone.
const MOST_TICKS = 6;

class Scale {
  // The axis spans `values`, except where its own `start` or `end` is given.
  constructor(axis, values) {
    this.axis = axis;
    this.transform = TRANSFORMS[axis.scale ?? "linear"];
    const places = values.filter(isKnown).map(this.transform.forward).filter(Number.isFinite);
    const [start, end] = [axis.start, axis.end].map((value) => (isKnown(value) ? this.transform.forward(value) : null));
    const low = start ?? places.reduce((a, b) => Math.min(a, b), end ?? Infinity);
    const high = end ?? places.reduce((a, b) => Math.max(a, b), low);
    const margin = AXIS_MARGIN * (high - low || Math.abs(high) || 1);
    [this.low, this.high] = [start ?? low - margin, end ?? high + margin];
  }

  // Returns how far along the axis a value lies, from 0 at its start to 100 at its end.
  percentOf(value) {
    return (100 * (this.transform.forward(value) - this.low)) / (this.high - this.low);
  }

  valueAt(percent) {
    return this.transform.back(this.low + (percent / 100) * (this.high - this.low));
  }

  // Returns the ticks within the axis, each with a `value` and a `label`.
  ticks() {
    const [first, last] = [this.valueAt(0), this.valueAt(100)];
    const isWithin = (value) => Math.abs(this.percentOf(value) - 50) <= 50 + 1e-6;
    if (this.axis.ticks?.length) return this.axis.ticks.filter((tick) => isWithin(tick.value));
    const values = this.axis.scale === "log" && last / first > 8 ? logTicks(first, last) : roundTicks(first, last);
    const label = (value) => (this.axis.unit === "%" ? `${exact(100 * value)}\u00a0%` : exact(value));
    return values.filter(isWithin).map((value) => ({ value, label: label(value) }));
  }
}

// Writes a round number in full, without the error of floating point or a negative zero.
const exact = (value) => (value || 0).toLocaleString("en", { maximumSignificantDigits: 10 });

// Returns evenly spaced values, in steps of 1, 2 or 5 times a power of ten.
function roundTicks(first, last) {
  const smallestStep = (last - first) / MOST_TICKS, power = 10 ** Math.floor(Math.log10(smallestStep));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= smallestStep);
  return Array.from({ length: MOST_TICKS + 2 }, (_, place) => (Math.floor(first / step) + place) * step);
}

// Returns the powers of ten, with 2 and 5 times each if there is room for them.
function logTicks(first, last) {
  const factors = Math.log10(last / first) > MOST_TICKS / 2 ? [1] : [1, 2, 5], values = [];
  for (let exponent = Math.floor(Math.log10(first)); 10 ** exponent <= last; exponent++) {
    values.push(...factors.map((factor) => factor * 10 ** exponent));
  }
  return values;
}

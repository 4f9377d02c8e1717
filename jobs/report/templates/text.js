// Builds elements and formats values. Text from the lab only ever enters the page as text nodes.

/** Return the element with this id, or null. */
const byId = (id) => document.getElementById(id);

/** Return whether a value is neither null, undefined nor NaN. */
const isKnown = (value) => value !== null && value !== undefined && !Number.isNaN(value);

/** Create an HTML element with these properties and children. Unknown and false children are left out. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => isKnown(child) && child !== false));
  return made;
}

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** Format a number with no decimals, such as "1,200". */
const formatWhole = (value) => WHOLE.format(value);
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/**
 * Return the function that formats ages in this unit. A small cell lasts only a few kWh, so an age under 100 keeps
 * three digits, unless it is in whole cycles or days.
 */
const ageFormat = (unit) => (age) =>
  age < 100 && !["cycles", "days"].includes(unit) ? THREE_DIGITS.format(age) : formatWhole(age);

/** Return the words for a unit of life, such as "kWh". */
const wordsFor = (unit) => data.unit_words[unit];

/** Format an age with its unit, such as "900 cycles". */
const ageText = (age, unit) => `${ageFormat(unit)(age)} ${wordsFor(unit)}`;

/** Format a share of one as a percentage. */
const formatPercent = (share, decimals = 0) => `${(100 * share).toFixed(decimals)}\u00a0%`;

/** Format a count with its noun, such as "1 cell" or "12 cells". */
const counted = (count, noun) => `${formatWhole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Return an element that keeps this text on one line. */
const unbroken = (text) => element("span", { className: "whole" }, text);

/** Return a link to the address `#key=value` of this page. */
const link = (key, value, text) => element("a", { href: `#${key}=${encodeURIComponent(value)}` }, text);

/** Format a probability as a percentage. A forecast is never certain, so it never reads 0 % or 100 %. */
function formatChance(probability) {
  if (probability > 0.99) return "over 99\u00a0%";
  // Just short of a verdict, it must not round to the 90 % or 10 % that would give one.
  if (probability >= 0.895 && probability < 0.9) return formatPercent(0.89);
  if (probability > 0.1 && probability < 0.105) return formatPercent(0.11);
  return probability < 0.01 ? "under 1\u00a0%" : formatPercent(probability);
}

/**
 * Return an element with a median, its unit, and its range unless that is a single value. With no median, return "".
 */
function withRange(low, median, high, format = formatWhole, unit = "") {
  if (!isKnown(median)) return "";
  const [from, to] = [low, high].map((value) => (isKnown(value) ? format(value) : "later"));
  const range =
    isKnown(low) &&
    from !== to &&
    element("span", { className: "quiet" }, " ", unbroken(`(${from}`), " to ", unbroken(`${to})`));
  const unitWord = format(median) === "1" ? unit.replace(/s$/, "") : unit;
  return element("span", {}, unbroken(format(median)), unit && ` ${unitWord}`, range);
}

/** Return a row's `name_p10`, `name_p50` and `name_p90`. */
const quantiles = (row, name) => [10, 50, 90].map((percentile) => row[`${name}_p${percentile}`]);

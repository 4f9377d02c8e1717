// Elements and wording. Text from the lab only ever enters the page as text nodes.
const byId = (id) => document.getElementById(id);
const isKnown = (value) => value !== null && value !== undefined && !Number.isNaN(value);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => isKnown(child) && child !== false));
  return made;
}

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const whole = (value) => WHOLE.format(value);
// A small cell lasts only a few kWh, so an age under 100 has three digits, unless it is in whole cycles or days.
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const ageFormat = (unit) => (age) => (age < 100 && !["cycles", "days"].includes(unit) ? THREE_DIGITS.format(age) : whole(age));
const wordsFor = (unit) => data.unit_words[unit];
const ageText = (age, unit) => `${ageFormat(unit)(age)} ${wordsFor(unit)}`;
const percent = (share, decimals = 0) => `${(100 * share).toFixed(decimals)}\u00a0%`;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const unbroken = (text) => element("span", { className: "whole" }, text);
const link = (key, value, text) => element("a", { href: `#${key}=${encodeURIComponent(value)}` }, text);

// A forecast is never certain, so its chance never reads 0 % or 100 %.
function chance(probability) {
  if (probability > 0.99) return "over 99\u00a0%";
  // Just short of a verdict, it must not round to the 90 % or 10 % that would give one.
  if ((probability >= 0.895 && probability < 0.9) || (probability > 0.1 && probability < 0.105)) return percent(probability < 0.5 ? 0.11 : 0.89);
  return probability < 0.01 ? "under 1\u00a0%" : percent(probability);
}

// A median, followed by its range unless that is a single value.
function withRange(low, median, high, format = whole, unit = "") {
  if (!isKnown(median)) return "";
  const [from, to] = [low, high].map((value) => (isKnown(value) ? format(value) : "later"));
  const range = isKnown(low) && from !== to && element("span", { className: "quiet" }, " ", unbroken(`(${from}`), " to ", unbroken(`${to})`));
  return element("span", {}, unbroken(format(median)), unit && ` ${format(median) === "1" ? unit.replace(/s$/, "") : unit}`, range);
}

const quantiles = (row, name) => [10, 50, 90].map((percentile) => row[`${name}_p${percentile}`]);

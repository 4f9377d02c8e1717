// One cell in detail, and the fade of several cells in one chart.
const cells = data.cells.map((values, place) => {
  const cell = { place };
  data.columns.forEach((name, column) => (cell[name] = values[column]));
  return cell;
});
const curvesOf = (cell) => JSON.parse(data.curves[cell.place]);
const hasEnded = (cell) => cell.status === "past_end_of_life";
const degrees = (value) => `${value} °C`;
const lifeOf = (cell, words) => withRange(hasEnded(cell) ? null : cell.life_p10, cell.life, cell.life_p90, ageFormat(cell.unit), words);
const lifeLeftOf = (cell, words) => withRange(...[cell.life_p10, cell.life, cell.life_p90].map((life) => (isKnown(life) && !hasEnded(cell) ? life - cell.age : null)), ageFormat(cell.unit), words);
const endOf = (cell) => withRange(...quantiles(cell, "eol_date"), String);

// The median of a forecast, as far as end of life.
function untilItEnds(curve, cell) {
  const end = curve.y.findIndex((soh) => soh <= cell.eol_soh) + 1 || curve.y.length;
  return { x: curve.x.slice(0, end), y: curve.y.slice(0, end) };
}

// It stops a little below the threshold or the present SOH, so that neither a dip nor a band's far side sets the scale.
function sohAxis(shown) {
  const lowest = Math.min(1, ...shown.flatMap((cell) => [cell.eol_soh, cell.soh]).filter(isKnown));
  const start = shown.every((cell) => isKnown(cell.soh)) ? lowest - 0.15 * (1 - lowest) : null;
  return { ...axis("State of health", (soh) => percent(soh, 1), "%"), start };
}

const AGE_AXES = {
  ...Object.fromEntries(Object.keys(data.unit_words).map((unit) => [unit, axis(`Age, ${wordsFor(unit)}`, (age) => ageText(age, unit))])),
  cycles: axis("Cycle", (age) => `cycle ${whole(age)}`),
  days: axis("Days on test", (age) => `day ${whole(age)}`),
};
// What can end a life besides capacity.
const LIMITED_AXES = { energy: axis("Discharge energy (Wh)", undefined, "Wh"), resistance: axis("Resistance (Ω)", undefined, "Ω") };
const MEASURE_AXES = {
  voltage_volt: axis("Voltage (V)", (volts) => `${volts.toFixed(3)} V`),
  temperature_celsius: axis("Temperature (°C)", (celsius) => degrees(celsius.toFixed(1))),
};
const minutesAxis = (title) => axis(title, (minutes) => `${tidy(minutes)} min`);
const EARLIER_COLOURS = [AMBER, "#8e44ad", GREY];
// From a cell's first curve to its newest.
const AGEING_COLOURS = ["#8fb8e8", "#4f8fd9", BLUE, "#7b3fa0", RED];
const ANOMALIES_PER_CELL = 4;

function targetOf(cell) {
  if (!isKnown(cell.target_probability)) return "";
  const isDeadOnArrival = !isKnown(cell.life) && cell.target_probability === 0;
  if (hasEnded(cell) || isDeadOnArrival) return cell.target_probability ? "met" : "missed";
  return cell.age >= cell.target_life ? "met" : `${chance(cell.target_probability)} chance`;
}

function linksTo(names) {
  const links = names.split(",").map((name) => name.trim()).map((name) => (cells.some((cell) => cell.cell_id === name) ? link("cell", name, name) : name));
  return element("span", {}, ...links.flatMap((each, place) => (place ? [", ", each] : [each])));
}

function showCell(cell) {
  const curves = curvesOf(cell);
  byId("cell-name").textContent = cell.cell_id;
  const labels = ["chemistry", "lot", "protocol"].filter((name) => cell[name]).map((name) => `${name}: ${cell[name]}`);
  byId("cell-note").textContent = [...labels, ...(isKnown(cell.temperature) ? [degrees(cell.temperature)] : [])].join(" · ");
  const facts = Object.entries(factsOf(cell, curves)).filter(([, text]) => text);
  byId("cell-facts").replaceChildren(...facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
  showCharts("fade", fadeChart(cell, curves));
  showCharts("cell-charts", ...limitedCharts(cell, curves), ...anomalyCharts(cell), ...voltageCharts(curves), ...stateCharts(curves));
}

function factsOf(cell, curves) {
  const inUnit = (age) => ageText(age, cell.unit);
  const isDetailed = data.detailed_ids.includes(cell.cell_id);
  return {
    Now: isKnown(cell.soh) && `SOH ${percent(cell.soh, 1)} after ${inUnit(cell.age)}`,
    [hasEnded(cell) ? "Life ended at" : "Forecast life"]: lifeOf(cell, wordsFor(cell.unit)),
    "Life left": lifeLeftOf(cell, wordsFor(cell.unit)),
    "End of life": endOf(cell),
    Threshold: cell.threshold ?? (isKnown(cell.eol_soh) && `SOH ${percent(cell.eol_soh, 1)}`),
    [hasEnded(cell) ? "Ended by" : "Should end by"]: (cell.ends_by !== "capacity" || cell.threshold?.includes(" or ")) && cell.ends_by,
    "Rests on": cell.rests_on,
    Siblings: cell.leaned_on && linksTo(cell.leaned_on),
    Caution: isKnown(cell.life_left) && data.warning,
    Target: cell.target_life && [inUnit(cell.target_life), targetOf(cell)].filter(Boolean).join(": "),
    Advice: cell.advice && `${cell.advice === "stop" ? "Stop" : "Continue"}. ${cell.advice_reason}`,
    Knee: isKnown(cell.knee_onset) && `Began at ${inUnit(cell.knee_onset)}`,
    Outlier: cell.is_outlier && "Its life is far from that of its replicates.",
    Note: cell.reason?.replaceAll("`", ""),
    "Voltage curves": !curves.discharges && (isDetailed ? "Its logs give none." : `A report holds them for ${data.detailed_ids.length} cells, flagged ones first.`),
  };
}

function fadeChart(cell, { measured, forecast, earlier = [] }) {
  const before = earlier.map((curve, place) => ({ ...untilItEnds(curve, cell), name: `Forecast of ${curve.date}`, colour: EARLIER_COLOURS[place], style: "dashed" }));
  const marks = [
    { name: "End of life", y: cell.eol_soh, colour: RED },
    { name: "Knee", x: cell.knee_onset, colour: INK },
    { name: "Target life", x: cell.target_life, colour: GREEN },
  ];
  return {
    title: "Fade", x: AGE_AXES[cell.unit], y: sohAxis([cell]),
    series: [{ ...measured, name: "Measured", colour: INK, style: "dots" }, { ...forecast, name: "Median forecast", colour: BLUE }, ...before],
    marks: marks.filter((mark) => isKnown(mark.x ?? mark.y)),
  };
}

// Returns a chart of each measure besides capacity that has a limit for this cell.
function limitedCharts(cell, curves) {
  return Object.entries(LIMITED_AXES).filter(([name]) => curves[`measured_${name}`]).map(([name, y]) => ({
    title: name === "energy" ? "Energy" : "Resistance", x: AGE_AXES[cell.unit], y,
    series: [{ ...curves[`measured_${name}`], name: "Measured", colour: INK, style: "dots" }, { ...curves[`forecast_${name}`], name: "Median forecast", colour: BLUE }],
  }));
}

function voltageCharts({ discharges = [], incremental = [] }) {
  const styled = (curve, place, all) => {
    const shade = Math.round((place / Math.max(all.length - 1, 1)) * (AGEING_COLOURS.length - 1));
    return { ...curve, name: `Cycle ${whole(curve.cycle)}`, colour: AGEING_COLOURS[shade], style: "thin" };
  };
  const charge = axis("Charge taken out (Ah)", (ah) => `${tidy(ah)} Ah`), slope = axis("dQ/dV (Ah/V)", (value) => `${tidy(value)} Ah/V`);
  return [
    { title: "Discharge curves", x: charge, y: MEASURE_AXES.voltage_volt, series: discharges.map(styled) },
    { title: "Incremental capacity", x: MEASURE_AXES.voltage_volt, y: slope, series: incremental.map(styled) },
  ];
}

function anomalyCharts(cell) {
  const own = data.anomalies.filter((anomaly) => anomaly.cell_ids.includes(cell.cell_id)).slice(0, ANOMALIES_PER_CELL);
  return own.map(({ cell_id, when, text, measure, x, y, low, high, measured }) => ({
    title: `Anomaly${cell_id === cell.cell_id ? "" : ` shared with ${cell_id}`}, ${when}`, note: text,
    x: minutesAxis("Minutes since it began"), y: MEASURE_AXES[measure],
    series: [{ name: "Measured", x, y: measured, colour: RED }, { name: "Expected", x, y, low, high, colour: BLUE }],
  }));
}

function stateCharts({ state, ...curves }) {
  if (!state) return [];
  const load = state.load === "planned" ? "the planned load" : "its usual routine";
  const cutoff = isKnown(state.cutoff_minutes) ? `It reaches ${tidy(state.cutoff_volt)} V after about ${whole(state.cutoff_minutes)} min.` : "";
  return [["voltage_volt", "Voltage", cutoff], ["temperature_celsius", "Temperature", ""]].map(([measure, name, more]) => ({
    title: `${name} ahead, under ${load}`, note: [more, state.caution].filter(Boolean).join(" "),
    x: minutesAxis("Minutes after its last sample"), y: MEASURE_AXES[measure],
    series: [{ ...curves[measure], name: "Median forecast", colour: BLUE }],
  }));
}

// Each of `sets` has a name, a colour and cells, which all count in `unit`. Its `number`, if any, marks its curve's end.
function overlayChart(title, unit, sets) {
  const joined = (members, part) => {
    const series = { x: [], y: [], labels: [] };
    for (const cell of members) {
      const full = curvesOf(cell)[part];
      if (!full) continue;
      const curve = part === "forecast" ? untilItEnds(full, cell) : full;
      series.x.push(...curve.x, null);
      series.y.push(...curve.y, null);
      series.labels.push(...Array(curve.x.length + 1).fill(`${cell.cell_id}, ${part}`));
    }
    return series;
  };
  const series = sets.flatMap(({ name, colour, number, members }) => {
    const [forecast, measured] = ["forecast", "measured"].map((part) => ({ ...joined(members, part), name, colour }));
    (forecast.x.length ? forecast : measured).number = number;
    return [{ ...forecast, style: "dashed" }, { ...measured, style: "thin" }];
  });
  const shown = sets.flatMap((set) => set.members), thresholds = new Set(shown.map((cell) => cell.eol_soh).filter(isKnown));
  const marks = thresholds.size === 1 ? [{ name: "End of life", y: [...thresholds][0], colour: INK }] : [];
  return { title, note: "Solid lines are measured, and dashed lines are median forecasts.", x: AGE_AXES[unit], y: sohAxis(shown), series, marks };
}

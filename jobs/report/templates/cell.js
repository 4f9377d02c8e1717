// One cell in detail, and the fade of several cells in one chart.

// An object for each cell, with the keys of `PAGE_COLUMNS` in cell_rows.py, and its `index` in `data.cells`.
const cells = data.cells.map((values, index) => {
  const cell = { index };
  data.columns.forEach((name, column) => (cell[name] = values[column]));
  return cell;
});

/** Parse and return a cell's curves, as `cell_curves` in cell_curves.py wrote them. */
const curvesOf = (cell) => JSON.parse(data.curves[cell.index]);

/** Return whether a cell is past its end of life. */
const hasEnded = (cell) => cell.status === "past_end_of_life";

/** Format a temperature, such as "25 °C". */
const formatCelsius = (value) => `${value} °C`;

/** Return an element with a cell's life and its range, followed by the unit `words`. */
const lifeOf = (cell, words) =>
  withRange(hasEnded(cell) ? null : cell.life_p10, cell.life, cell.life_p90, ageFormat(cell.unit), words);

/** Return an element with a cell's remaining life and its range, or "" if it has none. */
function lifeLeftOf(cell, words) {
  if (hasEnded(cell)) return "";
  const band = [cell.life_p10, cell.life, cell.life_p90].map((life) => (isKnown(life) ? life - cell.age : null));
  return withRange(...band, ageFormat(cell.unit), words);
}

/** Return an element with a cell's forecast date of end of life, and its range. */
const endOf = (cell) => withRange(...quantiles(cell, "eol_date"), String);

/** Return a forecast's median curve, cut off where it reaches the cell's end of life. */
function untilItEnds(curve, cell) {
  const crossing = curve.y.findIndex((soh) => soh <= cell.eol_soh);
  const end = crossing < 0 ? curve.y.length : crossing + 1;
  return { x: curve.x.slice(0, end), y: curve.y.slice(0, end) };
}

// The SOH axis reaches below its lowest value by this share of that value's loss.
const SOH_AXIS_MARGIN = 0.15;

/**
 * Return the SOH axis for these cells. It stops a little below the threshold or the present SOH, so that neither a dip
 * nor a band's far side sets the scale.
 */
function sohAxis(shown) {
  const lowest = Math.min(1, ...shown.flatMap((cell) => [cell.eol_soh, cell.soh]).filter(isKnown));
  const start = shown.every((cell) => isKnown(cell.soh)) ? lowest - SOH_AXIS_MARGIN * (1 - lowest) : null;
  return { ...axis("State of health", (soh) => formatPercent(soh, 1), "%"), start };
}

const AGE_AXES = {
  ...Object.fromEntries(
    Object.keys(data.unit_words).map((unit) => [unit, axis(`Age, ${wordsFor(unit)}`, (age) => ageText(age, unit))]),
  ),
  cycles: axis("Cycle", (age) => `cycle ${formatWhole(age)}`),
  days: axis("Days on test", (age) => `day ${formatWhole(age)}`),
};
// What can end a life besides capacity.
const LIMITED_AXES = {
  energy: axis("Discharge energy (Wh)", undefined, "Wh"),
  resistance: axis("Resistance (Ω)", undefined, "Ω"),
};
const MEASURE_AXES = {
  voltage_volt: axis("Voltage (V)", (volts) => `${volts.toFixed(3)} V`),
  temperature_celsius: axis("Temperature (°C)", (celsius) => formatCelsius(celsius.toFixed(1))),
};

/** Return an axis of minutes with this title. */
const minutesAxis = (title) => axis(title, (minutes) => `${formatShort(minutes)} min`);
const EARLIER_COLOURS = [AMBER, "#8e44ad", GREY];
// From a cell's first curve to its newest.
const AGEING_COLOURS = ["#8fb8e8", "#4f8fd9", BLUE, "#7b3fa0", RED];
const ANOMALIES_PER_CELL = 4;

/** Return "met", "missed" or the chance that a cell meets its target life, or "" if that is unknown. */
function targetOf(cell) {
  if (!isKnown(cell.target_probability)) return "";
  const isDeadOnArrival = !isKnown(cell.life) && cell.target_probability === 0;
  if (hasEnded(cell) || isDeadOnArrival) return cell.target_probability ? "met" : "missed";
  return cell.age >= cell.target_life ? "met" : `${formatChance(cell.target_probability)} chance`;
}

/** Return an element that lists comma-separated cell ids, with a link for each that is on this page. */
function linksTo(names) {
  const cellIds = names.split(",").map((name) => name.trim());
  const links = cellIds.map((id) => (cells.some((cell) => cell.cell_id === id) ? link("cell", id, id) : id));
  return element("span", {}, ...links.flatMap((each, index) => (index ? [", ", each] : [each])));
}

/** Fill the cell panel with one cell's facts and charts. */
function showCell(cell) {
  const curves = curvesOf(cell);
  byId("cell-name").textContent = cell.cell_id;
  const labels = ["chemistry", "lot", "protocol"].filter((name) => cell[name]).map((name) => `${name}: ${cell[name]}`);
  if (isKnown(cell.temperature)) labels.push(formatCelsius(cell.temperature));
  byId("cell-note").textContent = labels.join(" · ");
  const facts = Object.entries(factsOf(cell, curves)).filter(([, text]) => text);
  byId("cell-facts").replaceChildren(
    ...facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]),
  );
  showCharts("fade", fadeChart(cell, curves));
  showCharts(
    "cell-charts",
    ...limitedCharts(cell, curves),
    ...anomalyCharts(cell),
    ...voltageCharts(curves),
    ...stateCharts(curves),
  );
}

/** Return the panel's facts about a cell, by heading. One that does not apply is falsy. */
function factsOf(cell, curves) {
  const inUnit = (age) => ageText(age, cell.unit);
  const isDetailed = data.detailed_ids.includes(cell.cell_id);
  return {
    Now: isKnown(cell.soh) && `SOH ${formatPercent(cell.soh, 1)} after ${inUnit(cell.age)}`,
    [hasEnded(cell) ? "Life ended at" : "Forecast life"]: lifeOf(cell, wordsFor(cell.unit)),
    "Life left": lifeLeftOf(cell, wordsFor(cell.unit)),
    "End of life": endOf(cell),
    Threshold: cell.threshold ?? (isKnown(cell.eol_soh) && `SOH ${formatPercent(cell.eol_soh, 1)}`),
    [hasEnded(cell) ? "Ended by" : "Should end by"]:
      (cell.ends_by !== "capacity" || cell.threshold?.includes(" or ")) && cell.ends_by,
    "Rests on": cell.rests_on,
    Siblings: cell.leaned_on && linksTo(cell.leaned_on),
    Caution: isKnown(cell.life_left) && data.warning,
    Target: cell.target_life && [inUnit(cell.target_life), targetOf(cell)].filter(Boolean).join(": "),
    Advice: cell.advice && `${cell.advice === "stop" ? "Stop" : "Continue"}. ${cell.advice_reason}`,
    Knee: isKnown(cell.knee_onset) && `Began at ${inUnit(cell.knee_onset)}`,
    Outlier: cell.is_outlier && "Its life is far from that of its replicates.",
    Note: cell.reason?.replaceAll("`", ""),
    "Voltage curves":
      !curves.discharges &&
      (isDetailed
        ? "Its logs give none."
        : `A report holds them for ${data.detailed_ids.length} cells, flagged ones first.`),
  };
}

/** Return the chart of a cell's SOH: its readings, its forecast, and earlier forecasts. */
function fadeChart(cell, { measured, forecast, earlier = [] }) {
  const before = earlier.map((curve, index) => ({
    ...untilItEnds(curve, cell),
    name: `Forecast of ${curve.date}`,
    colour: EARLIER_COLOURS[index],
    style: "dashed",
  }));
  const marks = [
    { name: "End of life", y: cell.eol_soh, colour: RED },
    { name: "Knee", x: cell.knee_onset, colour: INK },
    { name: "Target life", x: cell.target_life, colour: GREEN },
  ];
  return {
    title: "Fade",
    x: AGE_AXES[cell.unit],
    y: sohAxis([cell]),
    series: [
      { ...measured, name: "Measured", colour: INK, style: "dots" },
      { ...forecast, name: "Median forecast", colour: BLUE },
      ...before,
    ],
    marks: marks.filter((mark) => isKnown(mark.x ?? mark.y)),
  };
}

/** Return a chart of each measure besides capacity that has a limit for this cell. */
function limitedCharts(cell, curves) {
  return Object.entries(LIMITED_AXES)
    .filter(([name]) => curves[`measured_${name}`])
    .map(([name, y]) => ({
      title: name === "energy" ? "Energy" : "Resistance",
      x: AGE_AXES[cell.unit],
      y,
      series: [
        { ...curves[`measured_${name}`], name: "Measured", colour: INK, style: "dots" },
        { ...curves[`forecast_${name}`], name: "Median forecast", colour: BLUE },
      ],
    }));
}

/** Return the charts of a cell's discharge curves and dQ/dV, coloured from its first cycle to its newest. */
function voltageCharts({ discharges = [], incremental = [] }) {
  /** Return a curve with its name, and a colour for its position among `all`. */
  const styled = (curve, index, all) => {
    const shade = Math.round((index / Math.max(all.length - 1, 1)) * (AGEING_COLOURS.length - 1));
    return { ...curve, name: `Cycle ${formatWhole(curve.cycle)}`, colour: AGEING_COLOURS[shade], style: "thin" };
  };
  const charge = axis("Charge taken out (Ah)", (ah) => `${formatShort(ah)} Ah`);
  const slope = axis("dQ/dV (Ah/V)", (value) => `${formatShort(value)} Ah/V`);
  return [
    { title: "Discharge curves", x: charge, y: MEASURE_AXES.voltage_volt, series: discharges.map(styled) },
    { title: "Incremental capacity", x: MEASURE_AXES.voltage_volt, y: slope, series: incremental.map(styled) },
  ];
}

/** Return a chart of measured against expected for each of a cell's newest anomalies. */
function anomalyCharts(cell) {
  const ofThisCell = data.anomalies
    .filter((anomaly) => anomaly.cell_ids.includes(cell.cell_id))
    .slice(0, ANOMALIES_PER_CELL);
  return ofThisCell.map(({ cell_id, when, text, measure, x, y, low, high, measured }) => ({
    title: `Anomaly${cell_id === cell.cell_id ? "" : ` shared with ${cell_id}`}, ${when}`,
    note: text,
    x: minutesAxis("Minutes since it began"),
    y: MEASURE_AXES[measure],
    series: [
      { name: "Measured", x, y: measured, colour: RED },
      { name: "Expected", x, y, low, high, colour: BLUE },
    ],
  }));
}

/** Return the charts of a cell's forecast voltage and temperature, if it has a state forecast. */
function stateCharts({ state, ...curves }) {
  if (!state) return [];
  const load = state.load === "planned" ? "the planned load" : "its usual routine";
  const cutoff = isKnown(state.cutoff_minutes)
    ? `It reaches ${formatShort(state.cutoff_volt)} V after about ${formatWhole(state.cutoff_minutes)} min.`
    : "";
  const measures = [
    { measure: "voltage_volt", name: "Voltage", cutoffNote: cutoff },
    { measure: "temperature_celsius", name: "Temperature" },
  ];
  return measures.map(({ measure, name, cutoffNote }) => ({
    title: `${name} ahead, under ${load}`,
    note: [cutoffNote, state.caution].filter(Boolean).join(" "),
    x: minutesAxis("Minutes after its last sample"),
    y: MEASURE_AXES[measure],
    series: [{ ...curves[measure], name: "Median forecast", colour: BLUE }],
  }));
}

/**
 * Return one chart of the fade of several sets of cells, which all count in `unit`. Each set has a `name`, a `colour`,
 * its cells as `members`, and perhaps a `number` that marks the end of its curve.
 */
function overlayChart(title, unit, sets) {
  /** Return one series of the "measured" or "forecast" curves of several cells, with a gap after each. */
  const joined = (members, part) => {
    const series = { x: [], y: [], labels: [] };
    for (const cell of members) {
      const wholeCurve = curvesOf(cell)[part];
      if (!wholeCurve) continue;
      const curve = part === "forecast" ? untilItEnds(wholeCurve, cell) : wholeCurve;
      series.x.push(...curve.x, null);
      series.y.push(...curve.y, null);
      series.labels.push(...Array(curve.x.length + 1).fill(`${cell.cell_id}, ${part}`));
    }
    return series;
  };
  const series = sets.flatMap(({ name, colour, number, members }) => {
    const [forecast, measured] = ["forecast", "measured"].map((part) => ({ ...joined(members, part), name, colour }));
    const lastPart = forecast.x.length ? forecast : measured;
    lastPart.number = number;
    return [
      { ...forecast, style: "dashed" },
      { ...measured, style: "thin" },
    ];
  });
  const shown = sets.flatMap((set) => set.members);
  const thresholds = new Set(shown.map((cell) => cell.eol_soh).filter(isKnown));
  const marks = thresholds.size === 1 ? [{ name: "End of life", y: [...thresholds][0], colour: INK }] : [];
  return {
    title,
    note: "Solid lines are measured, and dashed lines are median forecasts.",
    x: AGE_AXES[unit],
    y: sohAxis(shown),
    series,
    marks,
  };
}

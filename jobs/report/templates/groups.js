// The groups of one grouping: their lives, their verdicts and their Weibull plots.
const VERDICT_STYLES = { pass: "fine", fail: "error" };
const GROUPINGS = [...Object.keys(data.lab_labels), "protocol", "lot", "chemistry", "temperature", "fleet"];
// One row of charts on a wide screen.
const WEIBULL_PLOTS_AT_FIRST = 3;
const GROUPS_PER_PAGE = 8;
const thresholds = [...new Set(data.groups.map((group) => group.threshold).filter(isKnown))];
// The highest P90 of median life in each grouping and unit, which is the full width of a range bar.
const longestLives = new Map();
for (const { group_by, life_unit, median_life_p90 } of data.groups) {
  longestLives.set(group_by + life_unit, Math.max(longestLives.get(group_by + life_unit) ?? 0, median_life_p90));
}

/** Return the groups of a grouping, by kind of test and unit, and within those with the longest-lived first. */
function groupsBy(groupBy) {
  const groups = data.groups.filter((group) => group.group_by === groupBy);
  return groups.sort(
    (a, b) =>
      collator.compare(kindOf(a) + a.life_unit, kindOf(b) + b.life_unit) ||
      medianOrLowerBound(b) - medianOrLowerBound(a),
  );
}

/** Return a group's median life, or its lower bound where most of its cells are censored. */
const medianOrLowerBound = (group) => group.median_life_p50 ?? group.median_life_p10;

/**
 * Return "cycled" or "stored". Groups of earlier releases have no `test_kind`, and were stored if they counted in
 * days.
 */
const kindOf = (group) => group.test_kind ?? (group.life_unit === "days" ? "stored" : "cycled");

/** Return whether two groups have the same unit of life and kind of test. */
const areComparable = (a, b) => a.life_unit === b.life_unit && kindOf(a) === kindOf(b);
const mixesKinds = new Set(data.groups.map(kindOf)).size > 1;

/** Return the label that a group's cells share: its name without any " (stored)". */
const labelOf = (group) =>
  kindOf(group) === "stored" ? group.group_name.replace(/ \(stored\)$/, "") : group.group_name;

/** Return the name by which the page calls a group, such as "45 °C, in storage". */
function nameOf(group) {
  let name = labelOf(group);
  if (group.group_by === "fleet") name = "All cells";
  if (group.group_by === "temperature") name = formatCelsius(name);
  return mixesKinds && kindOf(group) === "stored" ? `${name}, in storage` : name;
}

/** Return the cells of a group. */
function membersOf(group) {
  const isIn = (label) =>
    typeof label === "number" ? Math.abs(label - labelOf(group)) < 1e-3 : label === labelOf(group);
  const isOfItsKind = (cell) => cell.unit === group.life_unit && cell.test_kind === kindOf(group);
  const labelOfCell = (cell) => data.lab_labels[group.group_by]?.[cell.cell_id] ?? cell[group.group_by];
  return cells.filter((cell) => isOfItsKind(cell) && (group.group_by === "fleet" || isIn(labelOfCell(cell))));
}

/** Return a bar that draws a group's median life and its range, or "" if it has no range. */
function rangeBar(group) {
  if (!isKnown(group.median_life_p90)) return "";
  const [low, median, high] = quantiles(group, "median_life").map(
    (life) => life / longestLives.get(group.group_by + group.life_unit),
  );
  return element("span", { className: "range", style: `--low: ${low}; --median: ${median}; --high: ${high}` });
}

/** Return a table column that shows the band `name` of each group, such as `b10_life`. */
function lifeColumn(title, name, className = "") {
  const show = (group) =>
    withRange(...quantiles(group, name), ageFormat(group.life_unit), mixesUnits ? wordsFor(group.life_unit) : "");
  return { title: unitTitle(title), className, show, value: (group) => group[`${name}_p50`] };
}

/** Return an element with a group's median life, and how many cells it rests on if that is one, or not all of them. */
function medianOf(group) {
  if (!isKnown(group.median_life_p50) && isKnown(group.median_life_p10)) {
    return element(
      "span",
      {},
      "at least ",
      withRange(
        null,
        group.median_life_p10,
        null,
        ageFormat(group.life_unit),
        mixesUnits ? wordsFor(group.life_unit) : "",
      ),
    );
  }
  const known = group.finished_cells + group.forecast_cells + (group.censored_cells ?? 0);
  const life = lifeColumn("", "median_life").show(group);
  const basis =
    known === group.cells ? "from 1 cell" : `from ${formatWhole(known)} of its ${formatWhole(group.cells)} cells`;
  return element(
    "span",
    {},
    life,
    life && (known === 1 || known < group.cells) && element("span", { className: "tag warning" }, basis),
  );
}

/** Return an element with a group's B10 life, and what it is estimated from. */
function b10Of(group) {
  const basis = group.b10_basis && `${isKnown(group.b10_life_p50) ? "from " : ""}${group.b10_basis}`;
  return element("span", {}, lifeColumn("", "b10_life").show(group), element("span", { className: "quiet" }, basis));
}

/** Return how many of a group's cells have ended, such as "5 of 8, 1 failed". */
function endedCellsText(group) {
  const ended = `${formatWhole(group.finished_cells)} of ${formatWhole(group.cells)}`;
  return group.failed_cells ? `${ended}, ${formatWhole(group.failed_cells)} failed` : ended;
}

/** Return "ended", or else the forecast date on which a group's last cell ends. */
function testEnd(group) {
  if (group.finished_cells === group.cells) return "ended";
  return withRange(...quantiles(group, "last_eol_date"), String);
}

/** Return the words to search for to find a group's cells. */
const searchFor = (group) => (group.group_by === "fleet" ? "" : `${group.group_by} ${labelOf(group)}`);

const GROUPING_COLUMN = { title: "By", className: "on-paper", show: (group) => group.group_by };
const NAME_COLUMN = {
  title: "Group",
  className: "name",
  value: nameOf,
  show: (group) => link("search", searchFor(group), nameOf(group)),
};
const GROUP_COLUMNS = [
  GROUPING_COLUMN,
  NAME_COLUMN,
  { title: "Cells ended", value: (group) => group.finished_cells, show: endedCellsText, className: "minor" },
  { ...lifeColumn("Median life", "median_life"), show: medianOf, value: medianOrLowerBound },
  { title: "Median and its range", show: rangeBar, className: "minor" },
  { ...lifeColumn("B10 life", "b10_life"), show: b10Of },
  {
    title: "Life ends at",
    value: (group) => (thresholds.length > 1 ? group.threshold : null),
    show: (group) => group.threshold,
    className: "label",
  },
  { title: "Last cell ends", value: (group) => group.last_eol_date_p50, show: testEnd, className: "minor" },
].filter((each) => !each.value || data.groups.some((group) => isKnown(each.value(group))));
const groupTable = new Table("group-table", "Groups", GROUP_COLUMNS, GROUPS_PER_PAGE);

/** Return what would settle a verdict of "not yet": more cells, or an age to run to. Otherwise return null. */
function nextStepOf({ more_cells, known_on, known_at_age, life_unit }) {
  if (isKnown(more_cells)) return `${formatWhole(more_cells)} more ${more_cells === 1 ? "cell" : "cells"}`;
  if (!isKnown(known_at_age)) return null;
  return element(
    "span",
    {},
    `Run to ${ageText(known_at_age, life_unit)}`,
    known_on && element("span", { className: "quiet" }, " by ", unbroken(known_on)),
  );
}

/** Return a tag in the colour of a verdict. */
const verdictTag = (verdict, text = verdict) =>
  element("span", { className: `tag ${VERDICT_STYLES[verdict] ?? ""}` }, text);
const verdictTable = new Table(
  "qualification-table",
  "Qualification",
  [
    GROUPING_COLUMN,
    NAME_COLUMN,
    { title: "Verdict", value: (group) => group.verdict, show: (group) => verdictTag(group.verdict) },
    {
      title: "Chance",
      value: (group) => group.b10_probability,
      show: (group) => unbroken(formatChance(group.b10_probability)),
    },
    { title: "Target", show: (group) => ageText(group.target_life, group.life_unit) },
    ...(data.groups.some(nextStepOf) ? [{ title: "To settle it", show: nextStepOf }] : []),
    {
      title: "Evidence",
      show: (group) => element("span", {}, group.reason, " ", element("span", { className: "quiet" }, group.basis)),
      className: "sentence",
    },
  ],
  GROUPS_PER_PAGE,
);

/** Return the groups of every grouping but the chosen one. Paper has no menu, so it gets them all. */
const groupsOfOtherGroupings = () =>
  GROUPINGS.filter((groupBy) => groupBy !== byId("group-by").value).flatMap(groupsBy);

/** Return whether a group has a target, and so a verdict. */
const hasVerdict = (group) => Boolean(group.verdict);
groupTable.moreForPrint = groupsOfOtherGroupings;
verdictTable.moreForPrint = () => groupsOfOtherGroupings().filter(hasVerdict);

/** Fill the table of verdicts with these groups, and count the verdicts over all its pages. */
function showVerdicts(groups) {
  verdictTable.show(groups);
  byId("qualification").className = `card ${groups.length ? "" : "on-paper"}`;
  byId("qualification").hidden = !data.groups.some(hasVerdict);
  const tally = ["fail", "not yet", "pass"].map((verdict) => [
    verdict,
    groups.filter((group) => group.verdict === verdict).length,
  ]);
  const tags = tally
    .filter(([, count]) => count)
    .flatMap(([verdict, count]) => [" ", verdictTag(verdict, `${formatWhole(count)} ${verdict}`)]);
  byId("verdict-tally").replaceChildren(...(groups.length > 1 ? [`By ${groups[0].group_by}:`, ...tags] : []));
}

/** Draw the Weibull plots of the chosen grouping: the first few, or all that the page holds. */
function showWeibullPlots(showsAll) {
  const { charts = [], left_out = 0 } = data.weibull[byId("group-by").value] ?? {};
  const shown = showsAll ? charts : charts.slice(0, WEIBULL_PLOTS_AT_FIRST);
  showCharts("weibull-charts", ...shown);
  byId("weibull").hidden = !charts.length;
  byId("all-weibull").hidden = shown.length === charts.length;
  byId("all-weibull").textContent = `Show all ${charts.length}`;
  byId("weibull-left-out").textContent = left_out
    ? `The page has no room for ${formatWhole(left_out)} more, which Python's plot_weibull draws.`
    : "";
}

/** Show the lives, verdicts, plots and comparison of the grouping that the menu names. */
function showGroups() {
  const groups = groupsBy(byId("group-by").value);
  groupTable.show(groups);
  showVerdicts(groups.filter(hasVerdict));
  showWeibullPlots(false);
  offerComparisons(groups);
}

// The page opens on the first grouping that has something to compare, and fewer groups than cells if one has.
// Failing that, a lab's only lot goes by its name.
const offered = GROUPINGS.filter((groupBy) => groupsBy(groupBy).length);
const comparable = offered.filter((groupBy) => data.comparisons.some((pair) => pair.group_by === groupBy));
byId("group-threshold").textContent = thresholds.length === 1 ? `Life ends at ${thresholds[0]}.` : "";
byId("group-by").append(...offered.map((groupBy) => element("option", {}, groupBy)));
byId("group-by").value =
  comparable.find((groupBy) => groupsBy(groupBy).length <= cells.length / 2) ??
  comparable[0] ??
  (offered.includes("lot") ? "lot" : "fleet");
byId("group-by").onchange = showGroups;
byId("all-weibull").onclick = () => showWeibullPlots(true);
addEventListener("beforeprint", () => showWeibullPlots(true));
byId("export-groups").onclick = () => groupTable.export("fadecast-groups.csv", Object.keys(data.groups[0]));
showGroups();

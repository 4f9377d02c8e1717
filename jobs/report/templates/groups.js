// The table of groups, and the comparison of two of them.
const CELLS_DRAWN_PER_GROUP = 25;
const VERDICT_STYLES = { pass: "fine", fail: "error" };
const GROUPINGS = ["protocol", "lot", "chemistry", "temperature", "fleet"];
const groupsBy = (groupBy) => data.groups.filter((group) => group.group_by === groupBy);
const thresholds = [...new Set(data.groups.map((group) => group.threshold).filter(isKnown))];
const comparisons = new Map(data.comparisons.map((row) => [JSON.stringify([row.group_by, row.life_unit, row.group_a, row.group_b]), row]));
let rivals = [], longestLives = {};

function nameOf({ group_by, group_name, life_unit }) {
  const name = { fleet: "All cells", temperature: degrees(group_name) }[group_by] ?? group_name;
  return mixesUnits && life_unit === "days" ? `${name}, in storage` : name;
}

function membersOf({ group_by, group_name, life_unit }) {
  const isIn = (label) => (typeof label === "number" ? Math.abs(label - group_name) < 1e-3 : label === group_name);
  return cells.filter((cell) => cell.unit === life_unit && (group_by === "fleet" || isIn(cell[group_by])));
}

function rangeBar(group) {
  if (!isKnown(group.median_life_p50)) return "";
  const [low, median, high] = quantiles(group, "median_life").map((life) => life / longestLives[group.life_unit]);
  return element("span", { className: "range", style: `--low: ${low}; --median: ${median}; --high: ${high}` });
}

function lifeColumn(title, name, className = "") {
  const show = (group) => withRange(...quantiles(group, name), whole, mixesUnits ? group.life_unit : "");
  return { title: unitTitle(title), className, show, value: (group) => group[`${name}_p50`] };
}

// How many cells a group's figures rest on is said wherever that is one, or fewer than it has.
function medianOf(group) {
  const known = group.finished_cells + group.forecast_cells, life = lifeColumn("", "median_life").show(group);
  const basis = known === group.cells ? "from 1 cell" : `from ${whole(known)} of its ${whole(group.cells)} cells`;
  return element("span", {}, life, life && (known === 1 || known < group.cells) && element("span", { className: "tag warning" }, basis));
}

function testEnd(group) {
  if (group.finished_cells === group.cells) return "ended";
  return withRange(...quantiles(group, "last_eol_date"), String);
}

const searchFor = (group) => (group.group_by === "fleet" ? "" : `${group.group_by} ${group.group_name}`);
const NAME_COLUMN = { title: "Group", className: "name", value: nameOf, show: (group) => link("search", searchFor(group), nameOf(group)) };
const GROUP_COLUMNS = [
  NAME_COLUMN,
  { title: "Cells ended", value: (group) => group.finished_cells, show: (group) => `${whole(group.finished_cells)} of ${whole(group.cells)}${group.failed_cells ? `, ${whole(group.failed_cells)} failed` : ""}`, className: "minor" },
  { ...lifeColumn("Median life", "median_life"), show: medianOf },
  { title: "Median and its range", show: rangeBar, className: "minor" },
  lifeColumn("B10 life", "b10_life"),
  { title: "Life ends at", value: (group) => (thresholds.length > 1 ? group.threshold : null), show: (group) => group.threshold, className: "label" },
  lifeColumn("Weibull B10", "weibull_b10_life"),
  { title: "Weibull shape", value: (group) => group.weibull_shape, show: (group) => group.weibull_shape?.toFixed(1) },
  { title: "Last cell ends", value: (group) => group.last_eol_date_p50, show: testEnd },
].filter((each) => !each.value || data.groups.some((group) => isKnown(each.value(group))));
const groupTable = new Table("group-table", "Groups", GROUP_COLUMNS, 8);

const knownBy = ({ known_on, known_at_age, life_unit }) => known_on ?? (isKnown(known_at_age) ? `${whole(known_at_age)} ${life_unit}` : "");
const verdictTable = new Table("qualification-table", "Qualification", [
  NAME_COLUMN,
  { title: "Verdict", value: (group) => group.verdict, show: ({ verdict }) => element("span", { className: `tag ${VERDICT_STYLES[verdict] ?? ""}` }, verdict) },
  { title: "Chance", value: (group) => group.b10_probability, show: (group) => chance(group.b10_probability) },
  { title: "Target", show: (group) => `${whole(group.target_life)} ${group.life_unit}` },
  { title: "Known by about", show: knownBy },
  { title: "Evidence", show: (group) => group.reason, className: "sentence" },
], 8);

function showGroups() {
  const groups = groupsBy(byId("group-by").value);
  groups.sort((a, b) => collator.compare(a.life_unit, b.life_unit) || b.median_life_p50 - a.median_life_p50);
  longestLives = {};
  for (const { life_unit, median_life_p90 } of groups) longestLives[life_unit] = Math.max(longestLives[life_unit] ?? 0, median_life_p90);
  groupTable.show(groups);
  verdictTable.show(groups.filter((group) => group.verdict));
  byId("qualification").hidden = !verdictTable.rows.length;
  rivals = groups.filter((group) => isKnown(group.median_life_p50));
  byId("comparison").hidden = !data.comparisons.some((pair) => pair.group_by === byId("group-by").value);
  if (byId("comparison").hidden) return;
  // It opens on the longest-lived neighbours that can be judged, or else on any that can be compared.
  const pairs = rivals.slice(1).map((group, place) => contest(rivals[place], group)?.row);
  const first = Math.max(pairs.indexOf(pairs.find((row) => row?.verdict) ?? pairs.find(Boolean)), 0);
  ["group-a", "group-b"].forEach((id, place) => {
    byId(id).replaceChildren(...rivals.map((group) => element("option", {}, nameOf(group))));
    byId(id).selectedIndex = first + place;
  });
  showComparison();
}

// The row of `group_comparisons` for two groups, turned so that the likely winner comes first.
function contest(first, second) {
  if (first.life_unit !== second.life_unit) return undefined;
  for (const [a, b] of [[first, second], [second, first]]) {
    const row = comparisons.get(JSON.stringify([a.group_by, a.life_unit, a.group_name, b.group_name]));
    if (!row) continue;
    const ratios = quantiles(row, "life_ratio"), probability = row.probability_a_outlasts_b, beyondScatter = row.probability_beyond_scatter;
    if (probability >= 0.5) return { row, winner: a, loser: b, ratios, probability, beyondScatter };
    return { row, winner: b, loser: a, ratios: ratios.map((ratio) => 1 / ratio).reverse(), probability: 1 - probability, beyondScatter: 1 - beyondScatter };
  }
}

function comparisonText(a, b) {
  const paragraph = (...parts) => element("p", {}, ...parts);
  if (a === b) return [paragraph("Choose two different groups.")];
  if (a.life_unit !== b.life_unit) return [paragraph("One counts its life in cycles and the other in days, so they cannot be compared.")];
  const found = contest(a, b);
  if (!found) return [paragraph("With this many groups, each is compared only with the best and with its nearest rivals.")];
  const [winner, loser] = [nameOf(found.winner), nameOf(found.loser)], isOver = !a.forecast_cells && !b.forecast_cells;
  const { verdict, adjusted_for, confounded_with, cells_a, cells_b } = found.row;
  const ratio = paragraph(`The median life of ${winner} is ${isOver ? "" : "forecast at "}`, withRange(...found.ratios, (each) => each.toFixed(2)), ` times that of ${loser}.`);
  if (confounded_with) {
    const why = `Their cells also differ in ${confounded_with}, and none are alike, so the difference cannot be put down to ${a.group_by}.`;
    return [element("p", { className: "headline" }, "No verdict."), paragraph(why), ratio];
  }
  let headline = isOver ? "These two cannot be told apart." : "It is too early to tell.";
  if (["a", "b"].includes(verdict)) headline = `${winner} ${isOver ? "outlasts" : "is forecast to outlast"} ${loser}.`;
  else if (found.probability >= 0.9) headline = `${winner} is ahead, but that may be luck.`;
  return [
    element("p", { className: "headline" }, headline),
    adjusted_for && paragraph(`Only cells alike in ${adjusted_for} are set against each other: ${counted(cells_a + cells_b, "cell")} in all.`),
    ratio,
    !isOver && paragraph(`The chance that it is the longer when these cells have ended is ${chance(found.probability)}.`),
    paragraph(`Allowing for the scatter from cell to cell, the chance that ${winner} is truly better is ${chance(found.beyondScatter)}.`),
    !isOver && data.caveat && element("p", { className: "quiet" }, data.caveat),
  ].filter(Boolean);
}

function showComparison() {
  const [a, b] = ["group-a", "group-b"].map((id) => rivals[byId(id).selectedIndex]);
  byId("comparison-text").replaceChildren(...comparisonText(a, b));
  const sets = [...new Set([a, b])].filter((group) => group.life_unit === a.life_unit).map((group, place) => {
    const all = membersOf(group), every = Math.ceil(all.length / CELLS_DRAWN_PER_GROUP), members = all.filter((_, n) => n % every === 0);
    return { name: nameOf(group) + (every > 1 ? ` (${members.length} of ${whole(all.length)} cells)` : ""), colour: COLOURS[place], members };
  });
  showCharts("comparison-chart", overlayChart("Fade of their cells", a.life_unit, sets));
}

// The page opens on the first grouping that has something to compare, and fewer groups than cells if one has.
const offered = GROUPINGS.filter((groupBy) => groupsBy(groupBy).length);
const comparable = offered.filter((groupBy) => data.comparisons.some((pair) => pair.group_by === groupBy));
byId("group-threshold").textContent = thresholds.length === 1 ? `Life ends at ${thresholds[0]}.` : "";
byId("group-by").append(...offered.map((groupBy) => element("option", {}, groupBy)));
byId("group-by").value = comparable.find((groupBy) => groupsBy(groupBy).length <= cells.length / 2) ?? comparable[0] ?? "fleet";
byId("group-by").onchange = showGroups;
byId("group-a").onchange = byId("group-b").onchange = showComparison;
byId("export-groups").onclick = () => groupTable.export("fadecast-groups.csv", Object.keys(data.groups[0]));
showGroups();

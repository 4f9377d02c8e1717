// The comparison of two groups: its verdict in words, and the fade of the cells that it rests on.
const CELLS_DRAWN_PER_GROUP = 25;
const comparisons = new Map(data.comparisons.map((row) => [JSON.stringify([row.group_by, row.life_unit, row.group_a, row.group_b]), row]));
let rivals = [];

// Offers the groups that have a life. It opens on the longest-lived neighbours that can be judged, or else on any.
function offerComparisons(groups) {
  rivals = groups.filter((group) => isKnown(leastMedianOf(group)));
  byId("comparison").hidden = !data.comparisons.some((pair) => pair.group_by === groups[0].group_by);
  if (byId("comparison").hidden) return;
  const pairs = rivals.slice(1).map((group, place) => contest(rivals[place], group)?.row);
  const first = Math.max(pairs.indexOf(pairs.find((row) => row?.verdict) ?? pairs.find(Boolean)), 0);
  ["group-a", "group-b"].forEach((id, place) => {
    byId(id).replaceChildren(...rivals.map((group) => element("option", {}, nameOf(group))));
    byId(id).selectedIndex = first + place;
  });
  showComparison();
}

// Returns the row of `group_comparisons` for two groups, turned so that the winner, or the likely one, comes first.
function contest(first, second) {
  if (!areComparable(first, second)) return undefined;
  for (const [a, b] of [[first, second], [second, first]]) {
    const row = comparisons.get(JSON.stringify([a.group_by, a.life_unit, a.group_name, b.group_name]));
    if (!row) continue;
    const ratios = quantiles(row, "life_ratio"), probability = row.probability_a_outlasts_b, beyondScatter = row.probability_beyond_scatter;
    if (row.verdict === "a" || (row.verdict !== "b" && probability >= 0.5)) return { row, winner: a, loser: b, ratios, probability, beyondScatter };
    return { row, winner: b, loser: a, ratios: ratios.map((ratio) => (isKnown(ratio) ? 1 / ratio : null)).reverse(), probability: 1 - probability, beyondScatter: 1 - beyondScatter };
  }
}

// Returns the cells of a group that a comparison rests on. With no `row`, or no list in it, those are all its cells.
function comparedCells(group, row) {
  const names = row && JSON.parse(row.group_a === group.group_name ? row.cell_ids_a : row.cell_ids_b);
  const wanted = names && new Set(names);
  return membersOf(group).filter((cell) => !wanted || wanted.has(cell.cell_id));
}

function headlineOf({ row, winner, loser, probability }, isOver) {
  const [first, second] = [nameOf(winner), nameOf(loser)];
  if (row.verdict === "equivalent") return `${first} and ${second} are ${isOver ? "" : "forecast to be "}equivalent.`;
  if (row.verdict !== "open") return `${first} ${isOver ? "outlasts" : "is forecast to outlast"} ${second}.`;
  if (probability >= 0.9) return `${first} is ahead, but it is not shown to be better.`;
  return isOver && isKnown(row.life_ratio_p50) ? "These two cannot be told apart." : "It is too early to tell.";
}

function likeCellsText(a, b, row) {
  if (row.cells_a + row.cells_b === a.cells + b.cells) return `Each cell is set only against those alike in ${row.adjusted_for}.`;
  const which = row.compared_at ? `, those with ${row.compared_at}` : "";
  const countOf = (group) => `${whole(row.group_a === group.group_name ? row.cells_a : row.cells_b)} of the ${whole(group.cells)} cells of ${nameOf(group)}`;
  return `Only cells alike in ${row.adjusted_for} are compared and drawn${which}: ${countOf(a)}, and ${countOf(b)}.`;
}

// Where most cells of a group are censored, the ratio has one bound or none.
function ratioText([low, median, high], winner, loser, isOver) {
  const format = (ratio) => ratio.toFixed(2), start = `The median life of ${winner} is `, end = ` times that of ${loser}.`;
  if (isKnown(median)) return [start + (isOver ? "" : "forecast at "), withRange(low, median, high, format), end];
  if (isKnown(low)) return [`${start}at least ${format(low)}${end}`];
  if (isKnown(high)) return [`${start}at most ${format(high)}${end}`];
  return ["Too few of their cells have an end in sight to compare their median lives."];
}

function comparisonText(a, b) {
  const paragraph = (...parts) => element("p", {}, ...parts), headline = (text) => element("p", { className: "headline" }, text);
  if (a === b) return [paragraph("Choose two different groups.")];
  if (!areComparable(a, b)) return [paragraph("One is cycled and the other stored, or they count their lives in different units, so they cannot be compared.")];
  const found = contest(a, b);
  if (!found) return [paragraph("With this many groups, each is compared only with the best and with its nearest rivals.")];
  const { row } = found, [winner, loser] = [nameOf(found.winner), nameOf(found.loser)];
  const isOver = [a, b].every((group) => comparedCells(group, row).every((cell) => !isKnown(cell.life_left)));
  const ratio = paragraph(...ratioText(found.ratios, winner, loser, isOver));
  if (row.confounded_with) {
    const why = `Their cells also differ in ${row.confounded_with}, and none are alike, so the difference cannot be put down to ${a.group_by}.`;
    return [headline("No verdict."), paragraph(why), ratio];
  }
  const isDecided = ["a", "b"].includes(row.verdict);
  return [
    headline(headlineOf(found, isOver)),
    row.adjusted_for && paragraph(likeCellsText(a, b, row)),
    ratio,
    !isDecided && isKnown(row.margin) && paragraph(`The chance that their true median lives are within ${percent(row.margin)} of each other is ${chance(row.probability_equivalent)}.`),
    row.verdict !== "equivalent" && paragraph(`Allowing for the scatter from cell to cell, the chance that ${winner} truly lasts longer is ${chance(found.beyondScatter)}.`),
    !isOver && data.warning && element("p", { className: "quiet" }, data.warning),
  ].filter(Boolean);
}

function showComparison() {
  const [a, b] = ["group-a", "group-b"].map((id) => rivals[byId(id).selectedIndex]), row = contest(a, b)?.row;
  byId("comparison-text").replaceChildren(...comparisonText(a, b));
  const sets = [...new Set([a, b])].filter((group) => areComparable(group, a)).map((group, place) => {
    const all = comparedCells(group, row), every = Math.ceil(all.length / CELLS_DRAWN_PER_GROUP), members = all.filter((_, n) => n % every === 0);
    const share = members.length < group.cells ? ` (${members.length} of ${whole(group.cells)} cells)` : "";
    return { name: nameOf(group) + share, colour: COLOURS[place], members };
  });
  showCharts("comparison-chart", overlayChart("Fade of the cells compared", a.life_unit, sets));
}

byId("group-a").onchange = byId("group-b").onchange = showComparison;

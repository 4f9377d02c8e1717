// The comparison of two groups: its verdict in words, and the fade of the cells that it rests on.
const CELLS_DRAWN_PER_GROUP = 25;
// The rows of `group_comparisons`, by their key as JSON.
const comparisons = new Map(
  data.comparisons.map((row) => [JSON.stringify([row.group_by, row.life_unit, row.group_a, row.group_b]), row]),
);
// The groups in the two menus, in their order.
let groupsWithLife = [];

/**
 * Fill the two menus with the groups that have a life. They open on the longest-lived neighbours that can be judged,
 * or else on any.
 */
function offerComparisons(groups) {
  groupsWithLife = groups.filter((group) => isKnown(medianOrLowerBound(group)));
  byId("comparison").hidden = !data.comparisons.some((pair) => pair.group_by === groups[0].group_by);
  if (byId("comparison").hidden) return;
  const pairs = groupsWithLife.slice(1).map((group, index) => findComparison(groupsWithLife[index], group)?.row);
  const openingPair = pairs.find((row) => row?.verdict) ?? pairs.find(Boolean);
  const first = Math.max(pairs.indexOf(openingPair), 0);
  ["group-a", "group-b"].forEach((id, index) => {
    byId(id).replaceChildren(...groupsWithLife.map((group) => element("option", {}, nameOf(group))));
    byId(id).selectedIndex = first + index;
  });
  showComparison();
}

/**
 * Return two groups' `row` of `group_comparisons`, with its figures turned so that the `winner`, or the likely one, is
 * set over the `loser`. Return undefined if they were not compared.
 */
function findComparison(first, second) {
  if (!areComparable(first, second)) return undefined;
  for (const [a, b] of [
    [first, second],
    [second, first],
  ]) {
    const row = comparisons.get(JSON.stringify([a.group_by, a.life_unit, a.group_name, b.group_name]));
    if (!row) continue;
    const ratios = quantiles(row, "life_ratio");
    const probability = row.probability_a_outlasts_b;
    const beyondScatter = row.probability_beyond_scatter;
    if (row.verdict === "a" || (row.verdict !== "b" && probability >= 0.5)) {
      return { row, winner: a, loser: b, ratios, probability, beyondScatter };
    }
    const inverseRatios = ratios.map((ratio) => (isKnown(ratio) ? 1 / ratio : null)).reverse();
    return {
      row,
      winner: b,
      loser: a,
      ratios: inverseRatios,
      probability: 1 - probability,
      beyondScatter: 1 - beyondScatter,
    };
  }
}

/** Return the cells of a group that a comparison rests on. With no `row`, or no list in it, those are all its cells. */
function comparedCells(group, row) {
  const names = row && JSON.parse(row.group_a === group.group_name ? row.cell_ids_a : row.cell_ids_b);
  const wanted = names && new Set(names);
  return membersOf(group).filter((cell) => !wanted || wanted.has(cell.cell_id));
}

/** Return the verdict of a comparison in one sentence, given whether all its cells have ended. */
function headlineOf({ row, winner, loser, probability }, allEnded) {
  const [first, second] = [nameOf(winner), nameOf(loser)];
  if (row.verdict === "equivalent") return `${first} and ${second} are ${allEnded ? "" : "forecast to be "}equivalent.`;
  if (row.verdict !== "open") return `${first} ${allEnded ? "outlasts" : "is forecast to outlast"} ${second}.`;
  if (probability >= 0.9) return `${first} is ahead, but it is not shown to be better.`;
  return allEnded && isKnown(row.life_ratio_p50) ? "These two cannot be told apart." : "It is too early to tell.";
}

/** Return a sentence on which cells of the two groups were matched with each other. */
function matchedCellsText(a, b, row) {
  if (row.cells_a + row.cells_b === a.cells + b.cells) {
    return `Each cell is set only against those alike in ${row.adjusted_for}.`;
  }
  const which = row.compared_at ? `, those with ${row.compared_at}` : "";
  const countOf = (group) => {
    const compared = row.group_a === group.group_name ? row.cells_a : row.cells_b;
    return `${formatWhole(compared)} of the ${formatWhole(group.cells)} cells of ${nameOf(group)}`;
  };
  return `Only cells alike in ${row.adjusted_for} are compared and drawn${which}: ${countOf(a)}, and ${countOf(b)}.`;
}

/** Return the parts of a sentence on the ratio of median lives. With many censored cells it has one bound or none. */
function ratioText([low, median, high], winner, loser, allEnded) {
  const format = (ratio) => ratio.toFixed(2);
  const start = `The median life of ${winner} is `;
  const end = ` times that of ${loser}.`;
  if (isKnown(median)) return [start + (allEnded ? "" : "forecast at "), withRange(low, median, high, format), end];
  if (isKnown(low)) return [`${start}at least ${format(low)}${end}`];
  if (isKnown(high)) return [`${start}at most ${format(high)}${end}`];
  return ["Too few of their cells have an end in sight to compare their median lives."];
}

/** Return the paragraphs that give the verdict on two groups and its evidence, or say why there is none. */
function comparisonText(a, b) {
  const paragraph = (...parts) => element("p", {}, ...parts);
  const headline = (text) => element("p", { className: "headline" }, text);
  if (a === b) return [paragraph("Choose two different groups.")];
  if (!areComparable(a, b)) {
    return [
      paragraph(
        "One is cycled and the other stored, or they count their lives in different units, so they cannot be compared.",
      ),
    ];
  }
  const found = findComparison(a, b);
  if (!found) {
    return [paragraph("With this many groups, each is compared only with the best and with its nearest rivals.")];
  }
  const { row } = found;
  const [winner, loser] = [nameOf(found.winner), nameOf(found.loser)];
  const allEnded = [a, b].every((group) => comparedCells(group, row).every((cell) => !isKnown(cell.life_left)));
  const ratio = paragraph(...ratioText(found.ratios, winner, loser, allEnded));
  if (row.confounded_with) {
    const why =
      `Their cells also differ in ${row.confounded_with}, and none are alike, ` +
      `so the difference cannot be put down to ${a.group_by}.`;
    return [headline("No verdict."), paragraph(why), ratio];
  }
  const paragraphs = [headline(headlineOf(found, allEnded))];
  if (row.adjusted_for) paragraphs.push(paragraph(matchedCellsText(a, b, row)));
  paragraphs.push(ratio);
  const hasWinner = ["a", "b"].includes(row.verdict);
  if (!hasWinner && isKnown(row.margin)) {
    const margin = formatPercent(row.margin);
    const chance = formatChance(row.probability_equivalent);
    const sentence = `The chance that their true median lives are within ${margin} of each other is ${chance}.`;
    paragraphs.push(paragraph(sentence));
  }
  if (row.verdict !== "equivalent") {
    const clause = `the chance that ${winner} truly lasts longer is ${formatChance(found.beyondScatter)}`;
    paragraphs.push(paragraph(`Allowing for the scatter from cell to cell, ${clause}.`));
  }
  if (!allEnded && data.warning) paragraphs.push(element("p", { className: "quiet" }, data.warning));
  return paragraphs;
}

/** Show the text and the chart for the two groups that the menus name. */
function showComparison() {
  const [a, b] = ["group-a", "group-b"].map((id) => groupsWithLife[byId(id).selectedIndex]);
  const row = findComparison(a, b)?.row;
  byId("comparison-text").replaceChildren(...comparisonText(a, b));
  const sets = [...new Set([a, b])]
    .filter((group) => areComparable(group, a))
    .map((group, index) => {
      const all = comparedCells(group, row);
      const stride = Math.ceil(all.length / CELLS_DRAWN_PER_GROUP);
      const members = all.filter((_, n) => n % stride === 0);
      const share = members.length < group.cells ? ` (${members.length} of ${formatWhole(group.cells)} cells)` : "";
      return { name: nameOf(group) + share, colour: COLOURS[index], members };
    });
  showCharts("comparison-chart", overlayChart("Fade of the cells compared", a.life_unit, sets));
}

byId("group-a").onchange = byId("group-b").onchange = showComparison;

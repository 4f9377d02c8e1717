// The table of cells: searching it, ticking cells to overlay them, and the addresses #cell=NAME, #search=WORDS and both.

/** Return a cell's flags, without one that only repeats its status. */
const flagsOf = (cell) => cell.flags.filter((flag) => flag !== statusOf(cell));

const mixesUnits = new Set(cells.map((cell) => cell.unit)).size > 1;

/** Return a column's title, with the unit of life if all cells share one. */
const unitTitle = (title) => (mixesUnits ? title : `${title}, ${wordsFor(cells[0].unit)}`);

/** Return the unit to write after a cell's ages, or "" if the column's title gives it. */
const unitOf = (cell) => (mixesUnits ? wordsFor(cell.unit) : "");

// Each ticked cell keeps its number, and so its colour, while others come and go.
const ticked = new Map();
// The cell that the panel shows.
let chosen = null;

/** Return the checkbox that adds a cell to the overlay chart, under the lowest free number. */
function tickBox(cell) {
  const onchange = (event) => {
    let number = 1;
    while ([...ticked.values()].includes(number)) number++;
    if (event.target.checked) ticked.set(cell, number);
    else ticked.delete(cell);
    showOverlay();
  };
  return element("input", {
    type: "checkbox",
    checked: ticked.has(cell),
    ariaLabel: `Overlay ${cell.cell_id}`,
    onchange,
  });
}

/** Return a column of the table of cells that sorts by the cell's `key`. */
const column = (title, key, show = (cell) => cell[key], className = "") => ({
  title,
  className,
  show,
  value: (cell) => cell[key],
});

/** Wrap `show` so that it gives "" for a cell whose `key` is unknown. */
const ifKnown = (key, show) => (cell) => (isKnown(cell[key]) ? show(cell) : "");

// A column that is empty for every cell is left out.
const CELL_COLUMNS = [
  column("Cell", "cell_id", (cell) => link("cell", cell.cell_id, cell.cell_id), "name"),
  column("Lot", "lot", (cell) => element("span", {}, cell.lot), "minor label"),
  column("Protocol", "protocol", (cell) => element("span", {}, cell.protocol), "minor label"),
  column(
    "°C",
    "temperature",
    ifKnown("temperature", (cell) => formatShort(cell.temperature)),
    "lesser",
  ),
  { title: "Status", show: statusOf, value: statusOf },
  column(
    "SOH",
    "soh",
    ifKnown("soh", (cell) => formatPercent(cell.soh, 1)),
  ),
  column(
    unitTitle("Age"),
    "age",
    ifKnown("age", (cell) => `${ageFormat(cell.unit)(cell.age)} ${unitOf(cell)}`),
    "lesser",
  ),
  column(unitTitle("Life"), "life", (cell) => lifeOf(cell, unitOf(cell))),
  column(unitTitle("Life left"), "life_left", (cell) => lifeLeftOf(cell, unitOf(cell)), "minor"),
  column("End of life", "eol_date_p50", endOf),
  column("Target", "target_probability", targetOf, "minor"),
  {
    title: "Flags",
    className: "flags lesser",
    value: (cell) => flagsOf(cell).join() || null,
    show: (cell) =>
      element("span", {}, ...flagsOf(cell).flatMap((flag) => [element("span", { className: "tag" }, flag), " "])),
  },
].filter((each) => cells.some((cell) => isKnown(each.value(cell))));
const cellTable = new Table(
  "cell-table",
  "Cells",
  [{ title: "Overlay", show: tickBox, className: "tick" }, ...CELL_COLUMNS],
  10,
);
cellTable.onDraw = markChosen;

/** Mark the table's row of the cell that the panel shows. */
function markChosen() {
  for (const row of cellTable.body.rows) row.ariaCurrent = row.row === chosen ? "true" : null;
}

/** Show a cell in the panel, or with null hide the panel. */
function choose(cell) {
  chosen = cell;
  byId("cell").hidden = !cell;
  if (cell) showCell(cell);
  markChosen();
}

/** Draw the ticked cells together, in one chart for each unit of life. */
function showOverlay() {
  byId("overlay").hidden = !ticked.size;
  const sets = [...ticked].map(([cell, number]) => ({
    name: `${number}: ${cell.cell_id}`,
    number,
    colour: COLOURS[(number - 1) % COLOURS.length],
    members: [cell],
  }));
  const chartOf = (unit) =>
    overlayChart(
      `Fade over ${wordsFor(unit)}`,
      unit,
      sets.filter((set) => set.members[0].unit === unit),
    );
  showCharts("overlay-chart", ...Object.keys(AGE_AXES).map(chartOf));
}

/** Write the search and the chosen cell into the address, so that a copy of it reopens the same view. */
function recordAddress() {
  const words = byId("search").value.trim();
  const address = new URLSearchParams();
  if (words) address.set("search", words);
  if (chosen) address.set("cell", chosen.cell_id);
  history.replaceState(null, "", `#${address}`);
}

/** Show the cells that match the search box, and keep one of them in the panel. */
function search() {
  const words = byId("search").value.trim();
  const found = findCells(words);
  cellTable.show(found);
  byId("search-note").textContent =
    words && `The search “${words}” finds ${formatWhole(found.length)} of ${counted(cells.length, "cell")}.`;
  if (!found.includes(chosen)) choose(cellTable.rows[0] ?? null);
}

/** Show the search and the cell that the address names, and scroll to them. */
function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (!address.has("search") && !address.has("cell")) return;
  const cell = cells.find((each) => each.cell_id === address.get("cell"));
  let words = address.get("search") ?? (cell ? byId("search").value : address.get("cell"));
  // A named cell wins over a search that would leave it out.
  if (cell && !findCells(words).includes(cell)) words = "";
  byId("search").value = words;
  if (cell) choose(cell);
  search();
  cellTable.reveal(chosen);
  recordAddress();
  byId(cell ? "cell" : "cells").scrollIntoView();
  byId(cell ? "cell-name" : "search").focus({ preventScroll: true });
}

byId("search").oninput = () => {
  search();
  recordAddress();
};
byId("back-to-table").onclick = () => (cellTable.reveal(chosen)?.querySelector("a") ?? byId("search")).focus();
byId("export-cells").onclick = () => cellTable.export("fadecast-cells.csv", data.columns);
byId("clear-overlay").onclick = () => {
  ticked.clear();
  showOverlay();
  cellTable.draw();
  byId("search").focus();
};
addEventListener("hashchange", followAddress);
// A link to the present address fires no `hashchange`.
addEventListener("click", (event) => {
  if (event.target.closest("a")?.href === location.href) followAddress();
});
addEventListener("DOMContentLoaded", followAddress);
search();

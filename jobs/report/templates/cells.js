// The table of cells: searching it, ticking cells to overlay them, and the addresses #cell=NAME, #search=WORDS and both.
const flagsOf = (cell) => cell.flags.filter((flag) => flag !== statusOf(cell));
const mixesUnits = new Set(cells.map((cell) => cell.unit)).size > 1;
const unitTitle = (title) => (mixesUnits ? title : `${title}, ${wordsFor(cells[0].unit)}`);
const unitOf = (cell) => (mixesUnits ? wordsFor(cell.unit) : "");
// Each ticked cell keeps its number, and so its colour, while others come and go.
const ticked = new Map();
let chosen = null;

function tickBox(cell) {
  const onchange = (event) => {
    let number = 1;
    while ([...ticked.values()].includes(number)) number++;
    event.target.checked ? ticked.set(cell, number) : ticked.delete(cell);
    showOverlay();
  };
  return element("input", { type: "checkbox", checked: ticked.has(cell), ariaLabel: `Overlay ${cell.cell_id}`, onchange });
}

const column = (title, key, show = (cell) => cell[key], className = "") => ({ title, className, show, value: (cell) => cell[key] });
const ifKnown = (key, show) => (cell) => (isKnown(cell[key]) ? show(cell) : "");
const CELL_COLUMNS = [
  column("Cell", "cell_id", (cell) => link("cell", cell.cell_id, cell.cell_id), "name"),
  column("Lot", "lot", (cell) => element("span", {}, cell.lot), "minor label"),
  column("Protocol", "protocol", (cell) => element("span", {}, cell.protocol), "minor label"),
  column("°C", "temperature", ifKnown("temperature", (cell) => tidy(cell.temperature)), "lesser"),
  { title: "Status", show: statusOf, value: statusOf },
  column("SOH", "soh", ifKnown("soh", (cell) => percent(cell.soh, 1))),
  column(unitTitle("Age"), "age", ifKnown("age", (cell) => `${ageFormat(cell.unit)(cell.age)} ${unitOf(cell)}`), "lesser"),
  column(unitTitle("Life"), "life", (cell) => lifeOf(cell, unitOf(cell))),
  column(unitTitle("Life left"), "life_left", (cell) => lifeLeftOf(cell, unitOf(cell)), "minor"),
  column("End of life", "eol_date_p50", endOf),
  column("Target", "target_probability", targetOf, "minor"),
  {
    title: "Flags", className: "flags lesser", value: (cell) => flagsOf(cell).join() || null,
    show: (cell) => element("span", {}, ...flagsOf(cell).flatMap((flag) => [element("span", { className: "tag" }, flag), " "])),
  },
].filter((each) => cells.some((cell) => isKnown(each.value(cell))));
const cellTable = new Table("cell-table", "Cells", [{ title: "Overlay", show: tickBox, className: "tick" }, ...CELL_COLUMNS], 10);
cellTable.onDraw = markChosen;

function markChosen() {
  for (const row of cellTable.body.rows) row.ariaCurrent = row.row === chosen ? "true" : null;
}

// Shows a cell in the panel, or with none hides the panel.
function choose(cell) {
  chosen = cell;
  byId("cell").hidden = !cell;
  if (cell) showCell(cell);
  markChosen();
}

function showOverlay() {
  byId("overlay").hidden = !ticked.size;
  const sets = [...ticked].map(([cell, number]) => ({ name: `${number}: ${cell.cell_id}`, number, colour: COLOURS[(number - 1) % COLOURS.length], members: [cell] }));
  const chartOf = (unit) => overlayChart(`Fade over ${wordsFor(unit)}`, unit, sets.filter((set) => set.members[0].unit === unit));
  showCharts("overlay-chart", ...Object.keys(AGE_AXES).map(chartOf));
}

// The address always names what is shown, so that a copy of it reopens the same search and the same cell.
function recordAddress() {
  const words = byId("search").value.trim();
  const parts = { ...(words && { search: words }), ...(chosen && { cell: chosen.cell_id }) };
  history.replaceState(null, "", `#${new URLSearchParams(parts)}`);
}

// The panel always shows one of the cells found.
function search() {
  const words = byId("search").value.trim(), found = matches(words);
  cellTable.show(found);
  byId("search-note").textContent = words && `The search “${words}” finds ${whole(found.length)} of ${counted(cells.length, "cell")}.`;
  if (!found.includes(chosen)) choose(cellTable.rows[0] ?? null);
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (!address.has("search") && !address.has("cell")) return;
  const cell = cells.find((each) => each.cell_id === address.get("cell"));
  let words = address.get("search") ?? (cell ? byId("search").value : address.get("cell"));
  // A named cell wins over a search that would leave it out.
  if (cell && !matches(words).includes(cell)) words = "";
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
addEventListener("click", (event) => event.target.closest("a")?.href === location.href && followAddress());
addEventListener("DOMContentLoaded", followAddress);
search();

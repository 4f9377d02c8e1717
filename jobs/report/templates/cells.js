// The table of cells: searching it, ticking cells to overlay them, and the addresses #cell=NAME and #search=WORDS.
const STATUS_WORDS = { past_end_of_life: "ended", ok: "forecast", stale: "silent" };
const statusOf = (cell) => STATUS_WORDS[cell.status] ?? cell.status.replaceAll("_", " ");
const flagsOf = (cell) => cell.flags.filter((flag) => flag !== statusOf(cell));
const mixesUnits = new Set(cells.map((cell) => cell.unit)).size > 1;
const unitTitle = (title) => (mixesUnits ? title : `${title}, ${cells[0].unit}`);
const unitOf = (cell) => (mixesUnits ? cell.unit : "");
const ticked = new Set();
let chosen = null;

function tickBox(cell) {
  const onchange = (event) => {
    event.target.checked ? ticked.add(cell) : ticked.delete(cell);
    showOverlay();
  };
  return element("input", { type: "checkbox", checked: ticked.has(cell), ariaLabel: `Overlay ${cell.cell_id}`, onchange });
}

const column = (title, key, show = (cell) => cell[key], className = "") => ({ title, className, show, value: (cell) => cell[key] });
const ifKnown = (key, show) => (cell) => (isKnown(cell[key]) ? show(cell) : "");
const CELL_COLUMNS = [
  column("Cell", "cell_id", (cell) => link("cell", cell.cell_id, cell.cell_id), "name"),
  column("Lot", "lot", undefined, "minor label"),
  column("Protocol", "protocol", undefined, "minor label"),
  { title: "Status", show: statusOf, value: statusOf, className: "minor" },
  column("SOH", "soh", ifKnown("soh", (cell) => percent(cell.soh, 1))),
  column(unitTitle("Age"), "age", ifKnown("age", (cell) => `${whole(cell.age)} ${unitOf(cell)}`), "minor"),
  column(`${unitTitle("Life")} (80\u00a0% range)`, "life", (cell) => lifeOf(cell, unitOf(cell))),
  column("End of life (80\u00a0% range)", "eol_date_p50", endOf),
  column("Target", "target_probability", targetOf),
  {
    title: "Flags", className: "flags", value: (cell) => flagsOf(cell).join() || null,
    show: (cell) => element("span", {}, ...flagsOf(cell).flatMap((flag) => [element("span", { className: "tag" }, flag), " "])),
  },
].filter((each) => cells.some((cell) => isKnown(each.value(cell))));
const cellTable = new Table("cell-table", "Cells", [{ title: "Overlay", show: tickBox }, ...CELL_COLUMNS], 10);
cellTable.onDraw = markChosen;

function markChosen() {
  for (const row of cellTable.body.rows) row.ariaCurrent = row.row === chosen ? "true" : null;
}

function choose(cell) {
  chosen = cell;
  showCell(cell);
  markChosen();
}

function showOverlay() {
  byId("overlay").hidden = !ticked.size;
  const sets = [...ticked].map((cell, place) => ({ name: cell.cell_id, colour: COLOURS[place % COLOURS.length], members: [cell] }));
  const chartOf = (unit) => overlayChart(`Fade over ${unit}`, unit, sets.filter((set) => set.members[0].unit === unit));
  showCharts("overlay-chart", ...Object.keys(AGE_AXES).map(chartOf));
}

// Everything by which a cell can be found, in lower case.
function termsOf(cell) {
  const labels = ["lot", "protocol", "chemistry", "temperature"].filter((name) => isKnown(cell[name]));
  const terms = [cell.cell_id, statusOf(cell), ...cell.flags, ...labels.flatMap((name) => [`${cell[name]}`, `${name} ${cell[name]}`])];
  return (cell.terms ??= terms.map((term) => term.toLowerCase()));
}

// The first of these tests that finds any cell decides, so that "lot A" finds neither lot AB nor every name with an a.
function matches(typed) {
  const query = typed.trim().toLowerCase();
  const wordsOf = (text) => ` ${text.split(/[^\p{L}\p{N}]+/u).filter(Boolean).join(" ")} `;
  const spaced = (cell) => (cell.words ??= termsOf(cell).map(wordsOf).join("|")), phrase = wordsOf(query);
  const tests = [
    (cell) => !query || termsOf(cell).includes(query),
    (cell) => spaced(cell).includes(phrase),
    (cell) => termsOf(cell).some((term) => term.includes(query)),
    (cell) => phrase.trim().split(" ").every((word) => spaced(cell).includes(` ${word} `)),
  ];
  return cells.filter(tests.find((test) => cells.some(test)) ?? (() => false));
}

function search() {
  const found = matches(byId("search").value);
  cellTable.show(found);
  if (found.length === 1 && found[0] !== chosen) choose(found[0]);
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const cell = cells.find((each) => each.cell_id === address.get("cell"));
  if (cell) {
    choose(cell);
    byId("cell").scrollIntoView({ block: "nearest" });
    // A reader who is walking down the table keeps their place in it.
    if (!byId("cell-table").contains(document.activeElement)) byId("cell-name").focus();
  } else if (address.has("search") || address.has("cell")) {
    byId("search").value = address.get("search") ?? address.get("cell");
    search();
    byId("cells").scrollIntoView();
    byId("search").focus({ preventScroll: true });
  }
}

byId("search").oninput = search;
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
choose(cells[0]);

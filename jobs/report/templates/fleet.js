// The fleet table: search, sort, page and choose. Text from the lab only ever goes in through textContent.
const PAGE_ROWS = 12;
const byId = (id) => document.getElementById(id);
const cells = data.cells.map((values, place) => ({ place, ...Object.fromEntries(data.columns.map((name, i) => [name, values[i]])) }));
const whole = (value) => (value === null ? "…" : value.toLocaleString("en"));
const statusOf = (cell) => (cell.at_risk ? "at risk" : cell.status.replaceAll("_", " "));
const rulOf = (cell) => `${whole(cell.rul_cycles_p50)} (${whole(cell.rul_cycles_p10)} to ${whole(cell.rul_cycles_p90)})`;
const COLUMNS = [
  { title: "Cell", key: "cell_id" },
  { title: "Lot", key: "lot" },
  { title: "Status", key: "status", text: statusOf },
  { title: "Cycle", key: "origin_cycle" },
  { title: "SOH", key: "soh", text: (cell) => (cell.soh === null ? "" : `${(100 * cell.soh).toFixed(1)}%`) },
  { title: "Cycles left", key: "rul_cycles_p50", text: (cell) => (cell.rul_cycles_p10 ? rulOf(cell) : "") },
  { title: "End of life", key: "eol_date_p50" },
];
const view = { matches: cells, first: 0, chosen: null };

function showTable() {
  const body = byId("cells").tBodies[0];
  body.replaceChildren();
  for (const cell of view.matches.slice(view.first, view.first + PAGE_ROWS)) {
    const row = body.insertRow();
    for (const column of COLUMNS) row.insertCell().textContent = column.text ? column.text(cell) : cell[column.key];
    row.cells[2].classList.toggle("at-risk", cell.at_risk);
    row.classList.toggle("chosen", cell === view.chosen);
    row.tabIndex = 0;
    row.onclick = () => choose(cell);
    row.onkeydown = (event) => event.key === "Enter" && choose(cell);
  }
  const last = view.first + body.rows.length;
  byId("shown").textContent = last ? `${whole(view.first + 1)} to ${whole(last)} of ${whole(view.matches.length)}` : "No cell matches.";
  byId("back").disabled = view.first === 0;
  byId("next").disabled = last >= view.matches.length;
}

function choose(cell) {
  view.chosen = cell;
  byId("cell-name").textContent = cell.cell_id;
  const about = [cell.chemistry, cell.lot].filter(Boolean).join(", ");
  const left = cell.rul_cycles_p10 ? `Cycles left: ${rulOf(cell)}.` : "";
  byId("cell-note").textContent = [about && `${about}.`, left, cell.reason].filter(Boolean).join(" ");
  drawFade(cell);
  showTable();
}

function search() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const textOf = (cell) => [cell.cell_id, cell.lot, cell.chemistry, cell.status, statusOf(cell)].join(" ").toLowerCase();
  view.matches = cells.filter((cell) => words.every((word) => textOf(cell).includes(word)));
  view.first = 0;
  view.matches.length === 1 ? choose(view.matches[0]) : showTable();
}

function sortBy(key, header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.children) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const order = (a, b) => (typeof a === "number" ? a - b : compare(a, b));
  cells.sort((a, b) => (a[key] === null) - (b[key] === null) || sign * order(a[key], b[key]));
  search();
}

function turnPage(pages) {
  view.first += pages * PAGE_ROWS;
  showTable();
}

for (const column of COLUMNS) {
  const header = byId("cells").tHead.rows[0].appendChild(document.createElement("th"));
  header.textContent = column.title;
  header.onclick = () => sortBy(column.key, header);
}
for (const link of document.querySelectorAll("[data-cell]")) {
  link.onclick = () => choose(cells.find((cell) => cell.cell_id === link.dataset.cell));
}
byId("search").oninput = search;
byId("back").onclick = () => turnPage(-1);
byId("next").onclick = () => turnPage(1);
cells.length ? choose(cells[0]) : showTable();

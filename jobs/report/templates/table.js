// The table that shows cells, groups and verdicts.
const collator = new Intl.Collator("en", { numeric: true });

/**
 * A table that sorts, pages and exports. Each column has a `title` and `show(row)`, which gives text or an element.
 * With `value(row)` it sorts, and its `className` styles it. It prints all its rows, and then those of
 * `moreForPrint()`.
 */
class Table {
  /** Build an empty table in the element `id`, with a `label` for screen readers and this many rows to a page. */
  constructor(id, label, columns, pageRows) {
    Object.assign(this, { columns, pageRows, rows: [], first: 0, order: null, moreForPrint: () => [] });
    this.head = element("tr", {}, ...columns.map((column) => this.header(column)));
    this.body = element("tbody");
    this.shown = element("span", { className: "quiet", role: "status" });
    this.back = element("button", { onclick: () => this.turnPage(-1) }, "Back");
    this.next = element("button", { onclick: () => this.turnPage(1) }, "Next");
    const table = element("table", {}, element("thead", {}, this.head), this.body);
    const pager = element("p", { className: "bar pager" }, this.shown, this.back, this.next);
    byId(id).replaceChildren(
      element("div", { className: "scroll wide", role: "region", ariaLabel: label, tabIndex: 0 }, table),
      pager,
    );
    addEventListener("beforeprint", () => this.fill([...this.rows, ...this.moreForPrint()]));
    addEventListener("afterprint", () => this.draw());
  }

  /** Return a column's heading, which is a button if the column sorts. */
  header(column) {
    const header = element("th", { scope: "col", className: column.className ?? "" });
    header.append(
      column.value ? element("button", { onclick: () => this.sortBy(column, header) }, column.title) : column.title,
    );
    return header;
  }

  /** Sort by a column: ascending, or descending if it was ascending already. */
  sortBy(column, header) {
    this.order = { column, sign: header.ariaSort === "ascending" ? -1 : 1 };
    for (const other of this.head.children) other.ariaSort = null;
    header.ariaSort = this.order.sign > 0 ? "ascending" : "descending";
    this.show(this.rows);
  }

  /** Take these rows, sort them in the chosen order with blanks last, and draw the first page. */
  show(rows) {
    this.rows = [...rows];
    if (this.order) {
      const { column, sign } = this.order;
      const values = new Map(rows.map((row) => [row, column.value(row)]));
      const compare = (a, b) => {
        if (!isKnown(a) || !isKnown(b)) return isKnown(b) - isKnown(a);
        return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
      };
      this.rows.sort((a, b) => compare(values.get(a), values.get(b)));
    }
    this.first = 0;
    this.draw();
  }

  /** Go this many pages forward, or back if it is negative, unless there is no such page. */
  turnPage(pages) {
    const first = this.first + pages * this.pageRows;
    if (first >= 0 && first < this.rows.length) this.first = first;
    this.draw();
  }

  /** Turn to the page that holds `row`, and return its element, or null if it is not among the rows. */
  reveal(row) {
    const index = this.rows.indexOf(row);
    const first = index - (index % this.pageRows);
    if (index < 0) return null;
    if (first !== this.first) this.turnPage((first - this.first) / this.pageRows);
    return this.body.rows[index - first];
  }

  /** Replace the table's body with these rows. */
  fill(rows) {
    const cellsOf = (row) =>
      this.columns.map((column) => element("td", { className: column.className ?? "" }, column.show(row)));
    this.body.replaceChildren();
    for (const row of rows) this.body.append(element("tr", { row }, ...cellsOf(row)));
  }

  /** Draw the current page and its pager. */
  draw() {
    const page = this.rows.slice(this.first, this.first + this.pageRows);
    const last = this.first + page.length;
    this.fill(page);
    this.shown.textContent = last
      ? `${formatWhole(this.first + 1)} to ${formatWhole(last)} of ${formatWhole(this.rows.length)}`
      : "Nothing matches.";
    // They are not `disabled`, which would drop the keyboard's focus on the last page.
    this.back.ariaDisabled = this.first === 0;
    this.next.ariaDisabled = last >= this.rows.length;
    this.back.hidden = this.next.hidden = this.rows.length <= this.pageRows;
    this.onDraw?.();
  }

  /** Download the `keys` of every row as a CSV file, in the order shown. */
  export(fileName, keys) {
    const lines = [keys, ...this.rows.map((row) => keys.map((key) => row[key]))].map((values) =>
      values.map(csvField).join(","),
    );
    // The byte-order mark tells a spreadsheet that this is UTF-8.
    const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
    element("a", { href, download: fileName }).click();
  }
}

/** Return a value as a CSV field. Text that a spreadsheet would run as a formula gets a leading apostrophe. */
function csvField(value) {
  if (typeof value !== "string" && !Array.isArray(value)) return value ?? "";
  return `"${String(value)
    .replace(/^[=+\-@\t\r]/, "'$&")
    .replaceAll('"', '""')}"`;
}

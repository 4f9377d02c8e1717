// A table that sorts, pages and exports. Each column has a `title` and `show(row)`, which gives text or an element.
// With `value(row)` it sorts, and its `className` styles it. It prints all its rows, and then those of `moreForPrint()`.
const collator = new Intl.Collator("en", { numeric: true });

class Table {
  constructor(id, label, columns, pageRows) {
    Object.assign(this, { columns, pageRows, rows: [], first: 0, order: null, moreForPrint: () => [] });
    this.head = element("tr", {}, ...columns.map((column) => this.header(column)));
    this.body = element("tbody");
    this.shown = element("span", { className: "quiet", role: "status" });
    this.back = element("button", { onclick: () => this.turn(-1) }, "Back");
    this.next = element("button", { onclick: () => this.turn(1) }, "Next");
    const table = element("table", {}, element("thead", {}, this.head), this.body);
    const pager = element("p", { className: "bar pager" }, this.shown, this.back, this.next);
    byId(id).replaceChildren(element("div", { className: "scroll wide", role: "region", ariaLabel: label, tabIndex: 0 }, table), pager);
    addEventListener("beforeprint", () => this.fill([...this.rows, ...this.moreForPrint()]));
    addEventListener("afterprint", () => this.draw());
  }

  header(column) {
    const header = element("th", { scope: "col", className: column.className ?? "" });
    header.append(column.value ? element("button", { onclick: () => this.sortBy(column, header) }, column.title) : column.title);
    return header;
  }

  sortBy(column, header) {
    this.order = { column, sign: header.ariaSort === "ascending" ? -1 : 1 };
    for (const other of this.head.children) other.ariaSort = null;
    header.ariaSort = this.order.sign > 0 ? "ascending" : "descending";
    this.show(this.rows);
  }

  // Blanks come last in either direction.
  show(rows) {
    this.rows = [...rows];
    if (this.order) {
      const { column, sign } = this.order, values = new Map(rows.map((row) => [row, column.value(row)]));
      const compare = (a, b) => {
        if (!isKnown(a) || !isKnown(b)) return isKnown(b) - isKnown(a);
        return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
      };
      this.rows.sort((a, b) => compare(values.get(a), values.get(b)));
    }
    this.first = 0;
    this.draw();
  }

  turn(pages) {
    const first = this.first + pages * this.pageRows;
    if (first >= 0 && first < this.rows.length) this.first = first;
    this.draw();
  }

  // Turns to the page that holds `row`, and gives its element, if it is among the rows shown.
  reveal(row) {
    const place = this.rows.indexOf(row), first = place - (place % this.pageRows);
    if (place < 0) return null;
    if (first !== this.first) this.turn((first - this.first) / this.pageRows);
    return this.body.rows[place - first];
  }

  fill(rows) {
    const cellsOf = (row) => this.columns.map((column) => element("td", { className: column.className ?? "" }, column.show(row)));
    this.body.replaceChildren();
    for (const row of rows) this.body.append(element("tr", { row }, ...cellsOf(row)));
  }

  draw() {
    const page = this.rows.slice(this.first, this.first + this.pageRows), last = this.first + page.length;
    this.fill(page);
    this.shown.textContent = last ? `${whole(this.first + 1)} to ${whole(last)} of ${whole(this.rows.length)}` : "Nothing matches.";
    // They are not `disabled`, which would drop the keyboard's focus on the last page.
    this.back.ariaDisabled = this.first === 0;
    this.next.ariaDisabled = last >= this.rows.length;
    this.back.hidden = this.next.hidden = this.rows.length <= this.pageRows;
    this.onDraw?.();
  }

  // Downloads every matching row, in the order shown.
  export(fileName, keys) {
    const lines = [keys, ...this.rows.map((row) => keys.map((key) => row[key]))].map((values) => values.map(csvField).join(","));
    // The byte-order mark tells a spreadsheet that this is UTF-8.
    const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
    element("a", { href, download: fileName }).click();
  }
}

// Text that a spreadsheet would run as a formula gets a leading apostrophe.
function csvField(value) {
  if (typeof value !== "string" && !Array.isArray(value)) return value ?? "";
  return `"${String(value).replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

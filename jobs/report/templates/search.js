// Finds the cells that match what was typed.
const STATUS_WORDS = { past_end_of_life: "ended", ok: "forecast", stale: "silent" };
const statusOf = (cell) => (hasEnded(cell) && cell.state === "failed" ? "failed" : STATUS_WORDS[cell.status] ?? cell.status.replaceAll("_", " "));
// A minus sign or a decimal point belongs to its number, so that -10 is not 10, nor 0.5C 5C.
const wordsOf = (text) => `${text}`.toLowerCase().match(/((?<![\p{L}\p{N}])-(?=\d))?([\p{L}\p{N}]|(?<=\d)\.(?=\d))+/gu) ?? [];
let cellsByTerm = null;

// Everything by which a cell can be found, each with its kind.
function termsOf(cell) {
  const labels = ["lot", "protocol", "chemistry", "temperature"].filter((name) => isKnown(cell[name]));
  return [
    ["name", cell.cell_id], ["status", statusOf(cell)], ...(hasEnded(cell) ? [["status", "ended"]] : []),
    ...cell.flags.map((flag) => [flag, flag]),
    ...labels.flatMap((name) => [[name, `${cell[name]}`], [name, `${name} ${cell[name]}`]]),
  ];
}

function indexTerms() {
  const index = new Map();
  for (const cell of cells) {
    for (const [kind, term] of termsOf(cell)) {
      const phrase = wordsOf(term).join(" ");
      if (!index.has(phrase)) index.set(phrase, { kind, cells: new Set() });
      index.get(phrase).cells.add(cell);
    }
  }
  return index;
}

// Cuts words into whole terms, longest first. Null if a word belongs to none.
function termsIn(words) {
  if (!words.length) return [];
  for (let count = words.length; count > 0; count--) {
    const term = cellsByTerm.get(words.slice(0, count).join(" "));
    const rest = term && termsIn(words.slice(count));
    if (rest) return [term, ...rest];
  }
  return null;
}

// Terms of different kinds must all hold, as in "lot A ended". Of one kind any may, as in "lot A lot B".
// Only if the words are not whole terms does a part of one match.
function matches(typed) {
  const query = typed.trim().toLowerCase();
  if (!query) return cells;
  const has = (test) => cells.filter((cell) => termsOf(cell).some(([, term]) => test(term.toLowerCase())));
  const exact = has((term) => term === query), words = wordsOf(query);
  if (exact.length) return exact;
  cellsByTerm ??= indexTerms();
  const terms = words.length && termsIn(words);
  if (!terms) return has((term) => term.includes(query));
  const kinds = [...Map.groupBy(terms, (term) => term.kind).values()];
  return cells.filter((cell) => kinds.every((alternatives) => alternatives.some((term) => term.cells.has(cell))));
}

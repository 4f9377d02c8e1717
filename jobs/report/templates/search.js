// Finds the cells that match what was typed.
const STATUS_WORDS = { past_end_of_life: "ended", ok: "forecast", stale: "silent" };
const LABEL_KINDS = ["lot", "protocol", "chemistry", "temperature"];

/** Return the word that the page shows for a cell's status, such as "ended". */
const statusOf = (cell) =>
  hasEnded(cell) && cell.state === "failed"
    ? "failed"
    : (STATUS_WORDS[cell.status] ?? cell.status.replaceAll("_", " "));

/** Return text in lower case, with a temperature written one way: "45 °C", "45°" and "45 deg C" all become "45degc". */
const normalised = (text) =>
  `${text}`
    .toLowerCase()
    .replaceAll("−", "-")
    .replace(/(?<=\d)\s*(℃|(°|º|deg(rees?)?)(\s*c)?)(?!\p{L})/gu, "degc");

// A minus sign or a decimal mark belongs to its number, so that -10 is not 10, nor 0.5C 5C.
const WORD = /((?<![\p{L}\p{N}])-(?=\d))?([\p{L}\p{N}]|(?<=\d)[.,](?=\d))+/gu;

/** Return the normalised words of a text, joined by single spaces and without punctuation. */
const phraseOf = (text) => (normalised(text).match(WORD) ?? []).join(" ");

/** Return everything by which a cell can be found, each as [kind, text]. */
function termsOf(cell) {
  const terms = [
    ["name", cell.cell_id],
    ["status", statusOf(cell)],
  ];
  if (hasEnded(cell)) terms.push(["status", "ended"]);
  for (const flag of cell.flags) terms.push([flag, flag]);
  for (const kind of LABEL_KINDS) {
    if (isKnown(cell[kind])) terms.push([kind, `${cell[kind]}`]);
  }
  if (isKnown(cell.temperature)) terms.push(["temperature", formatCelsius(cell.temperature)]);
  for (const [kind, labelsByCell] of Object.entries(data.lab_labels)) {
    const label = labelsByCell[cell.cell_id];
    if (isKnown(label)) terms.push([kind, label], [kind, `${kind} ${label}`]);
  }
  return terms;
}

// The result of `listTerms`, which is worked out on the first search.
let allTerms = null;

/** Return the distinct terms of all cells, each with its `kind`, `text`, `phrase` and `cells`. */
function listTerms() {
  const terms = new Map();
  for (const cell of cells) {
    for (const [kind, text] of termsOf(cell)) {
      const key = `${kind}:${text}`;
      if (!terms.has(key)) terms.set(key, { kind, text: text.toLowerCase(), phrase: phraseOf(text), cells: [] });
      terms.get(key).cells.push(cell);
    }
  }
  return [...terms.values()];
}

/** Return whether a phrase is the whole of a term. */
const isWhole = (phrase, term) => term.phrase === phrase;

/**
 * Return whether a phrase is part of a term. A number matches only a whole number, so that 5C is not in 0.5C or 15C.
 * Any digits of a cell's name match, as it is typed.
 */
function isPartOf(phrase, term) {
  const isName = term.kind === "name";
  if (isName && /^\d+$/.test(phrase)) return term.phrase.includes(phrase);
  const before = /^-?\d/.test(phrase) ? "(?<![\\d.,-]|\\dp)" : "";
  const after = /\d$/.test(phrase) && !isName ? "(?![\\d.,])" : "";
  return term.phrase.includes(phrase) && new RegExp(before + phrase.replaceAll(".", "\\.") + after).test(term.phrase);
}

/**
 * Return the terms that a phrase matches by `test`. One that begins with a kind, as "lot A" does, is sought in that
 * kind.
 */
function termsNamed(phrase, test) {
  const [first, ...rest] = phrase.split(" ");
  if (!LABEL_KINDS.includes(first)) return allTerms.filter((term) => test(phrase, term));
  if (!rest.length) return allTerms.filter((term) => isWhole(phrase, term));
  return allTerms.filter((term) => (term.kind === first && test(rest.join(" "), term)) || test(phrase, term));
}

/**
 * Return what a phrase asks for: the `cells` that it finds, and a `kind` that it shares with its alternatives. Return
 * null if it finds none.
 */
function conditionOf(phrase, allowsParts) {
  const wholeTerms = termsNamed(phrase, isWhole);
  let terms = wholeTerms.length || !allowsParts ? wholeTerms : termsNamed(phrase, isPartOf);
  // Unless a label has it as a C-rate, "45C" is a temperature.
  if (!terms.length && allowsParts) terms = termsNamed(phrase.replace(/(?<=\d) ?c$/, "degc"), isWhole);
  return terms.length
    ? { kind: wholeTerms[0]?.kind ?? `part ${phrase}`, cells: new Set(terms.flatMap((term) => term.cells)) }
    : null;
}

/** Cut the typed words into conditions, longest first. Return null if a word belongs to none. */
function conditionsIn(words, allowsParts) {
  const conditions = [];
  for (let first = 0; first < words.length;) {
    let end = words.length + 1;
    let condition = null;
    while (!condition && --end > first) condition = conditionOf(words.slice(first, end).join(" "), allowsParts);
    if (!condition) return null;
    conditions.push(condition);
    first = end;
  }
  return conditions;
}

/**
 * Return the cells that match a search. Conditions of different kinds must all hold, as in "lot A ended". Of one kind
 * any may, as in "lot A lot B". Only if the words are not all whole terms does a part of one match.
 */
function findCells(typed) {
  const query = typed.trim().toLowerCase();
  if (!query) return cells;
  allTerms ??= listTerms();
  const words = normalised(query).split(/\s+/).map(phraseOf).filter(Boolean);
  // Names can differ in their punctuation alone, or have nothing else.
  const literal = allTerms.filter((term) => (words.length ? term.text === query : term.text.includes(query)));
  if (literal.length || !words.length) {
    const found = new Set(literal.flatMap((term) => term.cells));
    return cells.filter((cell) => found.has(cell));
  }
  const conditions = conditionsIn(words, false) ?? conditionsIn(words, true);
  if (!conditions) return [];
  const kinds = [...Map.groupBy(conditions, (condition) => condition.kind).values()];
  return cells.filter((cell) =>
    kinds.every((alternatives) => alternatives.some((condition) => condition.cells.has(cell))),
  );
}

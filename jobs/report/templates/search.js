// Finds the cells that match what was typed.
const STATUS_WORDS = { past_end_of_life: "ended", ok: "forecast", stale: "silent" };
const LABEL_KINDS = ["lot", "protocol", "chemistry", "temperature"];
const statusOf = (cell) => (hasEnded(cell) && cell.state === "failed" ? "failed" : STATUS_WORDS[cell.status] ?? cell.status.replaceAll("_", " "));

// Lower case, with a temperature written one way: "45 °C", "45°" and "45 deg C" all become "45degc".
const normalised = (text) => `${text}`.toLowerCase().replaceAll("−", "-").replace(/(?<=\d)\s*(℃|(°|º|deg(rees?)?)(\s*c)?)(?!\p{L})/gu, "degc");
// A minus sign or a decimal mark belongs to its number, so that -10 is not 10, nor 0.5C 5C.
const WORD = /((?<![\p{L}\p{N}])-(?=\d))?([\p{L}\p{N}]|(?<=\d)[.,](?=\d))+/gu;
const phraseOf = (text) => (normalised(text).match(WORD) ?? []).join(" ");

// Returns everything by which a cell can be found, each as a kind and a text.
function termsOf(cell) {
  return [
    ["name", cell.cell_id], ["status", statusOf(cell)], ...(hasEnded(cell) ? [["status", "ended"]] : []),
    ...cell.flags.map((flag) => [flag, flag]),
    ...LABEL_KINDS.filter((kind) => isKnown(cell[kind])).map((kind) => [kind, `${cell[kind]}`]),
    ...(isKnown(cell.temperature) ? [["temperature", degrees(cell.temperature)]] : []),
    ...Object.entries(data.lab_labels).flatMap(([kind, { [cell.cell_id]: label }]) => (isKnown(label) ? [[kind, label], [kind, `${kind} ${label}`]] : [])),
  ];
}

// The distinct terms of all cells, each with its `kind`, `text`, `phrase` and `cells`. They are listed on the first search.
let allTerms = null;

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

const isWhole = (phrase, term) => term.phrase === phrase;

// A number matches only a whole number, so that 5C is not in 0.5C or 15C. Any digits of a cell's name match, as it is typed.
function isPartOf(phrase, term) {
  const isName = term.kind === "name";
  if (isName && /^\d+$/.test(phrase)) return term.phrase.includes(phrase);
  const before = /^-?\d/.test(phrase) ? "(?<![\\d.,-]|\\dp)" : "", after = /\d$/.test(phrase) && !isName ? "(?![\\d.,])" : "";
  return term.phrase.includes(phrase) && new RegExp(before + phrase.replaceAll(".", "\\.") + after).test(term.phrase);
}

// Returns the terms that a phrase names by `test`. One that begins with a kind, as "lot A" does, is sought in that kind.
function termsNamed(phrase, test) {
  const [first, ...rest] = phrase.split(" ");
  if (!LABEL_KINDS.includes(first)) return allTerms.filter((term) => test(phrase, term));
  return allTerms.filter((term) => (rest.length && term.kind === first && test(rest.join(" "), term)) || (rest.length ? test : isWhole)(phrase, term));
}

// Returns what a phrase asks for: the `cells` that it finds, and a `kind` that it shares with its alternatives.
function conditionOf(phrase, allowsParts) {
  const whole = termsNamed(phrase, isWhole);
  let terms = whole.length || !allowsParts ? whole : termsNamed(phrase, isPartOf);
  // Unless a label has it as a C-rate, "45C" is a temperature.
  if (!terms.length && allowsParts) terms = termsNamed(phrase.replace(/(?<=\d) ?c$/, "degc"), isWhole);
  return terms.length ? { kind: whole[0]?.kind ?? `part ${phrase}`, cells: new Set(terms.flatMap((term) => term.cells)) } : null;
}

// Cuts the typed words into conditions, longest first. Returns null if a word belongs to none.
function conditionsIn(words, allowsParts) {
  const conditions = [];
  for (let first = 0; first < words.length; ) {
    let end = words.length + 1, condition = null;
    while (!condition && --end > first) condition = conditionOf(words.slice(first, end).join(" "), allowsParts);
    if (!condition) return null;
    conditions.push(condition);
    first = end;
  }
  return conditions;
}

// Conditions of different kinds must all hold, as in "lot A ended". Of one kind any may, as in "lot A lot B".
// Only if the words are not all whole terms does a part of one match.
function matches(typed) {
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
  return cells.filter((cell) => kinds.every((alternatives) => alternatives.some((condition) => condition.cells.has(cell))));
}

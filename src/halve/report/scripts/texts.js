// Long options, such as prompts: any two side by side, whole, with what differs marked.

const MOST_COMPARISONS = 4e6;
const WORDS = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}]+|[^]/gu;
const LINES = /[^\n]*\n|[^\n]+/g;

// For each of two lists, which of its parts are outside their longest common subsequence. Null if too long.
function changedParts(a, b) {
  let start = 0;
  while (start < a.length && a[start] === b[start]) start++;
  let [n, m] = [a.length - start, b.length - start];
  while (n && m && a[start + n - 1] === b[start + m - 1]) [n, m] = [n - 1, m - 1];
  if (n * m > MOST_COMPARISONS) return null;
  const changed = [a.map(() => false).fill(true, start, start + n), b.map(() => false).fill(true, start, start + m)];
  const common = Array.from({ length: n + 1 }, () => new Uint16Array(m + 1));
  const isSame = (i, j) => a[start + i] === b[start + j];
  for (let i = n - 1; i >= 0; i--) {
    for (let j = m - 1; j >= 0; j--) {
      common[i][j] = isSame(i, j) ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < n && j < m; ) {
    if (isSame(i, j)) changed[0][start + i++] = changed[1][start + j++] = false;
    else if (common[i + 1][j] >= common[i][j + 1]) i++;
    else j++;
  }
  return changed;
}

function showDifference(boxes, texts) {
  let parts, changed;
  for (const unit of [WORDS, LINES, /[^]+/g]) {
    parts = texts.map((text) => printable(text).match(unit) ?? []);
    if ((changed = changedParts(...parts))) break;
  }
  boxes.forEach((box, side) => {
    const [own, flags] = [parts[side], changed[side]];
    const isMarked = (i) => flags[i] || (own[i] === " " && flags[i - 1] && flags[i + 1]) || false;
    box.replaceChildren();
    for (let from = 0, to = 1; from < own.length; to++) {
      if (to < own.length && isMarked(to) === isMarked(from)) continue;
      add(box, isMarked(from) ? "mark" : "span", own.slice(from, to).join(""));
      from = to;
    }
    box.scrollTop = (box.querySelector("mark")?.offsetTop ?? 0) - 80; // past a long preamble
  });
}

function showTexts(rows) {
  const isLong = ({ text, note, labelled }) => !note && (labelled || text?.length > 40 || text?.includes("\n"));
  const parameters = rows.parameters.filter(({ options }) => options?.length > 1 && options.some(isLong));
  if (!parameters.length) return;
  const section = Object.assign(document.createElement("section"), { id: "texts" });
  document.querySelector("#timeline, #failures, #evaluations").before(section);
  add(section, "h2", "Texts");
  add(section, "p", "Choose two options to see where they differ. They are listed best first.", "intro");
  for (const parameter of parameters) {
    const bestRows = new Map();
    for (const row of rows.all) {
      if (parameter.isActive(row) && !bestRows.has(parameter.at(row))) bestRows.set(parameter.at(row), row);
    }
    const choices = [...bestRows.values()].map((row) => {
      const score = rows.field("goal").text(row) || "failed";
      return [row, `${parameter.option(row).name} (${score} at budget ${rows.field("budget").text(row)})`];
    });
    const card = add(section, "div", "", "card sides");
    const sides = [add(card, "div"), add(card, "div")];
    const selects = sides.map((side) => addSelect(side, parameter.title, choices));
    const boxes = sides.map((side) => Object.assign(add(side, "div", "", "prose"), { tabIndex: 0 }));
    const textOf = ({ name, text, python, note }) => (note ? `(${name} ${note}.)` : (text ?? python ?? name));
    card.onchange = () => showDifference(boxes, selects.map(({ value }) => textOf(parameter.option(value))));
    selects[1].selectedIndex = 1;
    card.onchange();
  }
}

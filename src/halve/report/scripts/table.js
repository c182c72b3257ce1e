// The table, a page at a time, with its filters.

const PAGE_ROWS = 25;
const COMPARE = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

// Numbers come before texts, and empty cells last. Scores at different budgets are not comparable, so a
// column of the goal is sorted within each budget, from the highest.
function sortedRows(rows, column, sign) {
  const values = rows.all.map(column.value);
  const texts = [...new Set(values.filter((value) => typeof value === "string"))];
  const places = new Map(texts.sort(new Intl.Collator(undefined, { numeric: true }).compare).map((text, i) => [text, i]));
  const keys = Float64Array.from(values, (value) => places.get(value) ?? value);
  const budgets = rows.field("budget").values;
  const groups = Float64Array.from(values, (value, row) => (column.role === "goal" ? -budgets[row] : places.has(value)));
  const filled = rows.all.filter((row) => values[row] !== null);
  filled.sort((a, b) => groups[a] - groups[b] || sign * (keys[a] - keys[b]));
  return filled.concat(rows.all.filter((row) => values[row] === null));
}

// Terms are parted by spaces or commas, except inside quotes or brackets.
function termsOf(text) {
  const tight = text.toLowerCase().replace(/\s*(<=|>=|!=|<|>|=)=?\s*/g, "$1");
  const terms = tight.match(/(?:"[^"]*"|'[^']*'|\([^)]*\)|\[[^\]]*\]|[^\s,])+/g) ?? [];
  return terms.map((term) => term.replace(/(^|=)(["'])(.*)\2$/, "$1$3"));
}

// A term is `name<number` or the like, `name=value`, or a word to find in any text.
function termTest(rows, term) {
  const [, name, operator, wanted] = term.match(/^(.+?)(<=|>=|!=|<|>|=)(.*)$/) ?? [];
  const column = rows.columns.find((each) => each.name.toLowerCase() === name);
  if (column && !wanted) return () => true; // it is still being typed
  if (column && operator in COMPARE) {
    return (row) => typeof column.value(row) === "number" && COMPARE[operator](column.value(row), Number(wanted));
  }
  if (column) {
    const tight = (text) => text.toLowerCase().replaceAll(", ", ",");
    return (row) => (column.value(row) === Number(wanted) || tight(column.text(row)) === tight(wanted)) === (operator === "=");
  }
  const known = new Map();
  const holds = (text) => known.get(text) ?? known.set(text, text.toLowerCase().includes(term)).get(text);
  const searched = rows.columns.filter((each) => each.isText && !each.role);
  const trials = rows.field("trial_id").values;
  return (row) => String(trials[row]) === term || searched.some((each) => holds(each.whole(row)));
}

// What the menu offers to show: a key, its text and its test.
function kindsOf(rows) {
  const flagged = (role, flag) => (row) => rows.field(role).values[row] === flag && rows.causes[row] < 0;
  const kinds = [["all", "everything", () => true]];
  if (rows.field("front")) kinds.push(["front", "the front", flagged("front", 1)]);
  if (rows.field("feasible")) {
    kinds.push(["feasible", "feasible", flagged("feasible", 1)], ["infeasible", "infeasible", flagged("feasible", 0)]);
  }
  kinds.push(["ok", "successes", (row) => rows.causes[row] < 0], ["failed", "failures", (row) => rows.causes[row] >= 0]);
  document.querySelectorAll("#failures summary span").forEach(({ textContent }, group) => {
    kinds.push([String(group), textContent.slice(0, 60), (row) => rows.causes[row] === group]);
  });
  return kinds;
}

function showFilters(rows, changed) {
  const form = document.querySelector(".filters");
  const search = add(add(form, "label", "Filter", "wide"), "input");
  Object.assign(search, { type: "search", placeholder: "a word, name=value or name<0.01" });
  const budgets = rows.field("budget").values;
  const budget = addSelect(form, "Budget", [["", "all"], ...[...new Set(budgets)].sort((a, b) => b - a).map((b) => [b, b])]);
  const kinds = kindsOf(rows);
  const kind = addSelect(form, "Show", kinds);
  const parallel = showParallel(rows, update);

  function update() {
    const terms = termsOf(search.value);
    const tests = [kinds[kind.selectedIndex][2], ...parallel.tests(), ...terms.map((term) => termTest(rows, term))];
    const wanted = Number(budget.value);
    if (wanted) tests.unshift((row) => budgets[row] === wanted);
    const passes = rows.all.map((row) => tests.every((test) => test(row)));
    parallel.draw(rows.all.filter((row) => passes[row]));
    changed(passes);
  }

  function showOnly(key) {
    form.reset();
    parallel.reset();
    kind.value = key;
    update();
  }

  addButton(form, "Clear", () => showOnly("all"));
  form.oninput = update;
  form.onsubmit = (event) => event.preventDefault();
  for (const button of document.querySelectorAll("[data-show]")) {
    button.onclick = () => {
      showOnly(button.dataset.show);
      document.getElementById("evaluations").scrollIntoView();
      kind.focus({ preventScroll: true });
    };
  }
  update();
}

function addRow(body, rows, row) {
  const line = add(body, "tr");
  const isSelecting = () => !getSelection().isCollapsed && getSelection().containsNode(line, true);
  line.onclick = () => isSelecting() || showRow(rows, row);
  line.classList.toggle("infeasible", rows.field("feasible")?.values[row] === 0);
  const [trial, ...others] = rows.columns;
  add(add(line, "td"), "button", trial.text(row), "link").ariaLabel = `Open trial ${trial.text(row)}`;
  for (const column of others) add(line, "td", column.text(row), column.isText ? "text" : "");
}

function showTable(rows) {
  const table = document.getElementById("rows");
  const [position, previous, next] = document.querySelector(".pager").children;
  let order = rows.all;
  let passes;

  function showFrom(first, shown = order.filter((row) => passes[row])) {
    const page = shown.slice(first, first + PAGE_ROWS);
    table.tBodies[0].replaceChildren();
    for (const row of page) addRow(table.tBodies[0], rows, row);
    const [from, to, all] = [first + 1, first + page.length, shown.length].map((n) => n.toLocaleString("en"));
    position.textContent = page.length ? `${from}–${to} of ${all}` : "No evaluation matches.";
    previous.disabled = first === 0;
    next.disabled = first + PAGE_ROWS >= shown.length;
    previous.onclick = () => showFrom(first - PAGE_ROWS, shown);
    next.onclick = () => showFrom(first + PAGE_ROWS, shown);
  }

  const header = add(table.tHead, "tr");
  for (const column of rows.columns) {
    const cell = add(header, "th", "", column.isText ? "text" : "");
    add(cell, "button", column.name).title = column.role === "goal" ? "Sorts within each budget, from the highest" : "";
    cell.onclick = () => {
      const ascending = cell.ariaSort ? cell.ariaSort !== "ascending" : !column.scale?.maximized;
      for (const other of header.children) other.ariaSort = null;
      cell.ariaSort = ascending ? "ascending" : "descending";
      order = sortedRows(rows, column, ascending ? 1 : -1);
      showFrom(0);
    };
  }
  showFilters(rows, (passing) => {
    passes = passing;
    showFrom(0);
  });
}

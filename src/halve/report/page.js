// Draws the charts one by one, and the table a page at a time. Users' text is only ever set as text.
"use strict";

const PAGE_ROWS = 25;
const GLYPHS = { star: "★", x: "✖", "x-thin": "×", "line-ns": "|", "line-ew": "|" };

async function unpack(id) {
  const binary = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function showNavigation() {
  for (const section of document.querySelectorAll("section:not(#winner)")) {
    const name = section.id[0].toUpperCase() + section.id.slice(1);
    add(document.querySelector("nav"), "a", name).href = `#${section.id}`;
  }
}

// Small charts side by side share one key, in place of a legend each.
function shareKey(grid, charts) {
  const entries = new Map();
  for (const box of grid.children) {
    const { data, layout } = charts[box.dataset.chart];
    layout.showlegend = false;
    for (const trace of data) {
      if (trace.name && trace.x.length && trace.showlegend !== false) entries.set(trace.name, trace.marker);
    }
  }
  const key = add(grid.parentNode, "p", "", "key");
  for (const [name, marker] of entries) {
    const entry = add(key, "span");
    add(entry, "b", GLYPHS[marker.symbol] ?? "●").style.color = marker.color ?? marker.line.color;
    entry.append(name);
  }
  grid.before(key);
}

async function showCharts() {
  const charts = await unpack("chart-data");
  for (const grid of document.querySelectorAll(".thirds")) shareKey(grid, charts);
  const waiting = new Set(document.querySelectorAll(".chart"));
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "autoScale2d", "resetScale2d"]] };
  const draw = (box) => {
    const { data, layout } = charts[box.dataset.chart];
    if (waiting.delete(box)) Plotly.newPlot(box, data, layout, config);
  };
  const distance = (box) => Math.abs(box.getBoundingClientRect().top - innerHeight / 3);
  addEventListener("beforeprint", () => waiting.forEach(draw));
  // One at a time, nearest first, so that the page answers in between.
  while (waiting.size) {
    draw([...waiting].reduce((a, b) => (distance(b) < distance(a) ? b : a)));
    await new Promise((resolve) => setTimeout(resolve, 15));
  }
}

function sortedRows(column, sign) {
  let keys = column.values;
  if (column.texts) {
    const compare = new Intl.Collator(undefined, { numeric: true }).compare;
    const place = [];
    [...column.texts.keys()]
      .sort((a, b) => compare(column.texts[a], column.texts[b]))
      .forEach((text, position) => (place[text] = position));
    keys = keys.map((text) => (text === null ? null : place[text]));
  }
  const rows = [...keys.keys()];
  const filled = rows.filter((row) => keys[row] !== null).sort((a, b) => sign * (keys[a] - keys[b]));
  return filled.concat(rows.filter((row) => keys[row] === null));
}

function cellText(column, row) {
  const value = column.values[row];
  if (value === null) return "";
  if (column.texts) return column.texts[value];
  return value && Math.abs(value) < 1e-4 ? value.toExponential() : String(value);
}

async function showTable() {
  const table = document.querySelector("table");
  if (!table) return;
  const columns = await unpack("table-data");
  const [position, previous, next] = document.querySelector(".pager").children;
  let rows = [...columns[0].values.keys()];

  function showFrom(first) {
    const page = rows.slice(first, first + PAGE_ROWS);
    table.tBodies[0].replaceChildren();
    for (const row of page) {
      const line = add(table.tBodies[0], "tr");
      line.onclick = () => getSelection().isCollapsed && line.classList.toggle("open");
      for (const column of columns) {
        const text = cellText(column, row);
        add(line, "td", text, column.texts ? (text.length > 16 ? "text long" : "text") : "");
      }
    }
    const [from, to, all] = [first + 1, first + page.length, rows.length].map((n) => n.toLocaleString("en"));
    position.textContent = `${from}–${to} of ${all}`;
    previous.disabled = first === 0;
    next.disabled = first + PAGE_ROWS >= rows.length;
    previous.onclick = () => showFrom(first - PAGE_ROWS);
    next.onclick = () => showFrom(first + PAGE_ROWS);
  }

  const header = add(table.tHead, "tr");
  for (const column of columns) {
    const cell = add(header, "th", "", column.texts ? "text" : "");
    add(cell, "button", column.name);
    cell.onclick = () => {
      const ascending = cell.getAttribute("aria-sort") !== "ascending";
      for (const other of header.children) other.removeAttribute("aria-sort");
      cell.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      rows = sortedRows(column, ascending ? 1 : -1);
      showFrom(0);
    };
  }
  showFrom(0);
}

showNavigation();
Promise.all([showCharts(), showTable()]).then(() => (document.body.dataset.drawn = "true"));

// Draws the charts one by one, in the reader's theme.

const GLYPHS = { star: "★", "star-open": "☆", "circle-open": "○", diamond: "◆", x: "✖", "x-thin": "×", "line-ns": "|", "line-ew": "|" };

function recoloured(spec, colours) {
  return JSON.parse(JSON.stringify(spec), (key, value) => (key.endsWith("color") && colours[value]) || value);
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

async function showCharts(openRow) {
  const { charts: light, dark } = await unpack("chart-data");
  const isDark = matchMedia("(prefers-color-scheme: dark)");
  const boxes = document.querySelectorAll(".chart");
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "autoScale2d", "resetScale2d"]] };
  const waiting = new Set();
  let charts;

  function draw(box) {
    if (!waiting.delete(box)) return;
    const { data, layout } = charts[box.dataset.chart];
    Plotly.newPlot(box, data, layout, config);
    box.on("plotly_click", ({ points }) => openRow(points[0].customdata));
  }

  async function drawAll() {
    charts = isDark.matches ? recoloured(light, dark) : light;
    for (const key of document.querySelectorAll(".key")) key.remove();
    for (const grid of document.querySelectorAll(".thirds")) shareKey(grid, charts);
    for (const box of boxes) waiting.add(box);
    const distance = (box) => Math.abs(box.getBoundingClientRect().top - innerHeight / 3);
    // One at a time, nearest first, so that the page answers in between.
    while (waiting.size) {
      draw([...waiting].reduce((a, b) => (distance(b) < distance(a) ? b : a)));
      await new Promise((resolve) => setTimeout(resolve, 15));
    }
  }

  // Plotly would take a swipe for a zoom. A tap still reaches it, as a click.
  for (const box of boxes) {
    box.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
  }
  addEventListener("beforeprint", () => waiting.forEach(draw));
  isDark.addEventListener("change", drawAll);
  await drawAll();
}

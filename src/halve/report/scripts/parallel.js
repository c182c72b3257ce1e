// Parallel coordinates. Each axis has two sliders, so a mouse, a finger or the keyboard can narrow it.
// Plotly's own would need WebGL, and has no keyboard.

const STEPS = 100;
const MOST_LINES = 300;
const ABSENT = -0.22; // below the axis, for an inactive parameter or a failure

// An axis has each row's `unit`, from 0 at its foot to 1 at its head or NaN, and the `text` for a unit.
function numberAxis(name, values, { log, range, integer }) {
  const scaled = log ? values.map(Math.log10) : values;
  const known = scaled.filter(Number.isFinite);
  const [floor, ceiling] = range ?? [-Infinity, Infinity];
  const low = Math.max(floor, known.reduce((a, b) => Math.min(a, b), Infinity));
  const high = Math.min(ceiling, known.reduce((a, b) => Math.max(a, b), -Infinity));
  const units = scaled.map((value) => Math.min(Math.max((value - low) / (high - low), 0), 1));
  const text = (unit, round) => {
    const value = log ? 10 ** (low + unit * (high - low)) : low + unit * (high - low);
    return numberText(integer ? round(Number(value.toPrecision(12))) : value, 3);
  };
  return high > low ? { name, units, text, steps: STEPS } : null;
}

function optionAxis({ title, options }, places) {
  const steps = options.length - 1;
  const text = (unit) => options[Math.round(unit * steps)].name;
  return steps > 0 ? { name: title, units: places.map((place) => place / steps), text, steps } : null;
}

function axesOf(rows) {
  const read = (value) => Float64Array.from(rows.all, (row) => value(row) ?? NaN);
  const parameters = rows.parameters
    .filter(({ axis }) => axis)
    .map((each) => (each.options ? optionAxis(each, read(each.at)) : numberAxis(each.title, read(each.at), each)));
  const goals = rows.columns.filter(({ scale }) => scale).map((each) => numberAxis(each.name, read(each.value), each.scale));
  return [...parameters, ...goals.reverse()].filter(Boolean);
}

function addAxis(parent, axis, changed) {
  const box = add(parent, "div", "", "axis");
  add(box, "b", axis.name).title = axis.name;
  const [top, track, bottom] = [add(box, "span"), add(box, "div", "", "track"), add(box, "span")];
  if (axis.units.some(Number.isNaN)) add(box, "i", "absent");
  const [low, high] = ["lowest", "highest"].map((end) =>
    Object.assign(add(track, "input"), { type: "range", max: axis.steps, ariaLabel: `${end} ${axis.name}` }),
  );
  const update = () => {
    [axis.low, axis.high] = [low.value / axis.steps, high.value / axis.steps];
    axis.isNarrowed = box.classList.toggle("narrowed", axis.low > 0 || axis.high < 1);
    bottom.textContent = bottom.title = low.ariaValueText = axis.text(axis.low, Math.ceil);
    top.textContent = top.title = high.ariaValueText = axis.text(axis.high, Math.floor);
    low.style.zIndex = axis.low > 0.5 ? 1 : ""; // where the two meet, the one that has room to move is on top
  };
  for (const slider of [low, high]) {
    slider.oninput = () => {
      if (low.valueAsNumber > high.valueAsNumber) slider.value = (slider === low ? high : low).value;
      update();
      changed();
    };
  }
  axis.reset = () => {
    [low.value, high.value] = [0, axis.steps];
    update();
  };
  axis.reset();
}

function showParallel(rows, changed) {
  const axes = axesOf(rows);
  if (axes.length < 2) return { tests: () => [], reset() {}, draw() {} };
  const frame = add(document.getElementById("parallel"), "div", "", "axes");
  frame.innerHTML = `<svg viewBox="0 0 ${axes.length} 1" preserveAspectRatio="none" aria-hidden="true">
    <path class="others"/><g class="matches"></g><path class="first"/></svg>`;
  for (const axis of axes) addAxis(frame, axis, changed);
  const [others, matches, first] = frame.firstChild.children;
  const line = (row) => `M${axes.map(({ units }, i) => `${i + 0.5},${1 - (Number.isNaN(units[row]) ? ABSENT : units[row])}`).join("L")}`;
  const sample = (list) => list.filter((_, i) => i < 20 || i % Math.ceil(list.length / MOST_LINES) === 0);
  others.setAttribute("d", sample(rows.all).map(line).join(""));
  return {
    tests: () => axes.filter((axis) => axis.isNarrowed).map(({ units, low, high }) => (row) => units[row] >= low && units[row] <= high),
    reset: () => axes.forEach((axis) => axis.reset()),
    draw(shown) {
      const drawn = sample(shown);
      matches.innerHTML = drawn.map((row) => `<path d="${line(row)}"/>`).join("");
      matches.style.strokeOpacity = Math.min(0.8, 2.5 / Math.sqrt(drawn.length + 1));
      first.setAttribute("d", drawn.slice(0, 1).map(line).join(""));
    },
  };
}

// The evaluations, best first. A column gives a row's `value` (a number, a text, or null), the `text` to
// show for it, and the `whole` text to search.

const LAST = ["bracket", "round", "duration", "seed"]; // so that the config is in view

function floatText(text) {
  return /[.e]/.test(text) ? text : `${text}.0`;
}

function readParameter(stored, configs) {
  const coordinates = stored.coordinates ?? new Float64Array(bytesOf(stored.doubles).buffer);
  const at = (row) => coordinates[configs[row]] ?? NaN;
  return { ...stored, at, isActive: (row) => !Number.isNaN(at(row)), option: (row) => stored.options?.[at(row)] };
}

// Parameters under different branches may share a name, and then share a column.
function parameterColumn(name, parameters) {
  const read = (absent, ofOption, ofNumber) => (row) => {
    const parameter = parameters.find((each) => each.isActive(row));
    if (!parameter) return absent;
    return parameter.options ? ofOption(parameter.option(row)) : ofNumber(parameter.at(row), parameter);
  };
  return {
    name,
    isText: parameters.some(({ options }) => options?.some((option) => option.number === undefined)),
    value: read(null, (option) => option.number ?? option.name, (number) => number),
    text: read("", (option) => option.name, (number, { integer }) => (integer ? String(number) : floatText(numberText(number)))),
    whole: read("", (option) => (option.whole ??= `${option.name}\n${option.text ?? option.python ?? ""}`), () => ""),
  };
}

function plainColumn(stored) {
  const { values, texts } = stored;
  const value = (row) => (texts && values[row] !== null ? texts[values[row]] : values[row]);
  const text = (row) => (values[row] === null ? "" : texts ? value(row) : numberText(values[row]));
  return { ...stored, isText: Boolean(texts), value, text, whole: text };
}

async function readRows() {
  const stored = await unpack("table-data");
  const parameters = stored.parameters.map((parameter) => readParameter(parameter, stored.configs));
  const byName = new Map(parameters.map(({ name }) => [name, []]));
  for (const parameter of parameters) byName.get(parameter.name).push(parameter);
  for (const each of parameters) each.title = byName.get(each.name).length > 1 ? each.path : each.name;
  const columns = stored.columns.flatMap((column) =>
    column.parameters ? [...byName].map((entry) => parameterColumn(...entry)) : plainColumn(column),
  );
  columns.sort((a, b) => LAST.includes(a.role) - LAST.includes(b.role));
  return {
    all: [...stored.configs.keys()],
    causes: stored.causes,
    parameters,
    columns,
    field: (role) => columns.find((column) => column.role === role),
  };
}

// A row's config, whole and exact, and the dialog that shows a row.

// These escapes mean the same in Python and in JSON.
function quoted(text) {
  return printable(JSON.stringify(text));
}

function literal(parameter, row, language) {
  const option = parameter.option(row);
  if (option) return option.text === undefined ? option[language] : quoted(option.text);
  const value = parameter.at(row);
  if (parameter.integer) return String(value);
  if (Object.is(value, -0)) return "-0.0";
  return floatText(value && Math.abs(value) < 1e-4 ? value.toExponential() : String(value));
}

// An option that is a group has no value of its own: its members are the value.
function settingsOf(rows, row) {
  return rows.parameters.filter((parameter) => parameter.isActive(row) && !parameter.option(row)?.group);
}

function configText(settings, row, language) {
  const config = new Map();
  for (const parameter of settings) {
    let group = config;
    for (const key of parameter.keys.slice(0, -1)) group = group.get(key) ?? group.set(key, new Map()).get(key);
    group.set(parameter.keys.at(-1), literal(parameter, row, language));
  }
  const write = (value, indent) => {
    if (!(value instanceof Map)) return value;
    const lines = [...value].map(([key, member]) => `${indent}    ${quoted(key)}: ${write(member, `${indent}    `)}`);
    return `{\n${lines.join(",\n")}\n${indent}}`;
  };
  return write(config, "");
}

function addSetting(list, name, value) {
  const item = add(list, "div", "", value.length > 24 ? "long" : "");
  add(item, "dt", name);
  add(item, "dd", printable(value));
  return item;
}

function showConfig(parent, rows, row) {
  const settings = settingsOf(rows, row);
  const nameOf = (parameter) => printable(parameter.keys.join("."));
  const list = add(parent, "dl", "", "settings");
  for (const parameter of settings) {
    const option = parameter.option(row);
    const isBare = option?.text !== undefined && option.name !== `'${option.text}'`;
    const name = nameOf(parameter) + (option?.labelled ? ` (${option.name})` : "");
    addSetting(list, name, isBare ? option.text : literal(parameter, row, "python"));
  }
  for (const parameter of settings) {
    const note = parameter.option(row)?.note;
    if (note) add(parent, "p", `${nameOf(parameter)} ${note}.`, "note");
  }
  const actions = add(parent, "div", "", "actions");
  const copy = add(parent, "div", "", "copy");

  async function copyAs(language) {
    copy.replaceChildren();
    const code = add(copy, "pre", configText(settings, row, language));
    for (const parameter of language === "json" ? settings : []) {
      const lacks = parameter.option(row)?.lacks;
      if (lacks) add(copy, "p", `${nameOf(parameter)} is exact only as Python: JSON has no ${lacks.join(" or ")}.`, "note");
    }
    try {
      await navigator.clipboard.writeText(code.textContent);
      status.textContent = "Copied.";
    } catch {
      getSelection().selectAllChildren(code);
      status.textContent = "It is selected, for you to copy.";
    }
  }

  addButton(actions, "Copy as Python", () => copyAs("python"));
  addButton(actions, "Copy as JSON", () => copyAs("json"));
  const status = Object.assign(add(actions, "span"), { role: "status" });
}

function showRow(rows, row) {
  if (!(row in rows.all)) return; // a crowded table leaves out the worst
  const dialog = document.querySelector("dialog");
  dialog.replaceChildren();
  const body = add(dialog, "div");
  const head = add(body, "header");
  add(head, "h2", `Trial ${rows.field("trial_id").text(row)} at budget ${rows.field("budget").text(row)}`).id = "row-title";
  addButton(head, "Close", () => dialog.close());
  add(body, "h3", "Config");
  showConfig(add(body, "div"), rows, row);
  add(body, "h3", "Result");
  const list = add(body, "dl", "", "settings");
  for (const column of rows.columns) {
    if (column.values && column.text(row)) addSetting(list, column.name, column.text(row));
  }
  dialog.onclick = (event) => event.target === dialog && dialog.close();
  if (!dialog.open) dialog.showModal();
}

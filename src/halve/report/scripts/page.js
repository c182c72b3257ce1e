// Puts the page together.

function showNavigation() {
  for (const section of document.querySelectorAll("section:not(#winner)")) {
    const name = section.id[0].toUpperCase() + section.id.slice(1);
    add(document.querySelector("nav"), "a", name).href = `#${section.id}`;
  }
}

async function showPage() {
  const reading = readRows();
  const drawing = showCharts(async (row) => showRow(await reading, row));
  const rows = await reading;
  for (const box of document.querySelectorAll("[data-config]")) {
    box.replaceChildren();
    showConfig(box, rows, 0);
  }
  for (const button of document.querySelectorAll("[data-row]")) button.onclick = () => showRow(rows, Number(button.dataset.row));
  if (rows.all.length) {
    showTexts(rows);
    showTable(rows);
  }
  showNavigation();
  await drawing;
  document.body.dataset.drawn = "true";
}

showPage();

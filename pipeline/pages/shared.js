// Helpers that come before every page's own script.
"use strict";

const byId = (id) => document.getElementById(id);

// Return a new element. A child that is a string becomes a text node, so it is never read as markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// A cell that a spreadsheet would run, such as "=SUM(A1)", gets an apostrophe, as in `guarded` of reading/tables.py.
function csvCell(value) {
  const text = String(value ?? "");
  const guard = /^'*(\s*[=+\-@＝＋－＠]|[\t\r])/.test(text) ? "'" : "";
  return `"${guard}${text.replaceAll('"', '""')}"`;
}

// Have the browser download the rows. The byte-order mark tells Excel that they are UTF-8.
function saveCsv(fileName, rows) {
  const lines = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`);
  const file = new Blob(["\ufeff", ...lines], { type: "text/csv" });
  make("a", { href: URL.createObjectURL(file), download: fileName }).click();
}

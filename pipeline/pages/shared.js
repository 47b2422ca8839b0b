"use strict";
const byId = (id) => document.getElementById(id);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// A cell that a spreadsheet would run as a formula gets an apostrophe, as in formula_guard.py.
function saveCsv(name, rows) {
  const cell = (text) => `"${/^'*(\s*[=+\-@＝＋－＠]|[\t\r])/.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  const lines = rows.map((row) => `${row.map((value) => cell(String(value ?? ""))).join(",")}\r\n`);
  make("a", { href: URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" })), download: name }).click();
}

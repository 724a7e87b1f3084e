"use strict";

document.getElementById("axes")?.addEventListener("change", (event) => {
  for (const figure of document.querySelectorAll("[data-axis]")) {
    // Only a language model has tokens, and the other sections then show steps.
    const has = figure.parentElement.querySelector(`[data-axis="${event.target.value}"]`);
    figure.hidden = figure.dataset.axis !== (has ? event.target.value : "step");
  }
});

const collator = new Intl.Collator("en", { numeric: true });

// Numbers come before text, and empty cells last, in either direction.
const rank = (cell) => ("value" in cell.dataset ? 0 : cell.textContent ? 1 : 2);
const number = (cell) => Number(cell.dataset.value.replace("inf", "Infinity"));

function compare(one, other, sign) {
  if (rank(one) !== rank(other)) return rank(one) - rank(other);
  if (rank(one) > 0) return sign * collator.compare(one.textContent, other.textContent);
  return sign * (number(one) - number(other)) || 0;
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const column = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column], sign)));
  });
}

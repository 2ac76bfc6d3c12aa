const search = document.getElementById("search");
const flagged = document.getElementById("flagged");
const racks = [...document.querySelectorAll(".rack")].map((rack) => ({
  element: rack,
  text: [rack.textContent, ...[...rack.querySelectorAll("i")].map((host) => host.title)]
    .join(" ").toLowerCase(),
}));
const rows = [...document.querySelectorAll("tbody tr")].map((row) => ({
  element: row,
  text: row.textContent.toLowerCase(),
}));

function show() {
  const wanted = search.value.trim().toLowerCase();
  for (const {element, text} of rows) element.hidden = !text.includes(wanted);
  for (const {element, text} of racks) {
    const isQuiet = flagged.checked && !element.querySelector(".found, .emptied, .gains, .loses");
    element.hidden = isQuiet || !text.includes(wanted);
  }
}

// A link can carry a search.
search.value = new URLSearchParams(location.hash.slice(1)).get("q") ?? "";
search.addEventListener("input", show);
flagged.addEventListener("change", show);
show();

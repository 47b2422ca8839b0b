// The report's gallery and tables. The gallery's data comes from report/gallery.py. Only the index is parsed at first:
// photos and source sentences wait in chunks until a page shows them.
const PAGE_SIZE = 20;
const ORDERS = {
  best: { field: "cider", sign: -1 },
  worst: { field: "cider", sign: 1 },
  sure: { field: "confidence", sign: -1 },
  unsure: { field: "confidence", sign: 1 },
};
const { labels, chunkSize, photos } = JSON.parse(byId("index").textContent);
const controls = byId("controls");
const parsedChunks = new Map();
let searchTexts; // made at the first search
let selected = []; // the numbers of the photos that pass the search and the filter, in the chosen order
let page = 0;

// Drawing a photo's card

function detailsOf(number) {
  const chunk = Math.floor(number / chunkSize);
  if (!parsedChunks.has(chunk)) parsedChunks.set(chunk, JSON.parse(byId(`chunk-${chunk}`).textContent));
  return parsedChunks.get(chunk)[number % chunkSize];
}

function explanationOf(words, source, sentences) {
  if (source === "untraced") return `“${words}” is not in the article.`;
  if (source === "supplied") return `“${words}” came from the editor or the photo's metadata.`;
  if (source === "date") return `“${words}” was worked out from the date of the photo or the article.`;
  return sentences[source] ?? `“${words}” comes from the ${source}.`;
}

// Make a span a button that shows its explanation in `output`, and hides it again.
function explainOnClick(span, output, explanation) {
  Object.assign(span, { role: "button", tabIndex: 0, ariaExpanded: "false" });
  span.onclick = () => {
    const opens = span.ariaExpanded === "false";
    for (const other of span.parentNode.querySelectorAll("[aria-expanded]")) other.ariaExpanded = "false";
    span.ariaExpanded = String(opens);
    output.textContent = opens ? explanation : "";
  };
  span.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    span.click();
  };
}

// Each piece is [words] or [words, component, source].
function markedCaption(pieces, sentences) {
  const output = make("p", { className: "source", role: "status" });
  const parts = pieces.map(([words, component, source]) => {
    if (component === undefined) return words;
    const span = make("span", { className: component }, words);
    span.dataset.tag = component;
    if (source === "untraced") {
      span.classList.add("untraced");
      span.dataset.tag += " ⚠";
    }
    if (source !== null) explainOnClick(span, output, explanationOf(words, source, sentences));
    return span;
  });
  return make("dd", {}, ...parts, output);
}

function draftHeading(draft, label) {
  const parts = [label];
  if (draft.cider !== null) parts.push(`CIDEr ${draft.cider.toFixed(0)}`);
  if (draft.confidence !== null) parts.push(`confidence ${draft.confidence.toFixed(2)}`);
  if (draft.untraced) parts.push(`⚠ ${draft.untraced} not in the article`);
  if (draft.unsupported) parts.push(`⚠ ${draft.unsupported} not said of that person`);
  if (draft.unmet) parts.push(...draft.unmet.split("; ").map((missing) => `no ${missing}`));
  if (draft.checks) parts.push(`⚠ ${draft.checks}`);
  return make("dt", {}, parts.join(" · "));
}

function card(number) {
  const photo = photos[number];
  const { image, reference, drafts, sentences } = detailsOf(number);
  const captions = make("dl", {});
  if (reference) captions.append(make("dt", {}, "published"), markedCaption(reference, sentences));
  photo.drafts.forEach((draft, place) => {
    if (draft) captions.append(draftHeading(draft, labels[place]), markedCaption(drafts[place], sentences));
  });
  const picture = image ? make("img", { src: image, alt: `Photo ${photo.file ?? photo.id}` }) : make("p", {}, "No photo");
  const fileName = make("p", { className: "file" }, photo.file ?? "");
  const left = make("div", {}, picture, fileName, make("p", { className: "note" }, photo.id));
  const right = make("div", {}, make("h3", {}, photo.headline || "No headline"), captions);
  return make("article", { className: "card" }, left, right);
}

function showPage() {
  const first = page * PAGE_SIZE;
  const numbers = selected.slice(first, first + PAGE_SIZE);
  const range = `Photos ${first + 1} to ${first + numbers.length} of ${selected.length}`;
  byId("cards").replaceChildren(...numbers.map(card));
  byId("count").textContent = selected.length ? range : "No photo matches";
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + PAGE_SIZE >= selected.length;
}

function turnPage(step) {
  page += step;
  showPage();
  byId("count").focus();
}

// Searching, filtering and sorting

// Unicode does not take these apart into a plain letter and an accent.
const PLAIN_LETTERS = { ł: "l", ø: "o", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th" };

// Keep only plain letters, digits and spaces, so that a typed "lukasz o'pena" finds "Łukasz O’Peña", in quotes or not.
function folded(text) {
  const lettersAndDigits = text.normalize("NFKD").toLowerCase().replace(/[^\p{L}\p{N}\s]|ʼ/gu, "");
  return lettersAndDigits.replace(/[^a-z]/g, (letter) => PLAIN_LETTERS[letter] ?? letter);
}

function hasWord(number, word) {
  searchTexts ??= photos.map((photo) => folded([photo.id, photo.file, photo.headline, photo.words].join(" ")));
  return searchTexts[number].includes(word);
}

// The filter is "all", a field of the draft that must be set, or a component that the draft must have.
function passes(draft, filter) {
  if (filter === "all") return true;
  if (!draft) return false;
  return filter in draft ? Boolean(draft[filter]) : draft.template.split("+").includes(filter);
}

function selectPhotos() {
  const { search, guidance, order, show } = Object.fromEntries(new FormData(controls));
  const words = folded(search).split(/\s+/).filter(Boolean);
  const draftOf = (number) => photos[number].drafts[guidance];
  selected = [...photos.keys()].filter((number) => passes(draftOf(number), show));
  selected = selected.filter((number) => words.every((word) => hasWord(number, word)));
  if (order in ORDERS) {
    const { field, sign } = ORDERS[order];
    const sortKey = (number) => {
      const value = draftOf(number)?.[field];
      return typeof value === "number" ? sign * value : Number.MAX_VALUE; // a photo without the value comes last
    };
    selected.sort((first, second) => sortKey(first) - sortKey(second));
  }
  page = 0;
  showPage();
}

// Stack each table that is wider than its place, so that no column is out of sight.
function fitTables() {
  for (const frame of document.querySelectorAll(".wide")) {
    frame.classList.remove("stacked");
    frame.classList.toggle("stacked", frame.scrollWidth > frame.clientWidth);
  }
}

window.onresize = fitTables;
for (const details of document.querySelectorAll("details")) details.ontoggle = fitTables;
controls.oninput = selectPhotos;
controls.onchange = (event) => {
  // The search box also reports a change when it loses the focus. To redraw then would swallow the click that took it.
  if (event.target.name !== "search") selectPhotos();
};
controls.onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => turnPage(-1);
byId("next").onclick = () => turnPage(1);
window.onpageshow = () => setTimeout(selectPhotos); // after Back, a browser may restore the controls without an event
fitTables();
selectPhotos();

// Only the index is parsed at first. Photos and source sentences wait in chunks until a page shows them.
const PAGE = 20;
const { guidances, chunkSize, photos, articles } = JSON.parse(byId("index").textContent);
const controls = byId("controls");
const chunks = new Map();
const ORDERS = { best: ["cider", -1], worst: ["cider", 1], sure: ["confidence", -1], unsure: ["confidence", 1] };
let shown = [];
let page = 0;

// Without case, accents or curly quotes, so that what a keyboard types finds what a page has.
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[‘’ʼ]/g, "'").replace(/[“”]/g, '"').toLowerCase();
let searchable; // made at the first search

const styled = (tag, className = "", ...children) => make(tag, { className }, ...children);

function details(number) {
  const chunk = Math.floor(number / chunkSize);
  if (!chunks.has(chunk)) chunks.set(chunk, JSON.parse(byId(`chunk-${chunk}`).textContent));
  return chunks.get(chunk)[number % chunkSize];
}

function explain(span, output, words) {
  const opening = span.ariaExpanded !== "true";
  for (const other of output.parentNode.querySelectorAll("[aria-expanded]")) other.ariaExpanded = "false";
  span.ariaExpanded = String(opening);
  output.textContent = opening ? words : "";
}

function caption(pieces, sentences) {
  const output = Object.assign(styled("p", "source"), { role: "status" });
  const spans = pieces.map(([text, component, source]) => {
    if (!component && source === undefined) return text;
    const untraced = source === "untraced";
    const span = styled("span", `${component} ${untraced ? "untraced" : ""}`, text);
    span.dataset.tag = `${component}${untraced ? " ⚠" : ""}`;
    if (source === undefined) return span;
    const words = untraced ? `“${text}” is not in the article.`
      : source === "supplied" ? `“${text}” came from the editor or the photo's metadata.` : sentences[source];
    Object.assign(span, { role: "button", tabIndex: 0, ariaExpanded: "false" });
    span.onclick = () => explain(span, output, words);
    span.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      span.click();
    };
    return span;
  });
  return styled("dd", "", ...spans, output);
}

function facts(draft, guidance) {
  return [
    guidance,
    draft.cider === null ? "" : `CIDEr ${draft.cider.toFixed(0)}`,
    draft.confidence === null ? "" : `confidence ${draft.confidence.toFixed(2)}`,
    draft.untraced ? `⚠ ${draft.untraced} not in the article` : "",
    ...(draft.unmet?.split("; ") ?? []).map((missing) => `no ${missing}`),
    draft.checks ? `⚠ ${draft.checks}` : "",
  ].filter(Boolean).join(" · ");
}

function card(number) {
  const photo = photos[number];
  const { image, reference, drafts, sentences } = details(number);
  const list = styled("dl");
  if (reference) list.append(styled("dt", "", "published"), caption(reference, sentences));
  photo.drafts.forEach((draft, place) => {
    if (draft) list.append(styled("dt", "", facts(draft, guidances[place])), caption(drafts[place], sentences));
  });
  const picture = image ? Object.assign(styled("img"), { src: image, alt: `Photo ${photo.file ?? photo.id}` }) : styled("p", "", "No photo");
  const figure = styled("div", "", picture, styled("p", "file", photo.file ?? ""), styled("p", "note", photo.id));
  return styled("article", "card", figure, styled("div", "", styled("h3", "", photo.headline || "No headline"), list));
}

function render() {
  const first = page * PAGE;
  const numbers = shown.slice(first, first + PAGE);
  byId("cards").replaceChildren(...numbers.map(card));
  byId("count").textContent = shown.length
    ? `Photos ${first + 1} to ${first + numbers.length} of ${shown.length}` : "No photo matches";
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + PAGE >= shown.length;
}

function select() {
  const { search, guidance, order, show } = Object.fromEntries(new FormData(controls));
  const words = folded(search).split(/\s+/).filter(Boolean);
  if (words.length) searchable ??= { own: photos.map((photo) => folded(photo.words)), articles: articles.map(folded) };
  const has = (number, word) => searchable.own[number].includes(word) || searchable.articles[photos[number].article].includes(word);
  const draft = (number) => photos[number].drafts[guidance];
  const passes = (each) => show === "all" || (each && (show in each ? each[show] : each.template.split("+").includes(show)));
  shown = [...photos.keys()].filter((n) => passes(draft(n)) && words.every((word) => has(n, word)));
  if (order in ORDERS) {
    const [field, sign] = ORDERS[order];
    const rank = (number) => (draft(number)?.[field] == null ? Number.MAX_VALUE : sign * draft(number)[field]);
    shown.sort((a, b) => rank(a) - rank(b));
  }
  page = 0;
  render();
}

function turn(step) {
  page += step;
  render();
  byId("count").focus();
}

controls.oninput = select;
controls.onchange = (event) => event.target.name === "search" || select();
controls.onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => turn(-1);
byId("next").onclick = () => turn(1);
window.onpageshow = () => setTimeout(select); // after Back, a browser may restore the controls without an event
select();

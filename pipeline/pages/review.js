const { columns, common, blank, limit, people, photos } = JSON.parse(byId("review").textContent);
const BLANK = new RegExp(blank);
const SHOWN_PEOPLE = 9;
const sureness = (photo) => (photo.reason ? -1 : photo.drafts[0].confidence ?? 0);
const ordered = [...photos].sort((first, second) => sureness(first) - sureness(second));
const drafted = ordered.filter((photo) => !photo.reason);
const keyOf = (photo) => `joganic ${photo.id}`;
let remembering = true;
let saved = false;

// Each photo has its own key, so two tabs never undo each other's work. A browser may refuse storage.
function load(photo) {
  try {
    photo.work = JSON.parse(localStorage.getItem(keyOf(photo))) ?? photo.work;
  } catch {
    remembering = false;
  }
}

function keep(photo, changes) {
  photo.work = { ...photo.work, ...changes };
  saved = false;
  try {
    localStorage.setItem(keyOf(photo), JSON.stringify(photo.work));
  } catch {
    remembering = false;
  }
  show(photo);
}

const isUnfinished = ({ work }) => BLANK.test(work.text) || !work.text.trim();
const isReady = (photo) => photo.work.checked && !isUnfinished(photo);

function showProgress() {
  const ready = drafted.filter(isReady).length;
  const next = saved ? " Saved: now run joganic finish on that file." : ready === drafted.length ? " Now save." : "";
  const warning = remembering ? "" : " This browser keeps nothing: save before you close the page.";
  byId("progress").textContent = `${ready} of ${drafted.length} checked.${next}${warning}`;
}

function marked(sentence, [words, ...rest]) {
  const at = words === undefined ? -1 : sentence.indexOf(words);
  if (at < 0) return rest.length ? marked(sentence, rest) : [sentence];
  return [...marked(sentence.slice(0, at), rest), make("b", {}, words), ...marked(sentence.slice(at + words.length), rest)];
}

function sourcesOf(photo) {
  const known = { ...photo.sources, ...Object.fromEntries(people.map((each) => [each.name, each.sentence])) };
  const present = Object.keys(known).filter((words) => photo.work.text.includes(words));
  const whole = present.filter((words) => !present.some((other) => other !== words && other.includes(words)));
  return [...new Set(whole.map((words) => known[words] ?? null))].flatMap((sentence) => {
    const own = whole.filter((words) => (known[words] ?? null) === sentence);
    const inside = own.filter((words) => sentence?.includes(words));
    const apart = own.filter((words) => !inside.includes(words)).map((words) => (
      make("li", {}, make("b", {}, words), `: ${sentence ?? "from the photo's file, or from you"}`)
    ));
    return inside.length ? [make("li", {}, ...marked(sentence, inside)), ...apart] : apart;
  });
}

function show(photo) {
  const { work, parts } = photo;
  const length = [...work.text.replace(photo.credit, "")].length;
  const blanks = [...new Set(work.text.match(new RegExp(blank, "g")))].map((each) => `Fill in ${each}`);
  const checks = (photo.drafts[work.draft]?.checks ?? []).filter((each) => !/^(Fill in|It is over)/.test(each));
  const over = limit && length > limit ? [`It is over ${limit} characters`] : [];
  if (parts.box.value !== work.text) parts.box.value = work.text;
  parts.tick.checked = isReady(photo);
  parts.tick.disabled = isUnfinished(photo);
  parts.card.classList.toggle("ready", isReady(photo));
  parts.length.textContent = `${length}${limit ? ` of ${limit}` : ""} characters`;
  parts.checks.replaceChildren(...[...blanks, ...over, ...checks].map((each) => make("li", {}, each)));
  parts.sources.replaceChildren(...sourcesOf(photo));
  parts.drafts.forEach((button, index) => { button.hidden = photo.drafts[index].text === work.text; });
  parts.people.forEach((button) => button.setAttribute("aria-pressed", work.text.includes(button.value)));
  showProgress();
}

// The selection, or else the name at the caret, or else the first name. A title goes with its name.
function spanToSwap(photo) {
  const { value, selectionStart: start, selectionEnd: end } = photo.parts.box;
  if (end > start && (!BLANK.test(value.slice(start, end)) || value.slice(start, end) === "[name]")) return [start, end];
  const names = ["[name]", ...photo.titled, ...people.flatMap((each) => [each.titled, each.name])];
  const spans = names.map((words) => [value.toLowerCase().indexOf(words.toLowerCase()), words.length])
    .filter(([at, size]) => at >= 0 && !/\p{L}/u.test(`${value[at - 1] ?? ""}${value[at + size] ?? ""}`))
    .map(([at, size]) => [at, at + size]).sort((a, b) => a[0] - b[0] || b[1] - a[1]);
  return spans.find(([from, to]) => from <= start && start <= to) ?? spans[0] ?? [0, 0];
}

// As if typed, so that Undo takes it back.
function replace(photo, start, end, words) {
  const { box } = photo.parts;
  box.focus();
  box.setSelectionRange(start, end);
  document.execCommand("insertText", false, words);
}

function swapIn(photo, person) {
  const [start, end] = spanToSwap(photo);
  const after = photo.work.text.slice(end);
  const words = /^([,.;:'’]|$)/.test(after) ? person.titled.replace(/,$/, "") : person.titled + (start === end ? " " : "");
  replace(photo, start, end, start || words.startsWith(person.name) ? words : words[0].toUpperCase() + words.slice(1));
}

function selectBlank({ parts: { box } }) {
  const all = [...box.value.matchAll(new RegExp(blank, "g"))];
  const next = all.find((found) => found.index >= box.selectionEnd) ?? all[0];
  box.focus();
  if (next) box.setSelectionRange(next.index, next.index + next[0].length);
}

function go(photo) {
  photo?.parts.box.focus({ preventScroll: true });
  photo?.parts.card.scrollIntoView();
}

function onKey(photo, event) {
  const at = drafted.indexOf(photo);
  const plainAlt = event.altKey && !event.ctrlKey && !event.metaKey;
  const number = Number(/^Digit([1-9])$/.exec(event.code)?.[1]);
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    keep(photo, { checked: true });
    const next = [...drafted.slice(at), ...drafted].find((each) => !isReady(each));
    if (next === photo) selectBlank(photo); else if (next) go(next); else byId("save").focus();
  } else if (plainAlt && event.key === "ArrowDown") go(drafted[at + 1]);
  else if (plainAlt && event.key === "ArrowUp") go(drafted[at - 1]);
  else if (plainAlt && event.code === "KeyB") selectBlank(photo);
  else if (plainAlt && photo.parts.people[number - 1]) photo.parts.people[number - 1].click();
  else return;
  event.preventDefault();
}

function cardOf(photo) {
  if (photo.reason) return make("section", { className: "photo bad" }, make("h2", {}, photo.name), make("p", {}, photo.reason));
  const rank = (person) => (photo.likely.includes(person.name) ? photo.likely.indexOf(person.name) : photo.likely.length);
  const parts = photo.parts = {
    box: make("textarea", { rows: 3, ariaLabel: `Caption of ${photo.name}`, oninput: () => keep(photo, { text: parts.box.value, checked: true }) }),
    tick: make("input", { type: "checkbox", onchange: () => keep(photo, { checked: parts.tick.checked }) }),
    length: make("span", { className: "note" }),
    checks: make("ul", { className: "checks" }),
    sources: make("ul", { className: "sources", ariaLabel: "Where the names come from" }),
    people: [...people].sort((first, second) => rank(first) - rank(second)).map((person) => make(
      "button", { value: person.name, title: person.sentence, onclick: () => swapIn(photo, person) }, person.name,
    )),
    drafts: photo.drafts.map(({ text }, draft) => make("button", {
      onclick() {
        photo.work.draft = draft;
        replace(photo, 0, parts.box.value.length, text);
      },
    }, text)),
  };
  const more = parts.people.slice(SHOWN_PEOPLE);
  const said = Object.entries(photo.said).flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]);
  parts.card = make(
    "section", { className: "photo", onkeydown: (event) => onKey(photo, event) },
    make("h2", {}, photo.name, make("span", { className: "note" }, ` ${Math.round(100 * sureness(photo))}% sure`)),
    make("div", {}, make("img", { src: photo.image, alt: photo.name }), make("dl", {}, ...said)),
    make(
      "div", {}, parts.box, make("div", { className: "line" }, make("label", {}, parts.tick, " Checked"), parts.length), parts.checks,
      ...people.length ? [make("h3", {}, "Swap in"), make("div", { className: "people" }, ...parts.people.slice(0, SHOWN_PEOPLE))] : [],
      ...more.length ? [make("details", {}, make("summary", {}, `${more.length} more`), make("div", { className: "people" }, ...more))] : [],
      ...parts.drafts.length > 1 ? [make("h3", {}, "Or start from")] : [], make("div", { className: "others" }, ...parts.drafts),
      make("h3", {}, "Sources"), parts.sources,
    ),
  );
  photo.work = { text: photo.drafts[0].text, draft: 0, checked: false };
  return parts.card;
}

function refresh() {
  drafted.forEach(load);
  drafted.forEach(show);
  showProgress();
}

// Work that is not checked is saved under `draft`, so that it is neither lost nor embedded.
function save() {
  refresh();
  const rows = photos.map((photo) => ({ ...common, ...photo.row, ...photo.work && { [isReady(photo) ? "caption" : "draft"]: photo.work.text.trim() } }));
  saveCsv("drafts.csv", [columns, ...rows.map((row) => columns.map((name) => row[name]))]);
  saved = true;
  showProgress();
}

byId("photos").append(...ordered.map(cardOf));
byId("save").onclick = save;
addEventListener("storage", refresh);
addEventListener("pageshow", refresh);
addEventListener("keydown", (event) => {
  if ((event.ctrlKey || event.metaKey) && event.key === "s") {
    event.preventDefault();
    save();
  }
});
refresh();
drafted[0]?.parts.box.focus({ preventScroll: true });

// The review page shows one photo at a time. A caption is a list of parts, whose texts joined are what the editor sees.
// Each part has a kind (who, where...) and a source. Whatever the editor types becomes a part whose source is "you".
const review = JSON.parse(byId("review").textContent);
const { common, photos } = review;
const usable = photos.filter((photo) => !photo.reason);
photos.forEach((photo) => { photo.undos = []; }); // Each holds earlier work, or an earlier phrase of a slot.
const YOU = "you";
const BLANK = new RegExp(review.blank);
const SLOTS = { event: "during", where: "in", when: "on" }; // What can be set for all, with its usual preposition.
const UNSET = { event: "", where: "in [place]", when: "on [date]" };
const KEYS = [..."1234567890"];
const KEPT_DAYS = 90;
let shown = photos[0];

// ---- Storage. Each photo has its own key, which is read before every change, so two tabs never undo each other.

const unstored = new Map(); // What the browser refused to keep.
const keyOf = (name) => `joganic ${common.article_id} ${name}`;

function stored(key) {
  try {
    return unstored.get(key) ?? JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function storedKeys() {
  try {
    return Object.keys(localStorage).filter((key) => key.startsWith("joganic story-"));
  } catch {
    return [];
  }
}

// If the storage is full, make room by dropping what was written for other stories long ago.
function store(key, value) {
  const stamped = { ...value, time: Date.now() };
  for (const isRetry of [false, true]) {
    try {
      if (isRetry) {
        const isOld = (other) => !other.startsWith(keyOf("")) && stored(other)?.time < Date.now() - KEPT_DAYS * 864e5;
        storedKeys().filter(isOld).forEach((other) => localStorage.removeItem(other));
      }
      localStorage.setItem(key, JSON.stringify(stamped));
      unstored.delete(key);
      return;
    } catch {
      unstored.set(key, stamped);
    }
  }
}

// ---- The work on one photo.

const textOf = (parts) => parts.map((part) => part.text).join("");
const isTyped = (parts) => parts.some((part) => part.typed);
const forAll = () => stored(keyOf("all")) ?? {};

function workOf(photo) {
  const [draft] = photo.drafts;
  const untouched = { parts: withSlots(draft.parts, forAll()), checks: draft.checks, alt: photo.altText, earlier: [] };
  return stored(keyOf(photo.row.id)) ?? untouched;
}

// Say why a caption cannot be approved. A stray square bracket is a blank that was half filled.
function whyUnfinished(text) {
  if (!/[\p{L}\p{N}]/u.test(text)) return "Write a caption";
  if (BLANK.test(text)) return `Fill in ${[...new Set(text.match(new RegExp(BLANK, "g")))].join(", ")}`;
  const hasBracket = /[[\]]/.test(text.replace(new RegExp(review.mayHaveBrackets, "g"), ""));
  return hasBracket ? "Take out the square brackets" : null;
}

// An approval holds for the pixels that were on screen, and for no later version of them.
const isApproved = (photo) => workOf(photo).approvedFor === photo.row.picture_key;

// Store a change. It ends any approval, and wording that was approved or typed is kept among the earlier ones.
function change(photo, changes, { isTyping = false } = {}) {
  const work = workOf(photo);
  const text = textOf(work.parts);
  const isTypingReplaced = changes.parts && !isTyping && isTyped(work.parts);
  const earlier = work.approvedFor || isTypingReplaced ? [...new Set([text, ...work.earlier])] : work.earlier;
  if (!(isTyping && photo.isTyping)) photo.undos.push(work);
  photo.isTyping = isTyping;
  store(keyOf(photo.row.id), { ...work, name: photo.name, earlier, approvedFor: null, ...changes });
}

// Undo brings back the words, but never an approval. What it removes stays among the earlier wordings.
function undo() {
  const previous = shown.undos.pop();
  const remaining = [...shown.undos];
  if (previous?.slot) setForAll(previous.kind, previous.slot.phrase, previous.slot.sentence);
  else if (previous) change(shown, { parts: previous.parts, checks: previous.checks, alt: previous.alt });
  shown.undos = remaining;
  render();
}

// Return the parts for a text that the editor has changed. The parts that the change touched become the editor's.
function edited(parts, text) {
  const old = textOf(parts);
  const most = Math.min(old.length, text.length);
  let start = 0;
  let tail = 0;
  while (start < most && old[start] === text[start]) start += 1;
  while (tail < most - start && old.at(-1 - tail) === text.at(-1 - tail)) tail += 1;
  const before = [];
  const after = [];
  let offset = 0;
  for (const part of parts) {
    const end = offset + part.text.length;
    if (end < start || (end === start && !part.typed)) before.push(part);
    else if (offset >= old.length - tail && !part.typed) after.push(part);
    else if (offset > old.length - tail) after.push(part);
    offset = end;
  }
  const typed = text.slice(textOf(before).length, text.length - textOf(after).length);
  return [...before, { text: typed, source: YOU, typed: true }, ...after];
}

// ---- Slots: the event, place and date that are set once for all, and the blank for a name.

// Put the phrases of `slots` into a caption: in place of blanks, and of whatever was set for all before.
function withSlots(parts, slots) {
  const result = parts.map((part) => ({ ...part }));
  for (const kind of Object.keys(SLOTS).filter((name) => slots[name])) {
    const isOpen = (part) => part.kind === kind && (part.lead || kind === "event" || BLANK.test(part.text));
    let index = result.findIndex(isOpen);
    if (index < 0 && kind === "event") index = openEventSlot(result);
    if (index < 0) continue;
    const part = result[index];
    const glue = result[index - 1];
    if (!part.lead) { // The part takes in the space before it, so that both can be left out.
      part.lead = glue && !glue.kind && /^,? $/.test(glue.text) ? glue.text : " ";
      if (glue?.text.endsWith(part.lead)) glue.text = glue.text.slice(0, -part.lead.length);
    }
    Object.assign(part, { source: YOU, sentence: undefined }, slots[kind]);
  }
  return punctuated(result);
}

// A draft has no blank for an event. Make a slot before its place or date, and return its index.
function openEventSlot(parts) {
  const index = parts.findIndex((part) => part.kind === "where" || part.kind === "when");
  if (index < 1) return -1;
  const start = parts[index].lead ? index : index - 1;
  if (parts[start].kind && !parts[start].lead) return -1;
  parts.splice(start, 0, { kind: "event", text: "", lead: " " });
  return start;
}

// Write out the slots' phrases. "in Tulsa, Okla." needs a comma if the sentence goes on, and no second full stop.
function punctuated(parts) {
  for (let index = parts.length - 1; index >= 0; index -= 1) {
    const part = parts[index];
    if (!part.lead) continue;
    const needsComma = part.phrase.includes(",") && /^ \p{Ll}/u.test(textOf(parts.slice(index + 1)));
    part.text = part.phrase && `${part.lead}${part.phrase}${needsComma ? "," : ""}`;
  }
  parts.forEach((part, index) => {
    if (part.isStop || (!part.kind && !part.typed && part.text === ".")) {
      Object.assign(part, { isStop: true, text: textOf(parts.slice(0, index)).endsWith(".") ? "" : "." });
    }
  });
  return parts;
}

// An empty phrase leaves the slot out.
function setForAll(kind, phrase, sentence) {
  const slot = { phrase, sentence };
  const undos = [...shown.undos, { kind, slot: forAll()[kind] ?? { phrase: UNSET[kind] } }];
  store(keyOf("all"), { ...forAll(), [kind]: slot });
  for (const photo of usable.filter((other) => stored(keyOf(other.row.id)) && !isApproved(other))) {
    const work = workOf(photo);
    const parts = withSlots(work.parts, { [kind]: slot });
    if (work.approvedFor) change(photo, { parts }); // It was approved for an earlier picture, and is worth keeping.
    else store(keyOf(photo.row.id), { ...work, parts });
  }
  shown.undos = undos;
  shown.isTyping = false;
}

function withPreposition(kind, words) {
  if (!words || /^(in|at|on|near|outside|inside|during|before|after|last|this|aboard) /i.test(words)) return words;
  return `${kind === "where" && words.startsWith("the ") ? "at" : SLOTS[kind]} ${words}`;
}

function withName(parts, person) {
  const index = parts.findIndex((part) => part.text.includes("[name]"));
  const [before, after] = parts[index].text.split(/\[name\](.*)/s);
  const name = { text: person.name, kind: "who", source: YOU, sentence: person.sentence };
  const pieces = [{ ...parts[index], text: before }, name, { ...parts[index], text: after }];
  return parts.toSpliced(index, 1, ...pieces.filter((piece) => piece.text));
}

// Answer "Who is this?". A blank among the editor's words, or beside another name, is filled with the name alone.
// Otherwise the whole draft for that person is put in, since a title or a verb may belong to someone else.
function choosePerson(person) {
  const { parts } = workOf(shown);
  const hasName = parts.some((part) => part.kind === "who" && part.source === YOU);
  if (textOf(parts).includes("[name]") && (isTyped(parts) || hasName || !person.draft)) {
    change(shown, { parts: withName(parts, person) });
  } else if (person.draft) {
    const isName = (part) => part.kind === "who" && part.source;
    const chosen = (part) => (isName(part) ? { ...part, source: YOU, sentence: person.sentence } : part);
    const checks = person.draft.checks.filter((check) => !/^(No witness names|Unsure who)/.test(check));
    startFrom({ parts: person.draft.parts.map(chosen), checks });
  } else {
    const plain = { parts: [{ text: "[name]" }, { text: " is pictured." }], checks: [] };
    const draft = shown.drafts.find((other) => textOf(other.parts).includes("[name]")) ?? plain;
    startFrom({ ...draft, parts: withName(draft.parts, person) });
  }
}

function startFrom(draft) {
  change(shown, { parts: withSlots(draft.parts, forAll()), checks: draft.checks });
}

function addPerson(name) {
  store(keyOf("all"), { ...forAll(), people: [...new Set([name, ...forAll().people ?? []])] });
  choosePerson({ name });
}

// ---- Checks.

const wordsOf = (text) => text.match(/\p{L}[\p{L}\p{M}]*(?:['’-]\p{Lu}[\p{L}\p{M}]*)*/gu) ?? [];
const folded = (word) => word.normalize("NFD").replace(/[\p{M}'’-]/gu, "").toLowerCase();
const storyText = `${common.headline ?? ""}\n${common.article}`;
const isCapitalised = (word) => /^\p{Lu}./u.test(word);
const peoplesWords = wordsOf(review.people.join(" "));
const storyNames = [...new Set([...peoplesWords, ...wordsOf(storyText).filter(isCapitalised)])];

// Return the number of letters to add, drop, change or swap to make one word into another.
function editDistance(first, second) {
  const table = [Array.from({ length: second.length + 1 }, (_, column) => column)];
  for (let row = 1; row <= first.length; row += 1) {
    table[row] = [row];
    for (let column = 1; column <= second.length; column += 1) {
      const changed = table[row - 1][column - 1] + (first[row - 1] === second[column - 1] ? 0 : 1);
      const isSwap = row > 1 && first[row - 1] === second[column - 2] && first[row - 2] === second[column - 1];
      const swapped = isSwap ? table[row - 2][column - 2] + 1 : Infinity;
      table[row][column] = Math.min(changed, swapped, table[row - 1][column] + 1, table[row][column - 1] + 1);
    }
  }
  return table[first.length][second.length];
}

// Check the capitalised words of a caption that are in neither the story, the photo's tags nor its drafts.
function spellingChecks(photo, text) {
  const drafts = [...photo.drafts, ...photo.choices.map((choice) => choice.draft)].map((draft) => textOf(draft.parts));
  const sources = [storyText, ...Object.values(photo.tags), ...drafts].join("\n");
  const known = new Set(wordsOf(sources).map((word) => word.toLowerCase().replaceAll("’", "'")));
  const isKnown = (word) => known.has(word.toLowerCase().replaceAll("’", "'"));
  const checks = [];
  for (const word of new Set(wordsOf(text).filter((other) => isCapitalised(other) && !isKnown(other)))) {
    const opensSentence = new RegExp(`(^|[.!?]["”]? )["“]?${word}(?! \\p{Lu})`, "u").test(text);
    const candidates = opensSentence ? peoplesWords : storyNames;
    const near = candidates.find((name) => editDistance(folded(word), folded(name)) <= (word.length > 6 ? 2 : 1));
    if (near) checks.push(`“${word}”: the story spells it “${near}”`);
    else if (!opensSentence) checks.push(`Not in the story: ${word}`);
  }
  const names = review.people.map((name) => name.split(" ")).filter((name) => name.length > 1);
  const mixed = new Set(names.flatMap((first) => names.map((second) => `${first[0]} ${second.at(-1)}`)));
  const real = new Set(names.map((name) => `${name[0]} ${name.at(-1)}`));
  const isWrong = (name) => text.includes(name) && !sources.includes(name) && !real.has(name);
  return [...checks, ...[...mixed].filter(isWrong).map((name) => `“${name}” joins two people's names`)];
}

// A draft's own warning stays only while the words that it is about are still in the caption.
function checksOf(photo, work) {
  const text = textOf(work.parts);
  const applies = (check) => {
    if (/^(Fill in|It is over)/.test(check)) return false;
    const [, quoted, listed] = /['"](.+)['"]|: (.+)$/.exec(check) ?? [];
    return !isTyped(work.parts) || text.includes(quoted ?? listed ?? "\0");
  };
  return [
    whyUnfinished(text),
    work.approvedFor && !isApproved(photo) && "The picture has changed since this was approved. Check it again",
    review.limit && lengthOf(work.parts) > review.limit && `It is over ${review.limit} characters`,
    ...spellingChecks(photo, text),
    ...work.checks.filter(applies),
    ...photo.checks,
  ].filter(Boolean);
}

const lengthOf = (parts) => [...textOf(parts.filter((part) => part.kind !== "credit"))].length;

// ---- Sheets.

// Wording that is not approved is saved under `draft`, so that it is neither lost nor embedded.
function sheetRows() {
  return photos.map((photo) => {
    if (photo.reason) return { ...common, ...photo.row };
    const work = workOf(photo);
    const text = textOf(work.parts).trim();
    const cells = isApproved(photo) ? { caption: text } : { caption: "", draft: text };
    return { ...common, ...photo.row, ...cells, alt_text: work.alt.trim() };
  });
}

function sheetState() {
  return JSON.stringify(sheetRows().map((row) => [row.picture_key, row.caption, row.draft, row.alt_text]));
}

// The name has the story and the time, so that no download is ever taken for an older one or another story's.
function save() {
  const story = folded(review.title).match(/[\p{L}\p{N}]+/gu)?.slice(0, 5).join("-").slice(0, 50) ?? "story";
  const now = new Date(Date.now() - new Date().getTimezoneOffset() * 6e4).toISOString();
  const name = `${story}-${now.slice(0, 10)}-${now.slice(11, 19).replaceAll(":", "")}.csv`;
  saveCsv(name, [review.columns, ...sheetRows().map((row) => review.columns.map((column) => row[column]))]);
  store(keyOf("saved"), { state: sheetState() });
  const command = `joganic finish ~/Downloads/${name} --out captioned/`;
  const next = usable.some(isApproved) ? `Next: ${command}` : "Nothing in it is approved.";
  render(`Saved as ${name}. ${next}`);
}

function parseCsv(text) {
  const delimiter = /image"?([,;\t])|([,;\t])"?image/i.exec(text)?.slice(1).find(Boolean) ?? ",";
  const cell = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|([^${delimiter}\\r\\n]*))(${delimiter}|\\r\\n?|\\n|$)`, "gy");
  const rows = [[]];
  for (const [, quoted, plain, end] of text.matchAll(cell)) {
    const content = quoted?.replaceAll('""', '"') ?? plain;
    rows.at(-1).push(content.replace(/^'(?='*\s*[=+\-@＝＋－＠])/, "").trim());
    if (end !== delimiter) rows.push([]);
  }
  const hasColumn = (row, name) => row.some((heading) => heading.toLowerCase() === name);
  const header = rows.find((row) => hasColumn(row, "image") && hasColumn(row, "caption"));
  const named = (row) => Object.fromEntries(header.map((name, index) => [name.toLowerCase(), row[index] ?? ""]));
  return header ? rows.filter((row) => row !== header).map(named) : [];
}

// Take a row's wording. A caption in a sheet is approved, for the picture that the row names.
function takeRow(photo, row, changes = {}) {
  const text = row.caption || row.draft;
  const work = workOf(photo);
  const isUntouched = !row.caption && (!text || text === textOf(photo.drafts[0].parts));
  const parts = isUntouched || text === textOf(work.parts) ? work.parts : [{ text, source: "your sheet", typed: true }];
  const approvedFor = row.caption && !whyUnfinished(row.caption) ? row.picture_key : null;
  const alt = row.alt_text ?? work.alt;
  if (!isUntouched) change(photo, { parts, alt, approvedFor, ...changes });
  else if (alt !== photo.altText && alt !== work.alt) change(photo, { alt, ...changes });
}

async function loadSheet(file) {
  const text = await file.text();
  if (text.includes("\ufffd")) return render(`${file.name} is not in UTF-8. Save it as CSV UTF-8.`);
  const rows = parseCsv(text).filter(isThisStory);
  let count = 0;
  for (const photo of usable) {
    const withSame = (column) => rows.find((row) => row[column] === photo.row[column]);
    const row = withSame("id") ?? withSame("picture_key");
    if (row) {
      takeRow(photo, row);
      count += 1;
    }
  }
  if (!count) return render(`${file.name} has none of this story's photos.`);
  return render(`Loaded ${count} of ${usable.length} photos from ${file.name}.`);
}

// A sheet from another folder has another id for the story. It is the same one if most of its paragraphs are here.
function isThisStory(row) {
  const paragraphs = (row.article ?? "").split(/[\r\n]+/);
  const shared = paragraphs.filter((paragraph) => paragraph && common.article.includes(paragraph));
  return !row.article_id || row.article_id === common.article_id || shared.length >= paragraphs.length / 2;
}

// What the editor wrote in the desk's own sheet is taken once. If the page's work is newer, it is only offered.
function takeDeskSheet() {
  for (const photo of usable.filter((other) => other.editedAt)) {
    const work = workOf(photo);
    const text = photo.row.caption || photo.row.draft;
    const seen = JSON.stringify([text, photo.row.alt_text]);
    if (work.seen === seen) continue;
    const isPageNewer = work.time > photo.editedAt * 1000;
    if (isPageNewer) store(keyOf(photo.row.id), { ...work, seen, earlier: [text, ...work.earlier] });
    else takeRow(photo, photo.row, { seen });
  }
}

function figureHtml(photo, work) {
  const escaped = (text) => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
  const text = textOf(work.parts).trim();
  const credit = photo.row.credit || photo.tags.Credit;
  const hasCredit = work.parts.some((part) => part.kind === "credit") || text.includes(credit);
  const byline = credit && !hasCredit ? ` <span class="credit">${escaped(credit)}</span>` : "";
  const image = `<img src="${escaped(encodeURIComponent(photo.name))}" alt="${escaped(work.alt.trim())}">`;
  return `<figure>\n  ${image}\n  <figcaption>${escaped(text)}${byline}</figcaption>\n</figure>`;
}

// ---- Drawing the page.

// Return a handler for a click that changes the work. The keys then work again at once.
const acting = (action) => () => {
  action();
  render();
  byId("editor").focus({ preventScroll: true });
};

function textInput(placeholder, action) {
  const input = make("input", { placeholder, ariaLabel: placeholder });
  input.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing && input.value.trim()) acting(() => action(input.value.trim()))();
  };
  return input;
}

// An answer's number is its key. Only the question at the top has numbers, so `key` may be missing.
function answerButton(label, sentence, key, action) {
  const number = key === undefined ? "" : make("kbd", {}, key);
  return make("button", { title: sentence ?? "", value: key ?? "", onclick: acting(action) }, number, label);
}

function whoQuestion(keys) {
  const added = (forAll().people ?? []).map((name) => ({ name }));
  const people = [...added, ...shown.choices];
  const named = workOf(shown).parts.filter((part) => part.kind === "who").map((part) => part.text);
  const answers = people.map((person, index) => {
    const button = answerButton(person.name, person.sentence, keys[index], () => choosePerson(person));
    button.setAttribute("aria-pressed", named.includes(person.name));
    return button;
  });
  const input = textInput("Add a person", addPerson);
  input.setAttribute("list", "story-people");
  const list = make("datalist", { id: "story-people" }, ...review.people.map((value) => make("option", { value })));
  return [make("h3", {}, "Who is this?"), make("div", { className: "answers" }, ...answers, input, list)];
}

function slotQuestion(kind) {
  const [word, noun] = kind === "where" ? ["Where", "place"] : ["When", "date"];
  const answers = review.phrases[kind].map(({ phrase, sentence }, index) => (
    answerButton(phrase, sentence, KEYS[index], () => setForAll(kind, phrase, sentence))
  ));
  const leaveOut = answerButton("Leave it out", "", "0", () => setForAll(kind, ""));
  const input = textInput(`Another ${noun}`, (words) => setForAll(kind, withPreposition(kind, words)));
  const heading = make("h3", {}, `${word} was this? Your answer fills the blank in every photo.`);
  return [heading, make("div", { className: "answers" }, ...answers, leaveOut, input)];
}

const definitions = (pairs) => pairs.flatMap(([term, meaning]) => [make("dt", {}, term), make("dd", {}, meaning)]);

function sourceOf(part) {
  if (BLANK.test(part.text) && !part.typed) return "no source";
  const quotation = part.sentence && !part.text.includes(part.sentence) ? `: “${part.sentence}”` : "";
  if (part.source === YOU && quotation) return `you, from the story${quotation}`;
  return `${part.source ?? "plain wording, with no source"}${quotation}`;
}

// Return the editor's wordings for photos that are not on this page: those that have left this story, and this page's
// own photos in other stories.
function wordingsElsewhere() {
  const ownKeys = new Set(usable.map((photo) => keyOf(photo.row.id)));
  const isRelated = (key) => key.startsWith(keyOf("")) || usable.some((photo) => key.endsWith(photo.row.id));
  return storedKeys().filter((key) => isRelated(key) && !ownKeys.has(key)).flatMap((key) => {
    const work = stored(key);
    if (!work?.parts) return [];
    const latest = work.approvedFor || isTyped(work.parts) ? [textOf(work.parts)] : [];
    return [...latest, ...work.earlier].map((text) => ({ key, name: work.name, text }));
  });
}
const elsewhere = wordingsElsewhere();

function alternatives(photo, work) {
  const related = elsewhere.filter((other) => other.key.endsWith(photo.row.id) || other.name === photo.name);
  const earlier = [...work.earlier, ...related.map((other) => other.text)].map((text) => (
    { parts: [{ text, source: "you, earlier", typed: true }], checks: [], label: "Earlier: " }
  ));
  const isChoice = (draft) => photo.choices.some((choice) => textOf(choice.draft.parts) === textOf(draft.parts));
  const byText = new Map([...photo.drafts.filter((draft) => !isChoice(draft)), ...earlier].map((draft) => (
    [textOf(withSlots(draft.parts, forAll())), draft]
  )));
  byText.delete(textOf(work.parts));
  return [...byText].map(([text, draft]) => (
    make("button", { onclick: acting(() => startFrom(draft)) }, draft.label ?? "", text)
  ));
}

function renderWork(photo) {
  const work = workOf(photo);
  const text = textOf(work.parts);
  if (byId("caption").value !== text) byId("caption").value = text;
  if (byId("alt").value !== work.alt) byId("alt").value = work.alt;
  const openSlot = work.parts.find((part) => part.kind in review.phrases && BLANK.test(part.text));
  const asksWho = !openSlot || text.includes("[name]");
  byId("question").replaceChildren(...asksWho ? whoQuestion(KEYS) : slotQuestion(openSlot.kind));
  byId("who-else").replaceChildren(...asksWho ? [] : whoQuestion([]));
  byId("length").textContent = `${lengthOf(work.parts)}${review.limit ? ` of ${review.limit}` : ""} characters`;
  byId("checks").replaceChildren(...checksOf(photo, work).map((check) => make("li", {}, check)));
  for (const id of ["approve", "copy", "figure"]) byId(id).disabled = Boolean(whyUnfinished(text));
  byId("withdraw").hidden = !isApproved(photo);
  byId("undo").disabled = !photo.undos.length;
  const parts = work.parts.filter((part) => (part.kind || part.source) && part.text.trim());
  const sources = parts.map((part) => [part.text.replace(/^[, ]+/, ""), sourceOf(part)]);
  byId("sources").replaceChildren(...definitions(sources));
  byId("others").replaceChildren(...alternatives(photo, work));
  byId("tags").replaceChildren(...definitions(Object.entries(photo.tags)));
}

function render(message = "") {
  const approved = new Set(usable.filter(isApproved));
  const isSaved = approved.size > 0 && stored(keyOf("saved"))?.state === sheetState();
  byId("progress").textContent = `${approved.size} of ${usable.length} approved${isSaved ? ", saved" : ""}`;
  const warning = unstored.size ? "This browser is keeping nothing. Save before you close the page." : "";
  byId("message").textContent = [message, shown.reason, warning].filter(Boolean).join(" ");
  photos.forEach((photo, index) => {
    const thumbnail = byId("strip").children[index];
    thumbnail.classList.toggle("approved", approved.has(photo));
    thumbnail.setAttribute("aria-current", photo === shown);
  });
  byId("name").textContent = shown.name;
  byId("state").textContent = approved.has(shown) ? "Approved" : "Not approved";
  byId("state").className = approved.has(shown) ? "approved" : "";
  for (const kind of Object.keys(SLOTS)) {
    const phrase = forAll()[kind]?.phrase ?? UNSET[kind];
    if (document.activeElement !== byId(kind)) byId(kind).value = phrase === UNSET[kind] ? "" : phrase;
  }
  byId("work").hidden = Boolean(shown.reason);
  if (!shown.reason) renderWork(shown);
  if (message) byId("editor").scrollTop = 0;
}

function show(photo) {
  if (!photo) return;
  shown = photo;
  history.replaceState(null, "", `#${photo.row.id}`);
  // A new element is blank until it has loaded, where the old one would go on showing the last photo.
  byId("photo").replaceWith(make("img", { id: "photo", alt: photo.name, ...photo.preview && { src: photo.preview } }));
  render();
  byId("strip").children[photos.indexOf(photo)].scrollIntoView({ block: "nearest", inline: "nearest" });
  byId("editor").scrollTop = 0;
  byId("editor").focus({ preventScroll: true });
}

// ---- What the editor does.

function isCaptionInView() {
  const caption = byId("caption").getBoundingClientRect();
  const editor = byId("editor").getBoundingClientRect();
  return caption.bottom > editor.top + 20 && caption.top < editor.bottom - 20;
}

// Approve only what can be seen. If another tab has just changed the wording, show that instead.
function approve() {
  const work = workOf(shown);
  const text = textOf(work.parts);
  if (whyUnfinished(text)) return render(`${whyUnfinished(text)} first.`);
  if (!isCaptionInView() || text !== byId("caption").value || work.alt !== byId("alt").value) return show(shown);
  change(shown, { approvedFor: shown.row.picture_key });
  const next = [...usable.slice(usable.indexOf(shown)), ...usable].find((photo) => !isApproved(photo));
  show(next ?? shown);
  if (!next) byId("save").focus();
}

// Put the cursor in the caption, with its first blank selected.
function edit() {
  const box = byId("caption");
  const blank = BLANK.exec(box.value);
  box.focus();
  if (blank) box.setSelectionRange(blank.index, blank.index + blank[0].length);
}

// The full-size copy lies beside the page. If the page was sent on alone, the preview is enlarged instead.
function enlarge() {
  if (shown.reason) return;
  const dialog = byId("zoom");
  const image = make("img", { id: "full-size", alt: shown.name, src: shown.fullSize ?? shown.preview });
  image.onclick = () => dialog.close();
  image.addEventListener("error", () => { image.src = shown.preview; }, { once: true });
  image.onload = () => dialog.scrollTo((image.width - dialog.clientWidth) / 2, (image.height - dialog.clientHeight) / 2);
  byId("full-size").replaceWith(image);
  dialog.showModal();
}

// Go to the story from anywhere above it, and from the story back to the caption.
function toggleStory() {
  const distance = byId("story-section").getBoundingClientRect().top - byId("editor").getBoundingClientRect().top;
  if (distance > 20) byId("story-section").scrollIntoView();
  else byId("editor").scrollTop = 0;
}

// Return what a key does, if anything. In a box for text, only keys that type nothing are commands.
function commandOf(event) {
  const key = event.key.toLowerCase();
  const isInBox = event.target.matches("textarea, input");
  if (event.altKey || event.isComposing) return null;
  if (event.ctrlKey || event.metaKey) {
    const isInInput = event.target.matches("input");
    return { s: save, enter: !shown.reason && !isInInput && approve, z: !isInInput && !event.shiftKey && undo }[key];
  }
  if (isInBox) return key === "escape" && (() => byId("editor").focus({ preventScroll: true }));
  const moves = { arrowleft: -1, arrowright: 1 };
  if (key in moves) return () => show(photos[photos.indexOf(shown) + moves[key]]);
  if (shown.reason) return null;
  if (/^\d$/.test(key)) return () => byId("question").querySelector(`button[value="${key}"]`)?.click();
  return { enter: !event.target.matches("button") && approve, e: edit, z: enlarge, s: toggleStory }[key];
}

addEventListener("keydown", (event) => {
  if (byId("zoom").open) return;
  const command = commandOf(event);
  // A key that is held down must not go on to answer or approve for the next photos.
  const isHeld = event.repeat && (command === approve || /^(Enter|\d)$/.test(event.key));
  if (command || (isHeld && !event.target.matches("textarea"))) event.preventDefault();
  if (command && !isHeld) command();
});

byId("caption").oninput = ({ target }) => {
  change(shown, { parts: edited(workOf(shown).parts, target.value) }, { isTyping: true });
  render();
};
byId("alt").oninput = ({ target }) => {
  change(shown, { alt: target.value }, { isTyping: true });
  render();
};
for (const kind of Object.keys(SLOTS)) {
  byId(kind).onchange = ({ target }) => {
    setForAll(kind, withPreposition(kind, target.value.trim()) || UNSET[kind]);
    render();
  };
}
byId("approve").onclick = (event) => event.detail < 2 && approve(); // A double click would approve the next photo too.
byId("withdraw").onclick = acting(() => change(shown, {}));
byId("undo").onclick = acting(undo);
byId("copy").onclick = () => copy(textOf(workOf(shown).parts).trim(), "The caption");
byId("figure").onclick = () => copy(figureHtml(shown, workOf(shown)), "The figure");
byId("enlarge").onclick = enlarge;
byId("zoom").onclose = () => byId("editor").focus({ preventScroll: true });
byId("save").onclick = save;
byId("load").onchange = async ({ target }) => {
  await loadSheet(target.files[0]);
  target.value = "";
};
addEventListener("storage", () => render());
addEventListener("pageshow", () => render());
addEventListener("beforeunload", (event) => {
  if (unstored.size && stored(keyOf("saved"))?.state !== sheetState()) event.preventDefault();
});

async function copy(text, what) {
  try {
    await navigator.clipboard.writeText(text);
    render(`${what} is copied.`);
  } catch {
    render(`This browser does not allow copying. Select it here: ${text}`);
  }
}

byId("strip").append(...photos.map((photo) => make(
  "button",
  { title: photo.name, tabIndex: -1, onclick: () => show(photo) },
  photo.reason ? "Unusable" : make("img", { loading: "lazy", src: photo.preview, alt: photo.name }),
)));
const orphans = elsewhere.filter((wording) => wording.key.startsWith(keyOf("")));
byId("orphans").append(...definitions(orphans.map((wording) => [wording.name, wording.text])));
takeDeskSheet();
const beforeReload = photos.find((photo) => `#${photo.row.id}` === location.hash);
show(beforeReload ?? usable.find((photo) => !isApproved(photo)) ?? photos[0]);

const { id, questions, photos } = JSON.parse(byId("survey").textContent);
const names = Object.keys(questions);
const captions = photos.flatMap((photo) => photo.captions);
let rater = "";
let answers = {}; // by caption, then by question
let place = 0;
let remembering = true;
let left = new Set(); // the photos that this rater has moved on from

// A browser may refuse storage. Rating then goes on, with a warning.
function stored(key, value, storage = "localStorage") {
  try {
    if (value !== undefined) window[storage].setItem(`joganic ${id} ${key}`, JSON.stringify(value));
    return JSON.parse(window[storage].getItem(`joganic ${id} ${key}`));
  } catch {
    remembering = false;
    return null;
  }
}

// As `joganic ratings` does, take names that differ only in case or spacing for one person's.
const answersKey = () => `answers ${rater.toLowerCase().replace(/\s+/g, " ")}`;

// Another tab may have added or changed some.
function takeInStored() {
  for (const [item, given] of Object.entries(stored(answersKey()) ?? {})) answers[item] = { ...answers[item], ...given };
}

const isRated = (caption) => names.every((name) => answers[caption.item]?.[name]);
const firstUnfinished = () => photos.findIndex((photo) => !photo.captions.every(isRated));

function showProgress() {
  const done = `${captions.filter(isRated).length} of ${captions.length} captions rated.`;
  const warning = remembering ? "" : " This browser keeps nothing: save your answers before you close the page.";
  const next = firstUnfinished() < 0 ? " Finished: now save."
    : place === photos.length - 1 && photos[place].captions.every(isRated) ? " Some were skipped: choose First unfinished." : "";
  for (const group of document.querySelectorAll("fieldset")) {
    const isPassed = left.has(place) || group.compareDocumentPosition([...document.querySelectorAll(":checked")].at(-1) ?? group) & Node.DOCUMENT_POSITION_FOLLOWING;
    group.classList.toggle("skipped", Boolean(isPassed) && !group.querySelector(":checked"));
  }
  byId("progress").textContent = rater ? done + next + warning : "Type your name and press Enter to begin.";
  byId("save").disabled = !rater;
  byId("unfinished").disabled = firstUnfinished() < 0;
}

function question(item, name) {
  const choices = questions[name].answers.map((words, index) => {
    const checked = answers[item]?.[name] === index + 1;
    const input = make("input", { type: "radio", name: `${item} ${name}`, value: index + 1, checked });
    return make("label", {}, input, ` ${index + 1}. ${words}`);
  });
  return make("fieldset", {}, make("legend", {}, questions[name].asks), ...choices);
}

function show(number) {
  place = number;
  const photo = photos[place];
  byId("work").hidden = !rater;
  byId("place").textContent = `Photo ${place + 1} of ${photos.length}`;
  byId("photo").src = photo.image;
  byId("headline").textContent = photo.headline;
  byId("story").textContent = photo.story;
  byId("story").scrollTop = 0;
  byId("captions").replaceChildren(...photo.captions.map(({ item, text }, index) => make(
    "section", { className: "rated" }, make("h3", {}, `Caption ${index + 1}`), make("blockquote", {}, text),
    make("div", { className: "questions" }, ...names.map((name) => question(item, name))),
  )));
  byId("previous").disabled = place === 0;
  byId("next").disabled = place === photos.length - 1;
  showProgress();
}

function begin(name) {
  rater = byId("rater").value = name.trim();
  stored("rater", rater, "sessionStorage"); // this tab's own, so that no one opens on another's work
  answers = {};
  left = new Set();
  takeInStored();
  show(Math.max(0, firstUnfinished()));
}

function go(number) {
  left.add(place);
  show(number);
  byId("place").focus();
}

byId("captions").onchange = ({ target }) => {
  const [item, name] = target.name.split(" ");
  takeInStored();
  (answers[item] ??= {})[name] = Number(target.value);
  stored(answersKey(), answers);
  showProgress();
};
byId("save").onclick = () => {
  takeInStored();
  const rows = Object.entries(answers).map(([item, given]) => [id, rater, item, ...names.map((name) => given[name])]);
  saveCsv(`ratings-${rater.replace(/[^\p{L}\p{N}]+/gu, "-")}.csv`, [["survey", "rater", "item", ...names], ...rows]);
};
byId("rater").onchange = () => begin(byId("rater").value);
byId("previous").onclick = () => go(place - 1);
byId("next").onclick = () => go(place + 1);
byId("unfinished").onclick = () => go(firstUnfinished());
window.onstorage = () => {
  takeInStored();
  show(place);
};
begin(stored("rater", undefined, "sessionStorage") ?? "");

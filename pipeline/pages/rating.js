// The rating page. Its data comes from rating/survey.py, and rating/answers.py reads the file that it saves.
const survey = JSON.parse(byId("survey").textContent);
const photos = survey.photos;
const questionNames = Object.keys(survey.questions);
const allCaptions = photos.flatMap((photo) => photo.captions);
let rater = "";
let answers = {}; // by the caption's item, and then by the question's name
let place = 0; // the number of the photo that is shown
let visited = new Set(); // the numbers of the photos that this rater has moved on from
let storageWorks = true;

// Keeping answers. A browser may refuse storage, and rating then goes on with a warning.

function load(storage, key) {
  try {
    return JSON.parse(window[storage].getItem(`joganic ${survey.id} ${key}`));
  } catch {
    storageWorks = false;
    return null;
  }
}

function store(storage, key, value) {
  try {
    window[storage].setItem(`joganic ${survey.id} ${key}`, JSON.stringify(value));
  } catch {
    storageWorks = false;
  }
}

// As in `joganic ratings`, names that differ only in case or spacing are one person's.
const answersKey = () => `answers ${rater.toLowerCase().replace(/\s+/g, " ")}`;

// Take in the answers that another tab may have added or changed.
function mergeStoredAnswers() {
  const stored = load("localStorage", answersKey()) ?? {};
  for (const [item, given] of Object.entries(stored)) answers[item] = { ...answers[item], ...given };
}

function recordAnswer(input) {
  const [item, question] = input.name.split(" ");
  mergeStoredAnswers();
  answers[item] = { ...answers[item], [question]: Number(input.value) };
  store("localStorage", answersKey(), answers);
  showProgress();
}

function saveAnswers() {
  mergeStoredAnswers();
  const rows = [["survey", "rater", "item", ...questionNames]];
  for (const [item, given] of Object.entries(answers)) {
    rows.push([survey.id, rater, item, ...questionNames.map((question) => given[question])]);
  }
  const safeName = rater.replace(/[^\p{L}\p{N}]+/gu, "-"); // "Ann O'Neil" becomes "Ann-O-Neil"
  saveCsv(`ratings-${safeName}.csv`, rows);
}

// Showing a photo and the progress

const isRated = (caption) => questionNames.every((question) => answers[caption.item]?.[question]);
const isFinished = (photo) => photo.captions.every(isRated);
const firstUnfinished = () => photos.findIndex((photo) => !isFinished(photo)); // -1 if there is none

function progressText() {
  if (!rater) return "Type your name and press Enter to begin.";
  let text = `${allCaptions.filter(isRated).length} of ${allCaptions.length} captions rated.`;
  if (photos.every(isFinished)) {
    text += " Finished: now save.";
  } else if (place === photos.length - 1 && isFinished(photos[place])) {
    text += " Some were skipped: choose First unfinished.";
  }
  if (!storageWorks) text += " This browser keeps nothing: save your answers before you close the page.";
  return text;
}

// A question counts as skipped once the rater has answered a later one, or has left the photo.
function markSkippedQuestions() {
  const groups = [...document.querySelectorAll("fieldset")];
  const isAnswered = (group) => group.querySelector(":checked") !== null;
  const reached = visited.has(place) ? groups.length : groups.findLastIndex(isAnswered);
  groups.forEach((group, number) => group.classList.toggle("skipped", number < reached && !isAnswered(group)));
}

function showProgress() {
  markSkippedQuestions();
  byId("progress").textContent = progressText();
  byId("save").disabled = !rater;
  byId("unfinished").disabled = photos.every(isFinished);
}

function questionGroup(item, question) {
  const choices = survey.questions[question].answers.map((words, index) => {
    const value = index + 1;
    const checked = answers[item]?.[question] === value;
    const input = make("input", { type: "radio", name: `${item} ${question}`, value, checked });
    return make("label", {}, input, ` ${value}. ${words}`);
  });
  return make("fieldset", {}, make("legend", {}, survey.questions[question].asks), ...choices);
}

function captionSection({ item, text }, index) {
  const groups = questionNames.map((question) => questionGroup(item, question));
  const heading = make("h3", {}, `Caption ${index + 1}`);
  const questions = make("div", { className: "questions" }, ...groups);
  return make("section", { className: "rated" }, heading, make("blockquote", {}, text), questions);
}

function showPhoto(number) {
  place = number;
  const photo = photos[place];
  byId("work").hidden = !rater;
  byId("place").textContent = `Photo ${place + 1} of ${photos.length}`;
  byId("photo").src = photo.image;
  byId("headline").textContent = photo.headline;
  byId("story").textContent = photo.story;
  byId("story").scrollTop = 0;
  byId("captions").replaceChildren(...photo.captions.map(captionSection));
  byId("previous").disabled = place === 0;
  byId("next").disabled = place === photos.length - 1;
  showProgress();
}

function goToPhoto(number) {
  visited.add(place);
  showPhoto(number);
  byId("place").focus();
}

function beginAs(name) {
  rater = name.trim();
  byId("rater").value = rater;
  store("sessionStorage", "rater", rater); // only this tab remembers it, so that no one opens on another's work
  answers = {};
  visited = new Set();
  mergeStoredAnswers();
  showPhoto(Math.max(0, firstUnfinished()));
}

byId("captions").onchange = (event) => recordAnswer(event.target);
byId("save").onclick = saveAnswers;
byId("rater").onchange = () => beginAs(byId("rater").value);
byId("previous").onclick = () => goToPhoto(place - 1);
byId("next").onclick = () => goToPhoto(place + 1);
byId("unfinished").onclick = () => goToPhoto(firstUnfinished());
window.onstorage = () => {
  mergeStoredAnswers();
  showPhoto(place);
};
beginAs(load("sessionStorage", "rater") ?? "");

// The rating page. Its data comes from rating/survey.py, and rating/answers.py reads the file that it saves.
const survey = JSON.parse(byId("survey").textContent);
const photos = survey.photos;
const questionNames = Object.keys(survey.questions);
const allCaptions = photos.flatMap((photo) => photo.captions);
let rater = "";
let answers = {}; // for each caption's item: the answer to each question, and the `time` of the last change
let formerName = ""; // the name before it was last changed, which may have been only to correct it
const answersByRater = {}; // so that a change of name loses nothing, even without storage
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
const answersKey = (name) => `answers ${name.toLowerCase().replace(/\s+/g, " ")}`;

// Where both have an answer, the newer counts. What is stored is the older one if the storage has filled up.
function mergeAnswers(others) {
  for (const [item, theirs] of Object.entries(others)) {
    const ours = answers[item] ?? { time: "" };
    answers[item] = theirs.time > ours.time ? { ...ours, ...theirs } : { ...theirs, ...ours };
  }
}

// Take in the answers that another tab may have added or changed.
const mergeStoredAnswers = () => mergeAnswers(load("localStorage", answersKey(rater)) ?? {});

function recordAnswer(input) {
  const [item, question] = input.name.split(" ");
  mergeStoredAnswers();
  answers[item] = { ...answers[item], [question]: Number(input.value), time: new Date().toISOString() };
  store("localStorage", answersKey(rater), answers);
  showAnswers();
}

// The former name keeps its answers until they are safely stored under the new one.
function claimFormerAnswers() {
  mergeAnswers(answersByRater[answersKey(formerName)]);
  delete answersByRater[answersKey(formerName)];
  store("localStorage", answersKey(rater), answers);
  if (storageWorks) store("localStorage", answersKey(formerName), {});
  formerName = "";
  showPhoto(Math.max(0, firstUnfinished()));
}

function saveAnswers() {
  mergeStoredAnswers();
  const rows = [["survey", "rater", "item", ...questionNames, "time"]];
  for (const [item, given] of Object.entries(answers)) {
    rows.push([survey.id, rater, item, ...questionNames.map((question) => given[question]), given.time]);
  }
  const safeName = rater.replace(/[^\p{L}\p{N}]+/gu, "-"); // "Ann O'Neil" becomes "Ann-O-Neil"
  saveCsv(`ratings-${safeName}.csv`, rows);
}

// Showing a photo and the progress

const hasAnswers = () => Object.keys(answers).length > 0;
const isRated = (caption) => questionNames.every((question) => answers[caption.item]?.[question]);
const isFinished = (photo) => photo.captions.every(isRated);
const firstUnfinished = () => photos.findIndex((photo) => !isFinished(photo)); // -1 if there is none

function progressText() {
  if (!rater) return "Type your name and press Enter to begin.";
  const count = `${allCaptions.filter(isRated).length} of ${allCaptions.length} captions rated.`;
  if (photos.every(isFinished)) return `${count} Finished: now save.`;
  if (place === photos.length - 1 && isFinished(photos[place])) return `${count} Some were skipped.`;
  return storageWorks ? count : `${count} Save before you leave.`;
}

// A question counts as skipped once the rater has answered a later one, or has left the photo.
function markSkippedQuestions() {
  const groups = [...document.querySelectorAll("fieldset")];
  const isAnswered = (group) => group.querySelector(":checked") !== null;
  const reached = visited.has(place) ? groups.length : groups.findLastIndex(isAnswered);
  groups.forEach((group, number) => group.classList.toggle("skipped", number < reached && !isAnswered(group)));
}

// This changes no element of the form, so the scroll position and the focus stay as they are.
function showAnswers() {
  for (const input of byId("captions").querySelectorAll("input")) {
    const [item, question] = input.name.split(" ");
    input.checked = answers[item]?.[question] === Number(input.value);
  }
  markSkippedQuestions();
  byId("progress").textContent = progressText();
  byId("save").disabled = !hasAnswers();
  byId("no-storage").hidden = storageWorks;
  byId("former").hidden = !formerName || !rater;
  byId("former").firstChild.textContent = `The answers given as “${formerName}” are kept under that name.`;
  byId("unfinished").disabled = photos.every(isFinished);
}

function questionGroup(item, question) {
  const choices = survey.questions[question].answers.map((words, index) => {
    const input = make("input", { type: "radio", name: `${item} ${question}`, value: index + 1 });
    return make("label", {}, input, ` ${index + 1}. ${words}`);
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
  showAnswers();
}

function goToPhoto(number) {
  visited.add(place);
  showPhoto(number);
  byId("place").focus();
}

function beginAs(name) {
  if (hasAnswers()) formerName = rater;
  rater = name.trim();
  if (answersKey(rater) === answersKey(formerName)) formerName = "";
  answersByRater[answersKey(rater)] ??= {};
  answers = answersByRater[answersKey(rater)];
  visited = new Set();
  byId("rater").value = rater;
  store("sessionStorage", "rater", rater); // only this tab remembers it, so that no one opens on another's work
  mergeStoredAnswers();
  showPhoto(Math.max(0, firstUnfinished()));
}

byId("captions").onchange = (event) => recordAnswer(event.target);
byId("save").onclick = saveAnswers;
byId("claim").onclick = claimFormerAnswers;
byId("rater").onchange = () => beginAs(byId("rater").value);
byId("previous").onclick = () => goToPhoto(place - 1);
byId("next").onclick = () => goToPhoto(place + 1);
byId("unfinished").onclick = () => goToPhoto(firstUnfinished());
window.onstorage = () => {
  mergeStoredAnswers();
  showAnswers();
};
beginAs(load("sessionStorage", "rater") ?? "");

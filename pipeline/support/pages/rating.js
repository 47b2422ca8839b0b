const { id, questions, photos } = JSON.parse(byId("survey").textContent);
const names = Object.keys(questions);
const captions = photos.flatMap((photo) => photo.captions);
let rater = "";
let answers = {}; // by caption, then by question
let place = 0;
let remembering = true;

// A browser may refuse storage. Rating then goes on, with a warning.
function stored(key, value) {
  try {
    if (value !== undefined) localStorage.setItem(`joganic ${id} ${key}`, JSON.stringify(value));
    return JSON.parse(localStorage.getItem(`joganic ${id} ${key}`));
  } catch {
    remembering = false;
    return null;
  }
}

const isRated = (caption) => names.every((name) => answers[caption.item]?.[name]);
const firstUnfinished = () => photos.findIndex((photo) => !photo.captions.every(isRated));

function showProgress() {
  const done = `${captions.filter(isRated).length} of ${captions.length} captions rated.`;
  const warning = remembering ? "" : " This browser keeps nothing: save your answers before you close the page.";
  byId("progress").textContent = rater ? done + warning : "Type your name and press Enter to begin.";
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
  stored("rater", rater);
  answers = stored(`answers ${rater}`) ?? {};
  show(Math.max(0, firstUnfinished()));
}

function go(number) {
  show(number);
  byId("place").focus();
}

byId("captions").onchange = ({ target }) => {
  const [item, name] = target.name.split(" ");
  answers = stored(`answers ${rater}`) ?? answers; // another tab may have added some
  (answers[item] ??= {})[name] = Number(target.value);
  stored(`answers ${rater}`, answers);
  showProgress();
};
byId("save").onclick = () => {
  const rows = Object.entries(answers).map(([item, given]) => [id, rater, item, ...names.map((name) => given[name])]);
  saveCsv(`ratings-${rater.replace(/[^\p{L}\p{N}]+/gu, "-")}.csv`, [["survey", "rater", "item", ...names], ...rows]);
};
byId("rater").onchange = () => begin(byId("rater").value);
byId("previous").onclick = () => go(place - 1);
byId("next").onclick = () => go(place + 1);
byId("unfinished").onclick = () => go(firstUnfinished());
begin(stored("rater") ?? "");

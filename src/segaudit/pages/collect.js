// The screens, and the course of a trial.
const SHOW_MS = 3000;
const INSTRUCTIONS = {
  load: "Loading…",
  image: "Look at the picture",
  target: "Remember this object",
  draw: "Drag a box around it",
};

const device = matchMedia("(pointer: coarse)").matches ? "mobile" : "desktop";
const every = (selector) => document.querySelectorAll(selector);
const countBoxes = (rows) => (rows.length === 1 ? "1 box" : `${rows.length} boxes`);

let row; // the trial in hand
let replaced = []; // its earlier boxes, for Undo
let showingAgain = false;
let turn = 0; // goes up whenever the screen changes, which ends any showing in progress

function button(text, onclick) {
  return Object.assign(document.createElement("button"), { type: "button", textContent: text, onclick });
}

function showScreen(name) {
  turn++;
  giveUpDrag();
  for (const screen of every(".screen")) screen.hidden = screen.id !== name;
  for (const element of every(".save")) element.hidden = !state.rows.some(hasBox);
  for (const back of every(".back")) back.disabled = !lastFinished();
  if (name === "trial") return;
  const others = otherRecords();
  for (const clear of every(".clear")) clear.hidden = !state.user && !state.rows.length && !others.length;
  // Boxes on other pictures go in files of their own, since the same id may mean another object there.
  for (const list of every(".others")) {
    list.replaceChildren(...others.filter(([, record]) => record.rows.some(hasBox)).map(([key, record]) =>
      button(`Save ${countBoxes(record.rows.filter(hasBox))} from another study`, () => save(key, record))));
  }
}

function showWelcome() {
  showScreen("welcome");
  $("length").textContent = `Objects: ${total}, about ${Math.ceil(total / 5)} min. You can stop and come back.`;
  $("name").value = "";
}

function showNamesakes(name) {
  showScreen("namesake");
  $("namesakes").replaceChildren(...namesakes(name).map((user) => {
    const drawn = state.rows.filter((row) => row.user === user && hasBox(row));
    return button(`Yes, I am ${user}, and drew ${countBoxes(drawn)}`, () => takeTurn(user));
  }));
  $("newcomer").textContent = `No, call me ${unusedName(name)}`;
  $("newcomer").onclick = () => takeTurn(unusedName(name));
}

function showFinish() {
  showScreen("finish");
  const drawn = state.rows.filter((row) => row.user === state.user && hasBox(row)).length;
  const left = remaining();
  const toDraw = left.length - rowsOf(state.user).filter((row) => row.open && hasBox(row)).length;
  $("thanks").textContent = `Thank you, ${state.user}`;
  $("total").textContent = `You drew ${drawn} of ${drawn + toDraw}. Save the file and send it to whoever runs the study.`;
  $("resume").hidden = !left.length;
  $("finish").querySelector(".back").hidden = left.length > 0 || !lastFinished();
}

function showClearing() {
  showScreen("clearing");
  const rows = [state, ...otherRecords().map(([, record]) => record)].flatMap((record) => record.rows.filter(hasBox));
  const unsaved = rows.filter((row) => !row.saved).length;
  $("unsaved").textContent = `This browser holds ${countBoxes(rows)}. Not saved to a file yet: ${unsaved}.`;
}

const showRest = () => (state.user ? showFinish() : showWelcome());

function takeTurn(user) {
  state.user = user;
  store();
  showTrial();
}

function save(key, record) {
  saveCsv(key, record);
  if (!$("clearing").hidden) showClearing();
  else if (!$("finish").hidden) showFinish();
}

function setPhase(phase) {
  stage.canDraw = phase === "draw";
  const box = stage.canDraw && hasBox(row) ? row : null;
  $("trial").dataset.phase = phase;
  $("instruction").textContent = INSTRUCTIONS[phase];
  $("target").hidden = phase !== "target";
  $("again").disabled = !stage.canDraw;
  $("undo").disabled = !stage.canDraw || !replaced.length;
  $("next").disabled = !box;
  for (const animation of $("timer").getAnimations()) animation.cancel();
  showBox(box);
}

async function showTrial(again = false) {
  const left = state.user ? remaining() : [];
  if (!left.length) return showRest();
  showScreen("trial");
  showingAgain = again;
  const [object, thisTurn, before] = [left[0], turn, row];
  row = rowFor(object);
  if (row !== before) {
    replaced = [];
    resetStage(object.size);
  }
  setPhase("load");
  const finished = rowsOf(state.user).filter((row) => !row.open).length;
  $("count").textContent = `${finished + 1} of ${finished + left.length}`;
  for (const layer of ["image", "target"]) $(layer).src = study.pictures[object[layer]];
  try {
    await Promise.all([$("image").decode(), $("target").decode()]);
  } catch {
    if (thisTurn === turn) warn("A picture did not load. Keep the pictures folder beside this page, then reload.");
    return;
  }
  if (again || !row.seen) {
    for (const phase of ["image", "target"]) {
      if (thisTurn !== turn || document.hidden) return;
      if (phase === "target") change({ viewings: row.viewings + 1 }); // a showing counts even if it is cut short
      setPhase(phase);
      $("timer").animate({ transform: ["scaleX(1)", "scaleX(0)"] }, SHOW_MS);
      await new Promise((resolve) => setTimeout(resolve, SHOW_MS));
    }
    if (thisTurn === turn) change({ seen: true });
  }
  if (thisTurn === turn) setPhase("draw");
}

function change(changes) {
  Object.assign(row, changes);
  store();
}

stage.ondrag = (box) => showBox(box ?? (hasBox(row) ? row : null));
stage.ondrawn = (box) => {
  const { x1, y1, x2, y2, pointer, zoom } = row;
  replaced.push({ x1, y1, x2, y2, pointer, zoom });
  change({ ...box, device });
  setPhase("draw");
};
stage.ontooshort = () => ($("instruction").textContent = "For a box so small, zoom in");

$("welcome").onsubmit = (event) => {
  event.preventDefault();
  const name = $("name").value.trim();
  if (namesakes(name).length) showNamesakes(name);
  else takeTurn(name);
};
$("undo").onclick = () => {
  change(replaced.pop());
  setPhase("draw");
};
$("next").onclick = () => {
  change({ open: false });
  showTrial();
};
for (const back of every(".back")) {
  back.onclick = () => {
    Object.assign(lastFinished(), { open: true, seen: true });
    store();
    showTrial();
  };
}
$("again").onclick = () => showTrial(true);
$("resume").onclick = () => showTrial();
$("stop").onclick = showFinish;
$("switch").onclick = () => takeTurn("");
for (const element of every(".save")) element.onclick = () => save(storageKey, state);
for (const element of every(".clear")) element.onclick = showClearing;
$("keep").onclick = showRest;
$("delete").onclick = () => {
  deleteRecords();
  showWelcome();
};

// Seconds spent in another tab or app do not count: the showing starts over.
document.onvisibilitychange = () => {
  if (!$("trial").hidden && !stage.canDraw) showTrial(showingAgain);
};

// When a second tab takes over, this one follows it and rests, so that it neither overwrites nor counts anything.
onstorage = (event) => {
  if (event.key !== null && event.key !== storageKey && state.rows.length) return; // another study's news
  loadState();
  showRest();
};

loadState();
showTrial();

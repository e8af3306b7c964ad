"use strict";
const SHOW_MS = 3000;
const SHORTEST_DRAG = 4; // screen pixels; anything less is a stray tap
const COLUMNS = ["id", "user", "device", "x1", "y1", "x2", "y2", "pointer", "viewings"];
const INSTRUCTIONS = {
  load: "Loading…",
  image: "Look at the picture",
  target: "Remember this object",
  draw: "Drag a box around it",
};

const $ = (id) => document.getElementById(id);
const study = JSON.parse($("study").textContent);
const storageKey = `segaudit-${study.key}`;
const device = matchMedia("(pointer: coarse)").matches ? "mobile" : "desktop";

// `draft` is the trial in hand: how often its target was shown, and the box so far.
let state = { user: "", rows: [], draft: null };
let object, drag;
let turn = 0; // goes up whenever the screen changes, which ends any showing in progress

function warn(text) {
  $("problem").textContent = text;
  $("problem").hidden = !text;
}

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    warn("This browser cannot keep your boxes. Press Stop and save the CSV before you leave or reload.");
  }
}

function update(changes) {
  Object.assign(state, changes);
  withStorage((storage) => storage.setItem(storageKey, JSON.stringify(state)));
}

function hash(text) {
  let value = 0;
  for (const letter of text) {
    value = Math.imul(value ^ letter.codePointAt(0), 0x9e3779b1);
    value ^= value >>> 15;
  }
  return value;
}

// The name fixes the order, so a person who comes back carries on where they stopped.
function remaining() {
  const done = new Set(state.rows.filter((row) => row.user === state.user).map((row) => row.id));
  return study.objects
    .map((item) => [hash(`${state.user}/${item.id}/`), item])
    .sort((a, b) => a[0] - b[0])
    .slice(0, study.perPerson)
    .map(([, item]) => item)
    .filter((item) => !done.has(item.id));
}

const total = Math.min(study.perPerson, study.objects.length);

function showScreen(name) {
  turn++;
  drag = null;
  for (const id of ["welcome", "trial", "finish"]) $(id).hidden = id !== name;
  for (const button of document.querySelectorAll(".save")) button.hidden = !state.rows.length;
}

function showWelcome() {
  showScreen("welcome");
  const minutes = Math.ceil(total / 5);
  $("length").textContent = `Objects: ${total}, about ${minutes} min. You can stop and come back.`;
  $("name").value = "";
}

function showFinish() {
  const left = remaining().length;
  showScreen("finish");
  $("thanks").textContent = `Thank you, ${state.user}`;
  $("total").textContent = `You drew ${total - left} of ${total}. Save the file and send it to whoever runs the study.`;
  $("resume").hidden = !left;
}

function setPhase(phase) {
  $("trial").dataset.phase = phase;
  $("instruction").textContent = INSTRUCTIONS[phase];
  $("target").hidden = phase !== "target";
  $("again").disabled = phase !== "draw";
  for (const animation of $("timer").getAnimations()) animation.cancel();
  showBox(phase === "draw" && state.draft.box);
}

function showBox(box) {
  $("box").hidden = $("next").disabled = !box;
  if (!box) return;
  const [width, height] = object.size;
  const margins = [box.y1 / height, 1 - (box.x2 + 1) / width, 1 - (box.y2 + 1) / height, box.x1 / width];
  $("box").style.inset = margins.map((share) => `${100 * share}%`).join(" ");
}

async function showTrial(again = false) {
  const left = state.user ? remaining() : [];
  if (!left.length) return state.user ? showFinish() : showWelcome();
  showScreen("trial");
  const mine = turn;
  object = left[0];
  setPhase("load");
  $("count").textContent = `${total - left.length + 1} of ${total}`;
  $("picture").style.setProperty("--aspect", object.size[0] / object.size[1]);
  for (const layer of ["image", "target"]) $(layer).src = study.pictures[object[layer]];
  try {
    await Promise.all([$("image").decode(), $("target").decode()]);
  } catch {
    if (mine === turn) warn("A picture did not load. Keep the pictures folder beside this page, then reload.");
    return;
  }
  if (again || !state.draft) {
    for (const phase of ["image", "target"]) {
      if (mine !== turn || document.hidden) return;
      setPhase(phase);
      $("timer").animate({ transform: ["scaleX(1)", "scaleX(0)"] }, SHOW_MS);
      await new Promise((resolve) => setTimeout(resolve, SHOW_MS));
    }
    if (mine === turn) update({ draft: { viewings: (state.draft?.viewings ?? 0) + 1, box: null } });
  }
  if (mine === turn) setPhase("draw");
}

// The pixel of the original image that is under the pointer, or nearest to it.
function pixel(event) {
  const { left, top, width, height } = $("picture").getBoundingClientRect();
  const shares = [(event.clientX - left) / width, (event.clientY - top) / height];
  return object.size.map((side, axis) => Math.max(0, Math.min(side - 1, Math.floor(shares[axis] * side))));
}

function draggedBox(event) {
  const [[xa, ya], [xb, yb]] = [drag.from, pixel(event)];
  const far = Math.hypot(event.clientX - drag.start.clientX, event.clientY - drag.start.clientY) >= SHORTEST_DRAG;
  const box = { x1: Math.min(xa, xb), y1: Math.min(ya, yb), x2: Math.max(xa, xb), y2: Math.max(ya, yb) };
  return far ? { ...box, pointer: event.pointerType } : state.draft.box;
}

$("stage").onpointerdown = (event) => {
  if ($("trial").dataset.phase !== "draw" || !event.isPrimary || event.button) return;
  drag = { start: event, from: pixel(event) };
  $("stage").setPointerCapture(event.pointerId);
};
$("stage").onpointermove = (event) => {
  if (event.pointerId === drag?.start.pointerId) showBox(draggedBox(event));
};
$("stage").onpointerup = $("stage").onpointercancel = (event) => {
  if (event.pointerId !== drag?.start.pointerId) return;
  if (event.type === "pointerup") update({ draft: { ...state.draft, box: draggedBox(event) } });
  drag = null;
  showBox(state.draft.box);
};
// Otherwise a long press opens a menu, and a quick drag counts as a fling, which swallows the next tap.
for (const type of ["contextmenu", "touchmove"]) {
  $("stage").addEventListener(type, (event) => event.preventDefault(), { passive: false });
}

$("welcome").onsubmit = (event) => {
  event.preventDefault();
  update({ user: $("name").value.trim(), draft: null });
  showTrial();
};
$("next").onclick = () => {
  const row = { id: object.id, user: state.user, device, ...state.draft.box, viewings: state.draft.viewings };
  update({ rows: [...state.rows, row], draft: null });
  showTrial();
};
$("again").onclick = () => showTrial(true);
$("resume").onclick = () => showTrial();
$("stop").onclick = showFinish;
$("switch").onclick = () => {
  update({ user: "", draft: null });
  showWelcome();
};

// As in export.py: an apostrophe keeps a spreadsheet from running text as a formula.
function cell(value) {
  if (typeof value !== "string") return value;
  return `"${value.replace(/^(?=[ ']*[=+\-@\t\r\n])/, "'").replaceAll('"', '""')}"`;
}

for (const button of document.querySelectorAll(".save")) {
  button.onclick = () => {
    const lines = [COLUMNS, ...state.rows.map((row) => COLUMNS.map((name) => cell(row[name])))];
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
    link.download = `boxes-${state.rows.at(-1).user.replace(/[^\p{L}\p{N}]+/gu, "-")}.csv`;
    link.click();
  };
}

// Seconds spent in another tab or app do not count: the showing starts over.
document.onvisibilitychange = () => {
  if (!$("trial").hidden && $("trial").dataset.phase !== "draw") showTrial(true);
};

function restore() {
  withStorage((storage) => Object.assign(state, JSON.parse(storage.getItem(storageKey))));
  showTrial();
}
// Follow a second tab of this study, rather than overwrite its boxes.
onstorage = (event) => event.key === storageKey && restore();
restore();

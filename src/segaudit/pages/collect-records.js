// What the browser keeps, and the CSV that is made of it.
//
// A record is one study's: { user, rows, pictures }. A row is one person's trial of one object. It is `open`
// until they press Next, `seen` once a showing ran to its end, and `saved` once it is in a file. `pictures`
// names the picture of some ids, by which a page that was written again knows its record.
"use strict";
const COLUMNS = ["id", "user", "device", "x1", "y1", "x2", "y2", "pointer", "viewings", "zoom"];
const RECORD_KEY = /^segaudit-[0-9a-f]{16}$/;
const LANDMARKS = 100; // the first objects of a page, which a page with another limit has too

const $ = (id) => document.getElementById(id);
const study = JSON.parse($("study").textContent);
const objectsById = new Map(study.objects.map((object) => [object.id, object]));
const total = Math.min(study.perPerson, study.objects.length);
let storageKey, state;

function warn(text) {
  $("problem").textContent = text;
  $("problem").hidden = !text;
}

function withStorage(action) {
  try {
    return action(localStorage);
  } catch {
    warn("This browser cannot keep your boxes. Press Stop and save the CSV before you leave or reload.");
  }
}

// [key, record] for every study that this browser holds.
function storedRecords() {
  const read = (storage) => Object.keys(storage)
    .filter((key) => RECORD_KEY.test(key))
    .sort()
    .map((key) => [key, JSON.parse(storage.getItem(key))]);
  return withStorage(read) ?? [];
}

const otherRecords = () => storedRecords().filter(([key]) => key !== storageKey);

// Two datasets may use the same ids, so the pictures must agree wherever the ids do.
function isOfThisDataset(record) {
  const shared = Object.entries(record.pictures ?? {}).filter(([id]) => objectsById.has(id));
  return shared.length > 0 && shared.every(([id, picture]) => objectsById.get(id).image === picture);
}

function loadState() {
  const records = storedRecords();
  const ownKey = `segaudit-${study.key}`;
  const found = records.find(([key]) => key === ownKey) ?? records.find(([, record]) => isOfThisDataset(record));
  storageKey = found?.[0] ?? ownKey;
  state = { user: "", rows: [], pictures: {}, ...found?.[1] };
  for (const object of study.objects.slice(0, LANDMARKS)) state.pictures[object.id] = object.image;
}

function store(key = storageKey, record = state) {
  withStorage((storage) => storage.setItem(key, JSON.stringify(record)));
}

function deleteRecords() {
  for (const [key] of storedRecords()) withStorage((storage) => storage.removeItem(key));
  loadState();
}

const hasBox = (row) => row.x1 !== undefined;
const rowsOf = (user) => state.rows.filter((row) => row.user === user && objectsById.has(row.id));

// As in drawn.py: case and spacing do not make another person.
const plainName = (name) => name.normalize("NFKC").toLowerCase().replace(/\s+/g, " ").trim();

// Those who typed this name before. The second of them is called "name (2)", and so on.
function namesakes(name) {
  const users = [...new Set(state.rows.map((row) => row.user))];
  return users.filter((user) => [user, user.replace(/ \(\d+\)$/, "")].map(plainName).includes(plainName(name)));
}

function unusedName(name) {
  let number = 2;
  while (namesakes(`${name} (${number})`).length) number++;
  return `${name} (${number})`;
}

function hash(text) {
  let value = 0;
  for (const letter of text) {
    value = Math.imul(value ^ letter.codePointAt(0), 0x9e3779b1);
    value ^= value >>> 15;
  }
  return value;
}

// The objects that this person has yet to do. The name fixes the order, but one that was begun comes first.
function remaining() {
  const rows = rowsOf(state.user);
  const begun = new Set(rows.map((row) => row.id));
  const fresh = study.objects
    .filter((object) => !begun.has(object.id))
    .map((object) => [hash(`${state.user}/${object.id}/`), object])
    .sort((first, second) => first[0] - second[0])
    .slice(0, Math.max(0, total - rows.length))
    .map(([, object]) => object);
  return [...rows.filter((row) => row.open).map((row) => objectsById.get(row.id)), ...fresh];
}

function rowFor(object) {
  let row = rowsOf(state.user).find((row) => row.id === object.id);
  if (!row) {
    row = { id: object.id, user: state.user, viewings: 0, open: true };
    state.rows.push(row);
    state.pictures[object.id] = object.image;
  }
  return row;
}

// A saved box is final: otherwise two files would hold two boxes for one trial.
const lastFinished = () => rowsOf(state.user).findLast((row) => !row.open && !row.saved);

// As in export.py: an apostrophe keeps a spreadsheet from running text as a formula.
function cell(value) {
  if (typeof value !== "string") return value;
  return `"${value.replace(/^(?=[ ']*[=+\-@\t\r\n])/, "'").replaceAll('"', '""')}"`;
}

// Every box is saved, also the one that was on the screen at Stop.
function saveCsv(key, record) {
  const rows = record.rows.filter(hasBox);
  const lines = [COLUMNS, ...rows.map((row) => COLUMNS.map((name) => cell(row[name])))];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
  link.download = `boxes-${rows.at(-1).user.replace(/[^\p{L}\p{N}]+/gu, "-")}.csv`;
  link.click();
  for (const row of rows) Object.assign(row, { saved: true, open: false });
  store(key, record);
}

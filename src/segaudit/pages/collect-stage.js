// The picture on the screen: zooming it, moving it, and dragging a box on it.
const SHORTEST_DRAG = 16; // screen pixels; anything less is a tap or a slip
const ZOOM_STEP = 2;

const stage = {
  size: [1, 1], // the original image's width and height
  zoom: 1,
  centre: [0.5, 0.5], // the point of the picture, in shares of its sides, that is in the middle of the stage
  canDraw: false,
  ondrag: (box) => {}, // with null when the drag is given up
  ondrawn: (box) => {},
  ontooshort: () => {},
};
const pointers = new Map(); // where each finger or button that is down last was
let drag = null;

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const distance = (from, to) => Math.hypot(to[0] - from[0], to[1] - from[1]);
const placeOf = (event) => [event.clientX, event.clientY];
const middleOf = (places) => [0, 1].map((axis) => places.reduce((sum, at) => sum + at[axis], 0) / places.length);

// A place on the screen, in shares of the picture's sides.
function sharesAt([x, y]) {
  const { left, top, width, height } = $("picture").getBoundingClientRect();
  return [(x - left) / width, (y - top) / height];
}

// The pixel of the original image that is at a place on the screen, or nearest to it.
function pixelAt(place) {
  return sharesAt(place).map((share, axis) => clamp(Math.floor(share * stage.size[axis]), 0, stage.size[axis] - 1));
}

// Zoom, and bring the point `shares` of the picture to `place` on the screen, or to the middle.
function setView(zoom, shares, place) {
  const most = Math.max(4, Math.max(...stage.size) / 8);
  stage.zoom = clamp(zoom, 1, most);
  $("picture").style.setProperty("--zoom", stage.zoom);
  const [frame, picture] = [$("stage").getBoundingClientRect(), $("picture").getBoundingClientRect()];
  const padding = getComputedStyle($("stage"));
  stage.centre = [["left", "width", "paddingLeft"], ["top", "height", "paddingTop"]].map(([start, side, margin], axis) => {
    const offset = place ? place[axis] - frame[start] - frame[side] / 2 : 0;
    const half = Math.min(0.5, (frame[side] / 2 - parseFloat(padding[margin])) / picture[side]);
    return clamp(shares[axis] - offset / picture[side], half, 1 - half);
  });
  $("picture").style.translate = stage.centre.map((share) => `${-100 * share}%`).join(" ");
  $("zoom-out").disabled = stage.zoom === 1;
  $("zoom-in").disabled = stage.zoom === most;
}

function resetStage(size) {
  stage.size = size;
  $("picture").style.setProperty("--aspect", size[0] / size[1]);
  setView(1, [0.5, 0.5]);
}

function showBox(box) {
  $("box").hidden = !box;
  if (!box) return;
  const [width, height] = stage.size;
  const margins = [box.y1 / height, 1 - (box.x2 + 1) / width, 1 - (box.y2 + 1) / height, box.x1 / width];
  $("box").style.inset = margins.map((share) => `${100 * share}%`).join(" ");
}

function draggedBox(event) {
  if (distance(drag.place, placeOf(event)) < SHORTEST_DRAG) return null;
  const [[xa, ya], [xb, yb]] = [drag.pixel, pixelAt(placeOf(event))];
  const corners = { x1: Math.min(xa, xb), y1: Math.min(ya, yb), x2: Math.max(xa, xb), y2: Math.max(ya, yb) };
  return { ...corners, pointer: event.pointerType, zoom: Number(stage.zoom.toFixed(2)) };
}

function giveUpDrag() {
  if (!drag) return;
  drag = null;
  stage.ondrag(null);
}

// One finger or the main button draws. A second finger makes it a pinch, and another button moves the picture.
$("stage").onpointerdown = (event) => {
  if (event.isPrimary) pointers.clear(); // a finger that was down when the screen changed is never reported up
  pointers.set(event.pointerId, placeOf(event));
  $("stage").setPointerCapture(event.pointerId);
  giveUpDrag();
  if (stage.canDraw && event.isPrimary && !event.button) {
    drag = { place: placeOf(event), pixel: pixelAt(placeOf(event)) };
  }
};

$("stage").onpointermove = (event) => {
  if (!pointers.has(event.pointerId)) return;
  const before = [...pointers.values()];
  pointers.set(event.pointerId, placeOf(event));
  if (drag) return stage.ondrag(draggedBox(event));
  const after = [...pointers.values()];
  const spread = after.length > 1 ? distance(...after) / Math.max(1, distance(...before)) : 1;
  setView(stage.zoom * spread, sharesAt(middleOf(before)), middleOf(after));
};

$("stage").onpointerup = $("stage").onpointercancel = (event) => {
  if (!pointers.delete(event.pointerId) || !drag) return;
  const lifted = event.type === "pointerup";
  const box = lifted && draggedBox(event);
  const moved = lifted && distance(drag.place, placeOf(event)) > 0;
  giveUpDrag();
  if (box) stage.ondrawn(box);
  else if (moved) stage.ontooshort();
};

$("stage").addEventListener("wheel", (event) => {
  event.preventDefault();
  const factor = ZOOM_STEP ** (-event.deltaY / (event.ctrlKey ? 60 : 240)); // a trackpad's pinch sets ctrlKey
  setView(stage.zoom * factor, sharesAt(placeOf(event)), placeOf(event));
}, { passive: false });

// Otherwise a long press opens a menu, and a quick drag counts as a fling, which swallows the next tap.
for (const type of ["contextmenu", "touchmove"]) {
  $("stage").addEventListener(type, (event) => event.preventDefault(), { passive: false });
}

// The button closes in on the person's box, if there is one. The view never hints where the target is.
$("zoom-in").onclick = () => {
  const { left, top, width, height } = $("box").getBoundingClientRect();
  setView(stage.zoom * ZOOM_STEP, $("box").hidden ? stage.centre : sharesAt([left + width / 2, top + height / 2]));
};
$("zoom-out").onclick = () => setView(stage.zoom / ZOOM_STEP, stage.centre);

addEventListener("keydown", (event) => {
  const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!move || $("trial").hidden) return;
  setView(stage.zoom, stage.centre.map((share, axis) => share + move[axis] / (4 * stage.zoom)));
});

// Pairs are [across, down], and a cell is [column, row]. A box is [x1, y1, x2, y2], and a click is a box of one pixel.
// Each copy of this script starts whichever viewers have not been started.
document.querySelectorAll(".segaudit-viewer:not([data-state])").forEach((root) => {
  const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  const WORDS = {
    box: {
      scene: "Each box's IoU, painted at its corners. Dashed: the tight box.",
      nudges: ["Narrower", "Wider", "Shorter", "Taller"],
    },
    click: {
      scene: "Each click's IoU, painted where it lands. Dashed: the standard click.",
      nudges: ["Left", "Right", "Up", "Down"],
    },
  };
  const [EVALUATED, CLIFF_TOP] = [1, 2]; // the bits of a cell's flags
  const MOST_PIXELS = 1200;

  const $ = (selector, within = root) => within.querySelector(selector);
  const [menu, marking, scene, grid] = ["select", "input", ".sv-scene svg", ".sv-grid svg"].map((name) => $(name));
  const sides = root.querySelectorAll(".sv-side");
  const nudges = root.querySelectorAll(".sv-nudges button");
  const clamp = (value, count) => Math.max(0, Math.min(count - 1, Math.floor(value)));
  const loaded = new Map();
  let map; // the one on show
  let pinned; // { cell, partner }: what is shown while the mouse is elsewhere

  // A page that is opened from a file cannot fetch, but it can load a script.
  async function load(source) {
    const script = Object.assign(document.createElement("script"), { src: source });
    await new Promise((onload, onerror) => root.append(Object.assign(script, { onload, onerror })));
    script.remove();
    const data = script.segauditMap;
    const counts = data.lows.map((edges) => edges.length);
    const packed = new Blob([Uint8Array.from(atob(data.cells), (letter) => letter.charCodeAt(0))]);
    const buffer = await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
    const thousandths = new Int16Array(buffer, 0, counts[0] * counts[1]);
    for (let i = 1; i < thousandths.length; i++) thousandths[i] += thousandths[i - 1];
    return { ...data, counts, thousandths, flags: new Uint8Array(buffer, thousandths.byteLength) };
  }

  const indexOf = ([column, row]) => row * map.counts[0] + column;
  const exists = (cell) => cell.every((at, axis) => at >= 0 && at < map.counts[axis]) && map.thousandths[indexOf(cell)] >= 0;
  const iouAt = (cell) => map.thousandths[indexOf(cell)] / 1000;
  const boxAt = ([column, row]) => [map.lows[0][column], map.lows[1][row], map.highs[0][column], map.highs[1][row]];
  const moved = (cell, move, cells = 1) => cell.map((at, axis) => at + cells * move[axis]);

  // The first cell with an edge nearest to this pixel, and how far that edge is.
  function nearest(axis, pixel) {
    const edges = 2 * pixel <= map.lows[axis][0] + map.highs[axis][0] ? map.lows[axis] : map.highs[axis];
    const misses = edges.map((edge) => Math.abs(edge - pixel));
    const miss = Math.min(...misses);
    return { cell: misses.indexOf(miss), miss };
  }

  // `columns` and `rows` name the cell for each of the picture's own, or -1 for none.
  // `placesOf` gives the pixels at which a cell's cliff is marked, since a picture may skip that cell.
  function paint([columns, rows], placesOf) {
    const toBytes = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)).concat(255);
    const palette = map.colours.map(toBytes);
    const picture = new ImageData(columns.length, rows.length);
    rows.forEach((row, y) => columns.forEach((column, x) => {
      const value = row < 0 || column < 0 ? -1 : map.thousandths[row * map.counts[0] + column];
      if (value >= 0) picture.data.set(palette[Math.round(value / 10)], 4 * (y * columns.length + x));
    }));
    const red = toBytes(map.cliffColour);
    if (marking.checked) map.flags.forEach((flags, index) => {
      if (!(flags & CLIFF_TOP)) return;
      for (const [x, y] of placesOf([index % map.counts[0], Math.floor(index / map.counts[0])])) {
        picture.data.set(red, 4 * (clamp(y, rows.length) * columns.length + clamp(x, columns.length)));
      }
    });
    const canvas = Object.assign(document.createElement("canvas"), { width: columns.length, height: rows.length });
    canvas.getContext("2d").putImageData(picture, 0, 0);
    return canvas.toDataURL();
  }

  // A picture's pixels along one axis: where each one's middle lies among `length`, and the reverse.
  function sampling(length) {
    const count = Math.min(length, MOST_PIXELS);
    const middles = Array.from({ length: count }, (_, at) => Math.floor(((at + 0.5) * length) / count));
    return { middles, pixelOf: (at) => ((at + 0.5) * count) / length };
  }

  function place(image, address, [x, y, width, height]) {
    const attributes = { x, y, width, height, preserveAspectRatio: "none" };
    for (const [name, value] of Object.entries(attributes)) image.setAttribute(name, value);
    if (!address) image.removeAttribute("href");
    else if (image.getAttribute("href") !== address) image.setAttribute("href", address);
  }

  function paintMaps() {
    const [corner, span] = [map.scene.slice(0, 2), map.scene.slice(2)];
    const pixels = span.map(sampling);
    const cellsAtPixels = pixels.map(({ middles }, axis) => middles.map((at) => {
      const { cell, miss } = nearest(axis, corner[axis] + at);
      return 2 * miss <= map.step ? cell : -1;
    }));
    const cornersOf = (cell) => {
      const [x1, y1, x2, y2] = boxAt(cell).map((at, side) => pixels[side % 2].pixelOf(at - corner[side % 2]));
      return [[x1, y1], [x2, y1], [x1, y2], [x2, y2]];
    };
    place($(".sv-colours", scene), paint(cellsAtPixels, cornersOf), map.scene);
    if (map.kind === "click") return;
    const cells = map.counts.map(sampling);
    const pixelOf = (cell) => [cell.map((at, axis) => cells[axis].pixelOf(at))];
    place($(".sv-colours", grid), paint(cells.map(({ middles }) => middles), pixelOf), [0, 0, ...map.counts]);
  }

  const ring = ([x, y], [rx, ry]) => `M${x + 0.5 - rx} ${y + 0.5}a${rx} ${ry} 0 1 0 ${2 * rx} 0a${rx} ${ry} 0 1 0 ${-2 * rx} 0`;

  function shapeOf(cell, view) {
    const [x1, y1, x2, y2] = boxAt(cell);
    const radius = Math.max(view[2], (4 / 3) * view[3]) / 50;
    return map.kind === "click" ? ring([x1, y1], [radius, radius]) : `M${x1} ${y1}H${x2 + 1}V${y2 + 1}H${x1}Z`;
  }

  function outline(svg, shape) {
    for (const name of [".sv-shadow", ".sv-prompt"]) $(name, svg).setAttribute("d", shape);
  }

  function describe(cell) {
    const source = map.flags[indexOf(cell)] & EVALUATED ? "evaluated" : "interpolated";
    const numbers = boxAt(cell).slice(0, map.kind === "click" ? 2 : 4);
    return `IoU ${iouAt(cell).toFixed(3)}, ${source}: ${map.kind} (${numbers.join(", ")})`;
  }

  // The neighbour whose IoU differs most.
  function partnerOf(cell) {
    const change = (other) => Math.abs(iouAt(other) - iouAt(cell));
    const neighbours = Object.values(MOVES).map((move) => moved(cell, move)).filter(exists);
    return neighbours.sort((first, second) => change(second) - change(first))[0];
  }

  function show({ cell, partner = partnerOf(cell), view = map.scene }) {
    $("output").textContent = describe(cell);
    outline(scene, shapeOf(cell, map.scene));
    outline(grid, ring(cell, [map.counts[0] / 60, map.counts[1] / 45]));
    const pair = [cell, partner];
    const masks = pair.map((side) => map.masks[side]);
    pair.forEach((side, at) => {
      sides[at].hidden = !side;
      if (!side) return;
      const svg = $("svg", sides[at]);
      svg.toggleAttribute("hidden", !map.photograph && !masks.some(Boolean)); // a box alone shows nothing
      svg.setAttribute("viewBox", view.join(" "));
      place($(".sv-mask", svg), masks[at], [0, 0, ...map.size]);
      outline(svg, shapeOf(side, view));
      const heading = at ? "Its most different neighbour" : "Chosen";
      $("small", sides[at]).textContent = `${heading}. ${describe(side)}.${masks[at] ? "" : " No mask is stored for it."}`;
    });
  }

  function pin(choice) {
    show((pinned = choice));
    [...$(".sv-jumps").children].forEach((button, at) => button.setAttribute("aria-pressed", map.jumps[at] === choice));
  }

  function nudge(move, cells = 1) {
    while (cells > 0 && !exists(moved(pinned.cell, move, cells))) cells--;
    if (cells) pin({ cell: moved(pinned.cell, move, cells) });
  }

  // A mouse previews as it moves. A press, a tap or a drag chooses.
  function follow(svg, cellAt) {
    const react = (event, action) => {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
      const cell = [x, y].map(cellAt);
      if (exists(cell)) action({ cell });
    };
    svg.onpointerup = (event) => react(event, pin);
    svg.onpointermove = (event) => react(event, show);
    svg.onpointerleave = () => show(pinned); // also when a touch turns out to be a scroll
  }

  async function open() {
    const { source } = menu.selectedOptions[0].dataset;
    root.dataset.state = "loading";
    if (!loaded.has(source)) loaded.set(source, load(source).catch(() => void loaded.delete(source)));
    const data = await loaded.get(source);
    if (source !== menu.selectedOptions[0].dataset.source) return;
    if (!data) {
      root.dataset.state = "failed";
      $("output").textContent = "This map did not load. Keep the book's folders together.";
      return;
    }
    map = data;
    const whole = [0, 0, ...map.size];
    const pixels = map.step === 1 ? "one pixel" : `${map.step} pixels`;
    root.dataset.kind = map.kind;
    grid.parentNode.hidden = map.kind === "click";
    scene.setAttribute("viewBox", map.scene.join(" "));
    grid.setAttribute("viewBox", [0, 0, ...map.counts].join(" "));
    for (const image of root.querySelectorAll(".sv-photograph")) place(image, map.photograph, whole);
    for (const image of root.querySelectorAll(".sv-truth")) place(image, map.truth, whole);
    $(".sv-colours", scene).style.opacity = map.photograph ? 0.75 : 1;
    $(".sv-home").setAttribute("d", shapeOf(map.jumps.at(-1).cell, map.scene));
    $(".sv-key span").style.background = `linear-gradient(to right, ${map.colours})`;
    $(".sv-key i").style.background = map.cliffColour;
    $(".sv-scene small").textContent = WORDS[map.kind].scene;
    $(".sv-grid small").textContent = "The same by size: wider to the right, taller downwards.";
    $(".sv-nudges small").textContent = `Tap or click a map. These buttons and the arrow keys move ${pixels}.`;
    nudges.forEach((button, at) => (button.ariaLabel = button.title = WORDS[map.kind].nudges[at]));
    $(".sv-jumps").replaceChildren(...map.jumps.map((jump) =>
      Object.assign(document.createElement("button"), { type: "button", textContent: jump.label, onclick: () => pin(jump) })));
    paintMaps();
    pin(map.jumps[0]);
    root.dataset.state = "ready";
  }

  follow(scene, (at, axis) => nearest(axis, clamp(at, map.size[axis])).cell);
  follow(grid, (at, axis) => clamp(at, map.counts[axis]));
  nudges.forEach((button, at) => (button.onclick = () => nudge(Object.values(MOVES)[at])));
  $(".sv-panels").onkeydown = (event) => {
    if (!MOVES[event.key]) return;
    event.preventDefault();
    event.stopPropagation(); // the book turns its pages with these keys
    nudge(MOVES[event.key], event.shiftKey ? 10 : 1);
  };
  marking.onchange = () => map && paintMaps();
  menu.onchange = open;
  open();
});

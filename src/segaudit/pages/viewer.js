// Pairs are [across, down]. Each copy of this script starts whichever viewers have not been started.
document.querySelectorAll(".segaudit-viewer:not([data-state])").forEach(async (root) => {
  root.dataset.state = "loading";
  const $ = (selector) => root.querySelector(selector);
  const { size, lows, highs, tight, step, cells, colours, photograph } = JSON.parse($("script").textContent);
  const counts = lows.map((edges) => edges.length);
  const [scene, grid] = root.querySelectorAll(".sv-frame");
  const clamp = (value, count) => Math.max(0, Math.min(count - 1, Math.floor(value)));
  let chosen;

  scene.style.aspectRatio = size[0] / size[1];
  scene.style.maxWidth = `${(28 * size[0]) / size[1]}rem`;
  if (photograph) {
    scene.style.backgroundImage = `url("${photograph}")`;
    scene.firstChild.style.opacity = 0.7;
  }
  $(".sv-key span").style.background = `linear-gradient(to right, ${colours})`;
  $(".sv-grid small").textContent =
    `Wider to the right, taller downwards; ${step} px a cell. Point, touch or use the arrow keys.`;

  const packed = new Blob([Uint8Array.from(atob(cells), (letter) => letter.charCodeAt(0))]);
  const buffer = await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  const thousandths = new Int16Array(buffer, 0, counts[0] * counts[1]);
  const evaluated = new Uint8Array(buffer, thousandths.byteLength);
  for (let i = 1; i < thousandths.length; i++) thousandths[i] += thousandths[i - 1];

  // The smallest box with an edge nearest to this pixel, and how far that edge is.
  function nearest(axis, pixel) {
    const edges = 2 * pixel <= lows[axis][0] + highs[axis][0] ? lows[axis] : highs[axis];
    const misses = edges.map((edge) => Math.abs(edge - pixel));
    const miss = Math.min(...misses);
    return { cell: misses.indexOf(miss), miss };
  }

  // `columns` and `rows` name the cell for each of the canvas's own, or -1 for none.
  function paint(canvas, [columns, rows]) {
    const palette = colours.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)).concat(255));
    const picture = new ImageData((canvas.width = columns.length), (canvas.height = rows.length));
    rows.forEach((row, y) => columns.forEach((column, x) => {
      if (row < 0 || column < 0) return;
      picture.data.set(palette[Math.round(thousandths[row * counts[0] + column] / 10)], 4 * (y * columns.length + x));
    }));
    canvas.getContext("2d").putImageData(picture, 0, 0);
  }

  function outline(element, [column, row]) {
    const box = [lows[0][column], lows[1][row], highs[0][column], highs[1][row]];
    const margins = [box[1] / size[1], 1 - (box[2] + 1) / size[0], 1 - (box[3] + 1) / size[1], box[0] / size[0]];
    element.style.inset = margins.map((share) => `${100 * share}%`).join(" ");
    return box;
  }

  function choose(cell) {
    const [column, row] = (chosen = cell.map((value, axis) => clamp(value, counts[axis])));
    const index = row * counts[0] + column;
    const [iou, source] = [thousandths[index] / 1000, evaluated[index] ? "evaluated" : "interpolated"];
    $("output").textContent = `IoU ${iou.toFixed(3)}, ${source}: box (${outline($(".sv-box"), chosen).join(", ")})`;
    $(".sv-mark").style.left = `${(100 * (column + 0.5)) / counts[0]}%`;
    $(".sv-mark").style.top = `${(100 * (row + 0.5)) / counts[1]}%`;
  }

  function follow(frame, toCell) {
    frame.onpointerdown = frame.onpointermove = (event) => {
      const { left, top, width, height } = frame.getBoundingClientRect();
      choose([(event.clientX - left) / width, (event.clientY - top) / height].map(toCell));
    };
  }

  const shrink = Math.max(1, Math.max(...size) / 1200);
  paint(scene.firstChild, size.map((side, axis) => Array.from({ length: Math.ceil(side / shrink) }, (_, at) => {
    const { cell, miss } = nearest(axis, clamp((at + 0.5) * shrink, side));
    return 2 * miss < step + shrink - 1 ? cell : -1;
  })));
  paint(grid.firstChild, lows.map((edges) => [...edges.keys()]));
  follow(scene, (share, axis) => nearest(axis, clamp(share * size[axis], size[axis])).cell);
  follow(grid, (share, axis) => share * counts[axis]);
  $(".sv-panels").onkeydown = (event) => {
    const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!move) return;
    event.preventDefault();
    event.stopPropagation(); // the book turns its pages with these keys
    choose(chosen.map((value, axis) => value + move[axis]));
  };
  outline($(".sv-tight"), tight);
  choose(tight);
  root.dataset.state = "ready";
});

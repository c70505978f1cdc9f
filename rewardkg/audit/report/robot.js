// Draws recorded poses on a 2D canvas. Lengths are in millimetres; x is forward and z is up.
"use strict";

const YAW = 0.45, PITCH = 0.3;
// A box's corners are numbered by the bits of x, y and z.
const FACES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]];
const SHADES = ["#c98500", "#c98500", "#dd9400", "#dd9400", "#b87900", "#f2b134"];

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const pointsOf = (frame) => Array.from({ length: frame.length / 3 }, (_, i) => frame.slice(3 * i, 3 * i + 3));
const centreOf = (points) => [0, 1, 2].map((axis) => mean(points.map((point) => point[axis])));

function drawFrame(canvas, points, radii, start) {
  const pen = canvas.getContext("2d"), centre = centreOf(points);
  const scale = (0.4 * canvas.height) / start.size;
  const height = Math.max(start.centre[2], centre[2] - start.size / 2); // follows a jump, but not a gait's bobbing
  // Gives x and y on the canvas, and the distance from the viewer.
  const project = ([x, y, z]) => {
    const dx = x - centre[0], dy = y - centre[1], dz = z - height;
    const right = dx * Math.cos(YAW) + dy * Math.sin(YAW), away = dy * Math.cos(YAW) - dx * Math.sin(YAW);
    const up = dz * Math.cos(PITCH) + away * Math.sin(PITCH);
    return [canvas.width / 2 + scale * right, canvas.height / 2 - scale * up, away * Math.cos(PITCH) - dz * Math.sin(PITCH)];
  };
  const draw = ({ corners, width, colour }) => {
    pen.beginPath();
    corners.forEach(([x, y]) => pen.lineTo(x, y));
    pen.lineTo(corners[0][0] + 0.01, corners[0][1]); // so that a sphere, a rod of no length, is drawn too
    Object.assign(pen, { lineWidth: width, strokeStyle: colour, fillStyle: colour, lineCap: "round", lineJoin: "round" });
    pen.fill();
    pen.stroke();
  };
  const shapesOf = (seen) => {
    const shapes = radii.map((radius, i) => ({
      corners: seen.slice(2 * i, 2 * i + 2),
      width: Math.max(2 * radius * scale, 2),
      colour: mean([points[2 * i][1], points[2 * i + 1][1]]) > centre[1] + 1 ? "#6f93b4" : "#1f5c8f",
    }));
    for (let first = 2 * radii.length; first < seen.length; first += 8) {
      FACES.forEach((face, i) => shapes.push({ corners: face.map((k) => seen[first + k]), width: 1, colour: SHADES[i] }));
    }
    return shapes;
  };

  pen.clearRect(0, 0, canvas.width, canvas.height);
  const tile = 10 ** Math.round(Math.log10(start.size)) * 2, reach = 12 * tile;
  const [x0, y0] = centre.map((value) => Math.round(value / tile) * tile);
  for (let along = -reach; along <= reach; along += tile) {
    for (const line of [[[along, -reach], [along, reach]], [[-reach, along], [reach, along]]]) {
      draw({ corners: line.map(([x, y]) => project([x0 + x, y0 + y, 0])), width: 1.5, colour: "#d3dae2" });
    }
  }
  shapesOf(points.map(([x, y]) => project([x, y, 0]))).forEach((shadow) => draw({ ...shadow, colour: "#c5cdd6" }));
  const depth = (shape) => mean(shape.corners.map((corner) => corner[2]));
  shapesOf(points.map(project)).sort((a, b) => depth(b) - depth(a)).forEach(draw);
  return Math.hypot(centre[0] - start.centre[0], centre[1] - start.centre[1]);
}

function animate(figure) {
  const { seconds_a_frame: period, radii, frames } = JSON.parse(figure.querySelector("script").textContent);
  const [canvas, button, slider, clock] = ["canvas", "button", "input", "output"].map((tag) => figure.querySelector(tag));
  const first = pointsOf(frames[0]), centre = centreOf(first);
  const size = Math.max(1, ...first.map((point) => Math.hypot(...point.map((value, axis) => value - centre[axis]))));
  let playing = false, visible = false, time = 0, before = null;

  const show = (index) => {
    const moved = drawFrame(canvas, pointsOf(frames[index]), radii, { centre, size: size + Math.max(0, ...radii) });
    slider.value = index;
    clock.textContent = `${(index * period).toFixed(1)} s, ${(moved / 1000).toFixed(2)} m`;
  };
  const play = (on) => {
    playing = on;
    button.textContent = on ? "Pause" : "Play";
  };
  const tick = (now) => {
    if (playing && visible) {
      time += Math.min((now - (before ?? now)) / 1000, 0.1);
      const index = Math.floor(time / period) % frames.length;
      if (index !== slider.valueAsNumber) show(index);
    }
    before = now;
    requestAnimationFrame(tick);
  };

  slider.max = frames.length - 1;
  slider.addEventListener("input", () => {
    play(false);
    time = slider.valueAsNumber * period;
    show(slider.valueAsNumber);
  });
  button.addEventListener("click", () => play(!playing));
  new IntersectionObserver((seen) => (visible = seen.at(-1).isIntersecting)).observe(canvas);
  show(0);
  play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  requestAnimationFrame(tick);
}

document.querySelectorAll(".robot").forEach(animate);

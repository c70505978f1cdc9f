// Draws recorded poses on a 2D canvas. Lengths are in millimetres; x is forward and z is up.
"use strict";

const YAW = 0.45, PITCH = 0.3;
// A box's corners are numbered by the bits of x, y and z.
const FACES = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]];
const SHADES = ["#c98500", "#c98500", "#dd9400", "#dd9400", "#b87900", "#f2b134"];
const SHORT_EPISODE = 2, HOLD_AT_END = 1; // seconds

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const pointsOf = (frame) => Array.from({ length: frame.length / 3 }, (_, i) => frame.slice(3 * i, 3 * i + 3));
const centreOf = (points) => [0, 1, 2].map((axis) => mean(points.map((point) => point[axis])));

function drawFrame(canvas, points, radii, start) {
  const pen = canvas.getContext("2d"), centre = centreOf(points);
  const ink = (name) => getComputedStyle(canvas).getPropertyValue(name);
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
      colour: mean([points[2 * i][1], points[2 * i + 1][1]]) > centre[1] + 1 ? ink("--far-limb") : ink("--near-limb"),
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
      draw({ corners: line.map(([x, y]) => project([x0 + x, y0 + y, 0])), width: 1.5, colour: ink("--grid") });
    }
  }
  shapesOf(points.map(([x, y]) => project([x, y, 0]))).forEach((shadow) => draw({ ...shadow, colour: ink("--shadow") }));
  const depth = (shape) => mean(shape.corners.map((corner) => corner[2]));
  shapesOf(points.map(project)).sort((a, b) => depth(b) - depth(a)).forEach(draw);
}

// Release 0.1.0 did not record the base, so for its runs this is the middle of the parts that move.
function trackOf(frames) {
  const poses = frames.map(pointsOf);
  const moves = poses[0].map((start, i) => poses.some((pose) => pose[i].some((value, axis) => value !== start[axis])));
  return poses.map((pose) => centreOf(moves.includes(true) ? pose.filter((_, i) => moves[i]) : pose));
}

// `show` draws the robot at a time. One whose episode has ended stays at its last.
function robotOf(figure) {
  const { seconds_a_frame: period, radii, frames, base } = JSON.parse(figure.querySelector("script").textContent);
  const [canvas, caption] = ["canvas", "output"].map((tag) => figure.querySelector(tag));
  const track = base ?? trackOf(frames);
  const first = pointsOf(frames[0]), centre = centreOf(first);
  const size = Math.max(1, ...first.map((point) => Math.hypot(...point.map((value, axis) => value - centre[axis]))));
  const show = (seconds) => {
    const wanted = Math.round(seconds / period), index = Math.min(wanted, frames.length - 1);
    drawFrame(canvas, pointsOf(frames[index]), radii, { centre, size: size + Math.max(0, ...radii) });
    const metres = Math.hypot(track[index][0] - track[0][0], track[index][1] - track[0][1]) / 1000;
    const when = `${wanted > index ? "Ended at" : "At"} ${(index * period).toFixed(2)} s`;
    caption.textContent = `${when}: ${metres.toFixed(2)} m from where it started`;
  };
  return { period, duration: frames.length * period, show };
}

function animate(player) {
  const robots = [...player.querySelectorAll(".robot")].map(robotOf);
  const [button, slider, speed] = ["button", "input", "select"].map((tag) => player.querySelector(tag));
  const period = Math.min(...robots.map((robot) => robot.period));
  const duration = Math.max(...robots.map((robot) => robot.duration)), last = Math.round(duration / period) - 1;
  let playing = false, visible = false, time = 0, before = null;

  const show = (index) => {
    slider.value = index;
    robots.forEach((robot) => robot.show(index * period));
  };
  const play = (on) => {
    playing = on;
    button.textContent = on ? "Pause" : "Play";
  };
  const tick = (now) => {
    if (playing && visible) {
      const passed = Math.min((now - (before ?? now)) / 1000, 0.1);
      time += time < duration ? passed * Number(speed.value) : passed;
      if (time > duration + HOLD_AT_END) time = 0;
      const index = Math.min(Math.floor(time / period), last);
      if (index !== slider.valueAsNumber) show(index);
    }
    before = now;
    requestAnimationFrame(tick);
  };

  slider.max = last;
  if (duration < SHORT_EPISODE) speed.value = "0.25";
  slider.addEventListener("pointerdown", () => play(false));
  slider.addEventListener("input", () => {
    play(false);
    time = slider.valueAsNumber * period;
    show(slider.valueAsNumber);
  });
  button.addEventListener("click", () => play(!playing));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => show(slider.valueAsNumber));
  new IntersectionObserver((seen) => (visible = seen.at(-1).isIntersecting)).observe(player);
  show(0);
  play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  requestAnimationFrame(tick);
}

document.querySelectorAll(".player").forEach(animate);

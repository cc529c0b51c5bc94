// Draws the timeline. Names from the program reach the page only as text.
"use strict";
const { labels, tracks } = JSON.parse(document.getElementById("data").textContent);
const canvas = document.getElementById("timeline");
const detail = document.getElementById("detail");
const pen = canvas.getContext("2d");
const FIELDS = 5, AXIS = 22, TITLE = 17, BAR = 22, ROW = TITLE + BAR + 4, MOST_TRACKS = 300;
const style = getComputedStyle(canvas);
const colors = ["call", "kernel", "to-device", "to-host", "on-device"].map((name) =>
  style.getPropertyValue(`--${name}`));
const shown = tracks.filter((track) => track.spans.length).slice(0, MOST_TRACKS);

let first = Infinity, last = 0;
for (const { spans } of shown) {
  first = Math.min(first, spans[0]);
  for (let i = 0; i < spans.length; i += FIELDS) last = Math.max(last, spans[i] + spans[i + 1]);
}
if (!shown.length) first = 0;
const whole = Math.max(last - first, 1);
let left = first, extent = whole;

function scaled(value, step, units, digits = 3) {
  let unit = 0;
  while (value >= step && unit < units.length - 1) (value /= step), unit++;
  return `${+value.toPrecision(digits)} ${units[unit]}`;
}
const time = (nanoseconds, digits) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"], digits);

function drawAxis(width, height) {
  const power = 10 ** Math.floor(Math.log10((extent * 110) / width));
  const step = power * [1, 2, 5, 10].find((factor) => (power * factor * width) / extent >= 110);
  pen.fillStyle = style.color;
  for (let at = Math.ceil(left / step) * step; at < left + extent; at += step) {
    const x = ((at - left) / extent) * width;
    pen.fillText(time(at, 10), x + 3, 14);
    pen.globalAlpha = 0.25;
    pen.fillRect(x, 0, 1, height);
    pen.globalAlpha = 1;
  }
}

// Spans thinner than a pixel share its height by how much of it each kind takes.
function drawTrack({ title, spans }, top, width) {
  const shares = new Float32Array(Math.ceil(width) * colors.length);
  pen.fillStyle = style.color;
  pen.fillText(title, 4, top + TITLE - 4);
  for (let i = 0; i < spans.length && spans[i] < left + extent; i += FIELDS) {
    const from = Math.max(((spans[i] - left) / extent) * width, 0);
    const to = Math.min(((spans[i] + spans[i + 1] - left) / extent) * width, width);
    if (to < from) continue;
    if (to - from < 1) {
      shares[Math.floor(from) * colors.length + spans[i + 3] - 1] += to - from + 1e-6;
      continue;
    }
    pen.fillStyle = colors[spans[i + 3] - 1];
    pen.fillRect(from, top + TITLE, to - from - (to - from > 4 ? 1 : 0), BAR);
    const text = labels[spans[i + 2]][0], room = Math.floor((to - from - 6) / 7.3);
    pen.fillStyle = "white";
    if (room > 2) pen.fillText(text.slice(0, room), from + 3, top + TITLE + 15);
  }
  for (let x = 0; x < width; x++) {
    const column = shares.subarray(x * colors.length, (x + 1) * colors.length);
    const sum = column.reduce((a, b) => a + b, 0);
    let y = top + TITLE;
    pen.globalAlpha = Math.min(0.35 + sum, 1);
    column.forEach((share, kind) => {
      if (!share) return;
      pen.fillStyle = colors[kind];
      pen.fillRect(x, y, 1, (BAR * share) / sum);
      y += (BAR * share) / sum;
    });
  }
  pen.globalAlpha = 1;
}

function draw() {
  const width = canvas.clientWidth, height = AXIS + ROW * shown.length + 4;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px ui-monospace, monospace";
  drawAxis(width, height);
  shown.forEach((track, row) => drawTrack(track, AXIS + ROW * row, width));
}

// Zooms about a point, given as a share of the width, and moves by such a share.
function view(factor, about, move = 0) {
  const next = Math.min(Math.max(extent * factor, Math.min(100, whole)), whole);
  left += (extent - next) * about + move * extent;
  left = Math.min(Math.max(left, first), first + whole - next);
  extent = next;
  draw();
}

function describe({ offsetX, offsetY }) {
  const spans = shown[Math.floor((offsetY - AXIS) / ROW)]?.spans ?? [];
  const pixel = extent / canvas.clientWidth, at = left + offsetX * pixel;
  for (let i = 0; i < spans.length && spans[i] <= at + pixel; i += FIELDS) {
    if (spans[i] + spans[i + 1] < at) continue;
    const [text, place] = labels[spans[i + 2]];
    const size = spans[i + 4] && scaled(spans[i + 4], 1024, ["B", "KiB", "MiB", "GiB"]);
    const parts = [text, !text.endsWith(place) && place, size, time(spans[i + 1])];
    detail.textContent = parts.filter(Boolean).join(", ");
  }
}

canvas.onwheel = (event) => {
  event.preventDefault();
  view(event.deltaY < 0 ? 0.8 : 1.25, event.offsetX / canvas.clientWidth);
};
canvas.onpointermove = (event) =>
  event.buttons ? view(1, 0, -event.movementX / canvas.clientWidth) : describe(event);
canvas.onkeydown = ({ key }) => {
  const steps = { "+": [0.5, 0.5], "=": [0.5, 0.5], "-": [2, 0.5], ArrowLeft: [1, 0, -0.2], ArrowRight: [1, 0, 0.2] };
  if (key in steps) view(...steps[key]);
};
document.getElementById("whole").onclick = () => view(Infinity, 0);
onresize = draw;
draw();
const count = shown.reduce((sum, { spans }) => sum + spans.length / FIELDS, 0);
detail.textContent = `${count} spans on ${shown.length} tracks. ${detail.textContent}`;

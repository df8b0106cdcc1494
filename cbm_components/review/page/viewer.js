// The image: window, level, zoom, pan, slices and a saliency map.
import * as api from "./api.js";
import { byId, element, notify } from "./dom.js";

const CT_WINDOWS = [{ level: 40, width: 400 }, { level: 400, width: 1800 }];
const KEPT_SLICES = 64;
const canvas = byId("canvas");
const painted = element("canvas");
let lesion = null; // its id, its first plane, and the slices fetched
let plane, windowing, view, overlay, wantedIndex;
let preset = 0;

export function show(id, first) {
  if (lesion?.id === id) return;
  // Hounsfield units mean the same in the next scan, so a CT window is kept.
  if (!(first.unit === "HU" && windowing)) [windowing, preset] = [{ ...first.window }, 0];
  lesion = { id, first, slices: new Map([[first.stack?.index, first]]), isFetching: false };
  overlay = null;
  byId("hint").textContent = first.stack ? "Drag: window · Wheel: slice · Ctrl+wheel: zoom" : "Drag: window · Wheel: zoom";
  recenter();
}

export function clear() {
  lesion = null;
  for (const id of ["slice", "window", "hint"]) byId(id).textContent = "";
  draw();
}

export function reset() {
  if (!lesion) return;
  [windowing, preset] = [{ ...lesion.first.window }, 0];
  recenter();
}

export function setOverlay(image = null) {
  if (image === overlay) return;
  overlay = image;
  draw();
}

export function nextPreset() {
  if (!lesion) return;
  const { level, width } = lesion.first.window;
  const others = plane.unit === "HU" ? CT_WINDOWS : [{ level: level + width / 5, width: width / 2 }];
  preset = (preset + 1) % (others.length + 1);
  windowing = { ...[lesion.first.window, ...others][preset] };
  paint();
}

// Both changes are shares of the present width.
export function adjustWindow(wider, higher) {
  if (!lesion) return;
  windowing = { level: windowing.level + higher * windowing.width, width: Math.max(plane.step, windowing.width * Math.exp(wider)) };
  paint();
}

export function zoom(factor) {
  if (!lesion) return;
  view.side = Math.min(Math.max(view.side / factor, plane.crop[2] / 16), plane.crop[2] * 24);
  draw();
}

// Both moves are shares of the view's side.
export function pan(right, down) {
  if (!lesion) return;
  view.x += right * view.side;
  view.y += down * view.side;
  draw();
}

export async function scroll(slices) {
  const scan = lesion;
  if (!scan?.first.stack) return;
  wantedIndex = Math.min(Math.max(wantedIndex + slices, 0), plane.stack.count - 1);
  if (scan.isFetching) return; // the loop below is running, and skips ahead to the slice now wanted
  scan.isFetching = true;
  try {
    while (scan === lesion && plane.stack.index !== wantedIndex) {
      const index = wantedIndex;
      const slice = scan.slices.get(index) ?? (await api.plane(scan.id, index));
      scan.slices.set(index, slice);
      if (scan.slices.size > KEPT_SLICES) scan.slices.delete(scan.slices.keys().next().value);
      if (scan !== lesion) return;
      plane = slice;
      paint();
    }
  } catch (error) {
    notify(error.message);
  } finally {
    scan.isFetching = false;
  }
}

function recenter() {
  plane = lesion.first;
  wantedIndex = plane.stack?.index;
  const [x, y, ...sides] = plane.crop;
  view = { x, y, side: Math.max(...sides) * (plane.stack ? 2 : 1.25) };
  paint();
}

function paint() {
  const { rows, columns, levels, lowest, step, stack, unit } = plane;
  const shades = new Uint8Array(65536).map((_, level) => {
    const share = (lowest + step * level - windowing.level) / windowing.width + 0.5;
    return Math.round(255 * Math.min(Math.max(share, 0), 1));
  });
  const pixels = new ImageData(columns, rows);
  const packed = new Uint32Array(pixels.data.buffer);
  // A pixel has one level, or three for red, green and blue. One window serves all three.
  const channels = levels.length / packed.length;
  const [green, blue] = channels === 3 ? [1, 2] : [0, 0];
  for (let index = 0, at = 0; index < packed.length; index++, at += channels) {
    packed[index] = 0xff000000 | (shades[levels[at + blue]] << 16) | (shades[levels[at + green]] << 8) | shades[levels[at]];
  }
  Object.assign(painted, { width: columns, height: rows }).getContext("2d").putImageData(pixels, 0, 0);
  const round = (value) => (windowing.width < 10 ? value.toPrecision(2) : Math.round(value));
  byId("window").textContent = `W ${round(windowing.width)}  L ${round(windowing.level)} ${unit}`.trim();
  byId("slice").textContent = stack ? `Slice ${stack.index + 1} of ${stack.count} · z ${stack.z.toFixed(1)} mm` : "";
  draw();
}

function draw() {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  if (!lesion) return;
  const context = canvas.getContext("2d");
  const scale = Math.min(width, height) / view.side;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.save();
  context.transform(scale, 0, 0, scale, width / 2 - scale * view.x, height / 2 - scale * view.y);
  context.save();
  context.transform(...plane.placement);
  context.imageSmoothingQuality = "high";
  context.drawImage(painted, 0, 0);
  context.restore();
  const [x, y, side, tall = side] = plane.crop;
  const square = [x - side / 2, y - tall / 2, side, tall];
  const isOnLesion = plane.stack?.index === plane.stack?.lesion;
  if (overlay && isOnLesion) context.drawImage(overlay, ...square);
  Object.assign(context, { strokeStyle: isOnLesion ? "#e5c55cb0" : "#8a96a360", lineWidth: 1 / scale });
  context.setLineDash([5 / scale, 5 / scale]);
  context.strokeRect(...square);
  context.restore();
  if (plane.stack) drawBearings(context, width, height, scale);
}

// The patient's sides, and a ruler.
function drawBearings(context, width, height, pixelsPerMm) {
  Object.assign(context, { fillStyle: "#e5c55c", strokeStyle: "#000", lineWidth: 3, lineJoin: "round", font: "13px system-ui, sans-serif" });
  const mm = [50, 10].find((length) => length * pixelsPerMm < width / 4) ?? 1;
  for (const label of [["R", 10, height / 2], ["L", width - 18, height / 2], [`${mm} mm`, 13, height - 82]]) {
    context.strokeText(...label);
    context.fillText(...label);
  }
  context.strokeRect(13, height - 76, mm * pixelsPerMm, 2);
  context.fillRect(13, height - 76, mm * pixelsPerMm, 2);
}

canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
canvas.onpointermove = ({ buttons, shiftKey, movementX, movementY }) => {
  const side = Math.min(canvas.clientWidth, canvas.clientHeight);
  if (buttons === 1 && !shiftKey) adjustWindow(movementX / 300, movementY / 600);
  else if (buttons) pan(-movementX / side, -movementY / side);
};
canvas.oncontextmenu = (event) => event.preventDefault();
let wheelTravel = 0; // a touchpad sends many small steps
canvas.onwheel = (event) => {
  event.preventDefault();
  if (event.ctrlKey || event.metaKey || !plane?.stack) return zoom(Math.exp(-event.deltaY / 500));
  wheelTravel += event.deltaY;
  if (Math.abs(wheelTravel) < 40) return;
  scroll(-Math.sign(wheelTravel));
  wheelTravel = 0;
};
new ResizeObserver(draw).observe(canvas);

// Draws a pane: its pixels, and over them the lesion, its neighbors, the ruler, a scale and an overview.
import { boundsOf, covers, detailFor, scaleOf, toWorld } from "./camera.js";
import { fullWindow, pictureOf } from "./shades.js";

const [MARK, OFF_SLICE, NEIGHBOR, RULER] = ["#e5c55c", "#8a96a360", "#62b8ad", "#8fe388"];
const NEIGHBOR_RADIUS = 11;
const NEIGHBOR_REACH_MM = 3;
const INSET_SIDE = 110;
const insets = new WeakMap();

export const heightAt = ({ height: [a, b, c] }, [x, y]) => a * x + b * y + c;

// The other lesions that show in this pane, each with its left, top, right and bottom in the world.
export function neighborsIn({ view, plane, camera, size }) {
  const radius = NEIGHBOR_RADIUS / scaleOf(camera, size);
  const isOnSlice = (center) => center && plane.stack && Math.abs(heightAt(plane.stack, center) - center[2]) <= NEIGHBOR_REACH_MM;
  return view.neighbors.filter(({ center, box }) => box || isOnSlice(center))
    .map(({ id, center, box }) => ({ id, isPoint: !box, edges: box ?? [center[0] - radius, center[1] - radius, center[0] + radius, center[1] + radius] }));
}

export function lengthText({ unit_mm: unit }, [x0, y0, x1, y1]) {
  const length = Math.hypot((x1 - x0) * (unit?.[0] ?? 1), (y1 - y0) * (unit?.[1] ?? 1));
  return unit ? `${length.toFixed(1)} mm` : `${Math.round(length)} px`;
}

export function drawPane(pane) {
  const { canvas, plane, detail, camera, size, windowing } = pane;
  Object.assign(canvas, { width: size.width * devicePixelRatio, height: size.height * devicePixelRatio });
  const [context, scale] = [canvas.getContext("2d"), scaleOf(camera, size)];
  context.scale(devicePixelRatio, devicePixelRatio);
  context.save();
  context.transform(scale, 0, 0, scale, size.width / 2 - scale * camera.x, size.height / 2 - scale * camera.y);
  const seen = detail && detailFor(plane, camera, size, 1);
  for (const layer of seen && covers(detail, seen) ? [detail] : seen ? [plane, detail] : [plane]) {
    context.save();
    context.transform(...layer.placement);
    context.imageSmoothingQuality = "high";
    context.drawImage(pictureOf(layer, windowing), 0, 0);
    context.restore();
  }
  context.lineWidth = 1 / scale;
  drawMarks(context, pane, scale);
  context.restore();
  Object.assign(context, { lineJoin: "round", font: "13px system-ui, sans-serif" });
  drawBearings(context, pane, scale);
  if (pane.ruler) drawRuler(context, pane, scale);
  if (!plane.stack) drawInset(context, pane, scale);
}

const rectangle = ([left, top, right, bottom]) => [left, top, right - left, bottom - top];

function drawMarks(context, pane, scale) {
  const { plane, overlay, draft } = pane;
  context.strokeStyle = NEIGHBOR;
  for (const { edges, isPoint } of neighborsIn(pane)) {
    context.beginPath();
    context.roundRect(...rectangle(edges), isPoint ? edges[2] - edges[0] : 0);
    context.stroke();
  }
  context.strokeStyle = MARK;
  if (draft) context.strokeRect(...rectangle(draft));
  if (!plane.crop) return;
  const [x, y, side, tall = side] = plane.crop;
  const square = [x - side / 2, y - tall / 2, side, tall];
  const isOnLesion = plane.stack?.index === plane.stack?.lesion;
  if (overlay && isOnLesion) context.drawImage(overlay, ...square);
  context.strokeStyle = isOnLesion ? `${MARK}b0` : OFF_SLICE;
  context.setLineDash([5 / scale, 5 / scale]);
  context.strokeRect(...square);
}

function label(context, color, ...text) {
  Object.assign(context, { fillStyle: color, strokeStyle: "#000", lineWidth: 3 });
  context.strokeText(...text);
  context.fillText(...text);
}

// The patient's sides, a scale, and which view this is.
function drawBearings(context, { plane, size: { width, height }, title }, scale) {
  if (plane.stack) for (const side of [["R", 10, height / 2], ["L", width - 18, height / 2]]) label(context, MARK, ...side);
  if (title) label(context, "#d9dee4", title, 13, 66, width - 26);
  const perUnit = scale / (plane.unit_mm?.[0] ?? 1);
  const length = [1000, 500, 100, 50, 10, 5].find((one) => one * perUnit < width / 3) ?? 1;
  label(context, MARK, `${length} ${plane.unit_mm ? "mm" : "px"}`, 13, height - 62);
  context.strokeRect(13, height - 56, length * perUnit, 2);
  context.fillRect(13, height - 56, length * perUnit, 2);
}

function drawRuler(context, { plane, ruler, camera, size }, scale) {
  const [x0, y0, x1, y1] = ruler.map((value, index) => (index % 2 ? size.height / 2 + scale * (value - camera.y) : size.width / 2 + scale * (value - camera.x)));
  Object.assign(context, { strokeStyle: RULER, lineWidth: 1.5 });
  context.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}M${x0 - 2} ${y0 - 2}h4v4h-4zM${x1 - 2} ${y1 - 2}h4v4h-4z`));
  label(context, RULER, lengthText(plane, ruler), x1 + 8, y1 - 8);
}

// The whole picture, with the part that the pane shows, where that is under half of it.
function drawInset(context, { plane, camera, size }, scale) {
  const [, , columns, rows] = boundsOf(plane);
  if ((size.width / scale) * (size.height / scale) > (columns * rows) / 2) return;
  const shrink = Math.max(columns, rows) / INSET_SIDE;
  const [width, height] = [columns / shrink, rows / shrink];
  if (!insets.has(plane)) insets.set(plane, { copy: { ...plane }, windowing: fullWindow(plane) });
  const { copy, windowing } = insets.get(plane);
  context.translate(size.width - width - 8, size.height - height - 8);
  context.drawImage(pictureOf(copy, windowing), 0, 0, width, height);
  Object.assign(context, { strokeStyle: "#55606c", lineWidth: 1 });
  context.strokeRect(0, 0, width, height);
  context.clip(new Path2D(`M0 0h${width}v${height}H0z`));
  context.strokeStyle = MARK;
  context.strokeRect(...rectangle([...toWorld(camera, size, 0, 0), ...toWorld(camera, size, size.width, size.height)].map((edge) => edge / shrink)));
}

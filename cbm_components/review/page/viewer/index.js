// The image: a pane for each view of the lesion, side by side. Keys act on the one that the pointer was last in.
import * as api from "../api.js";
import { byId } from "../dom.js";
import { detailFor, onLesion, pixelWidth, scaleOf } from "./camera.js";
import { lengthText } from "./drawing.js";
import { Pane } from "./pane.js";
import { bindPointer } from "./pointer.js";

const area = byId("panes");
let [panes, active, chosenTool, isBare, ctWindow, actions] = [[], null, null, false, null, null];

// On an image that is not a lesion, a click or a box adds one.
const tool = () => chosenTool ?? (isBare ? "add" : null);

// `given` has `add` and `move`, which take a view's id and a place, and `open`.
export function start(given) {
  actions = given;
  new ResizeObserver(() => panes.forEach((pane) => pane.draw())).observe(area);
}

// A view with the pixels that it opens on, as one of `count` that share the width.
export async function load(view, count) {
  const [first, size] = [await api.plane(view.id), { width: area.clientWidth / count, height: area.clientHeight }];
  const wanted = !first.stack && detailFor(first, onLesion(first, size), size);
  return { ...view, first, detail: wanted ? await api.plane(view.id, wanted) : null };
}

// A pane stays as the reader has set it for as long as it shows the same lesion in the same place.
export function show(views, { is_image: isImage = false } = {}) {
  const placeOf = ({ id, first }) => JSON.stringify([id, first.crop, first.stack?.lesion]);
  if (views.map(placeOf).join() === panes.map((pane) => placeOf(pane.view)).join()) {
    panes.forEach((pane, index) => Object.assign(pane, { view: views[index] }).draw());
    return;
  }
  // Hounsfield units mean the same in the next scan, so a CT window is kept.
  if (active?.plane.unit === "HU") ctWindow = active.windowing;
  panes = views.map((view) => new Pane(view, views.length > 1 && view.id, view.first.unit === "HU" ? ctWindow : null, describe));
  [active, isBare, chosenTool] = [panes[0], isImage, null];
  area.replaceChildren(...panes.map((pane) => pane.canvas));
  if (active) active.canvas.id = "canvas";
  for (const pane of panes) {
    bindPointer(pane, { tool, onNeighbor: actions.open, onEnter: () => describe((active = pane)), onPlace: (place) => placeOn(pane, place) });
    pane.draw();
  }
  describe();
}

export function setOverlays(images = []) {
  panes.forEach((pane, index) => pane.overlay !== (images[index] ?? null) && Object.assign(pane, { overlay: images[index] ?? null }).draw());
}

function placeOn(pane, place) {
  actions[tool()](pane.view.id, place);
  describe((chosenTool = null));
}

function hint(isScan) {
  if (tool() === "ruler") return "Drag: measure";
  if (tool()) return `${isScan ? "Click" : "Drag a box"}: ${tool() === "add" ? "add a lesion" : "move the lesion there"} · Wheel: ${isScan ? "slice" : "zoom"}`;
  return isScan ? "Drag: window · Wheel: slice · Ctrl+wheel: zoom" : "Drag: window · Wheel: zoom · Right-drag: pan";
}

function describe() {
  for (const name of ["add", "move", "ruler"]) byId(`tool-${name}`).ariaPressed = tool() === name;
  if (!active?.camera) return ["slice", "window", "hint", "length"].forEach((id) => (byId(id).textContent = ""));
  const { plane, windowing: { width, level }, camera, size, ruler } = active;
  const round = (value) => (width < 10 ? value.toPrecision(2) : Math.round(value));
  const zoom = Math.round(100 * scaleOf(camera, size) * devicePixelRatio * pixelWidth(plane));
  byId("window").textContent = `W ${round(width)}  L ${round(level)} ${plane.unit}`.trim();
  byId("slice").textContent = plane.stack ? `Slice ${plane.stack.index + 1} of ${plane.stack.count} · z ${plane.stack.z.toFixed(1)} mm` : `${plane.size.join(" × ")} px · ${zoom}%`;
  byId("length").textContent = ruler ? `Ruler: ${lengthText(plane, ruler)}` : "";
  byId("hint").textContent = hint(plane.stack);
  return undefined;
}

const onActive = (method) => (...values) => active?.[method](...values);
const onAll = (method) => () => panes.forEach((pane) => pane[method]());

export const commands = {
  scroll: onActive("scroll"),
  zoom: onActive("zoom"),
  pan: onActive("pan"),
  window: onActive("adjustWindow"),
  preset: onAll("nextPreset"),
  whole: onAll("whole"),
  ownPixels: onAll("ownPixels"),
  reset: onAll("reset"),
  tool(name) {
    chosenTool = name === chosenTool || (name === "move" && isBare) ? null : name;
    describe();
  },
};

// One view of a lesion: its window, camera and slice, and the pixels that those need.
import * as api from "../api.js";
import { element, notify } from "../dom.js";
import { covers, detailFor, onLesion, onWhole, pixelWidth, scaleOf } from "./camera.js";
import { drawPane } from "./drawing.js";
import { fullWindow, presetsOf } from "./shades.js";

const KEPT_SLICES = 64;
const FEWEST_PIXELS_SHOWN = 8;

export class Pane {
  canvas = element("canvas", { ariaLabel: "The lesion" });
  overlay = null;
  ruler = null;
  draft = null; // the box that is being drawn
  #preset = 0;
  #isFetching = false;

  // `view` holds its `first` plane, and for a large picture the `detail` around its lesion.
  constructor(view, title, windowing, onDraw) {
    Object.assign(this, { view, title, onDraw, plane: view.first, detail: view.detail, windowing: windowing ?? view.first.window });
    this.wantedIndex = view.first.stack?.index;
    this.slices = new Map([[this.wantedIndex, view.first]]);
  }

  get size() {
    return { width: this.canvas.clientWidth, height: this.canvas.clientHeight };
  }

  draw() {
    this.camera ??= onLesion(this.plane, this.size);
    drawPane(this);
    this.onDraw();
    this.#fetchWhatIsWanted();
  }

  reset() {
    Object.assign(this, { plane: this.view.first, wantedIndex: this.view.first.stack?.index, windowing: this.view.first.window, camera: null, ruler: null });
    this.#preset = 0;
    this.draw();
  }

  // The lesion's window would leave most of a picture black or white.
  whole() {
    this.camera = onWhole(this.plane, this.size);
    if (!this.plane.stack) this.windowing = fullWindow(this.plane);
    this.draw();
  }

  ownPixels() {
    this.zoom(1 / (scaleOf(this.camera, this.size) * devicePixelRatio * pixelWidth(this.plane)), undefined, Infinity);
  }

  nextPreset() {
    const presets = presetsOf(this.view.first);
    this.#preset = (this.#preset + 1) % presets.length;
    this.windowing = presets[this.#preset];
    this.draw();
  }

  // Both changes are shares of the present width.
  adjustWindow(wider, higher) {
    const { level, width } = this.windowing;
    this.windowing = { level: level + higher * width, width: Math.max(this.plane.step, width * Math.exp(wider)) };
    this.draw();
  }

  // The point `around` stays where it is.
  zoom(factor, around = [this.camera.x, this.camera.y], widest = Math.max(this.camera.side, 4 * onWhole(this.plane, this.size).side)) {
    const { x, y, side } = this.camera;
    const share = Math.min(Math.max(side / factor, FEWEST_PIXELS_SHOWN * pixelWidth(this.plane)), widest) / side;
    this.camera = { x: around[0] + (x - around[0]) * share, y: around[1] + (y - around[1]) * share, side: side * share };
    this.draw();
  }

  // Both moves are shares of the camera's side.
  pan(right, down) {
    const { x, y, side } = this.camera;
    this.camera = { x: x + right * side, y: y + down * side, side };
    this.draw();
  }

  scroll(slices) {
    if (!this.plane.stack) return;
    this.wantedIndex = Math.min(Math.max(this.wantedIndex + slices, 0), this.plane.stack.count - 1);
    this.#fetchWhatIsWanted();
  }

  // One request at a time. When it returns, the next is for whatever is wanted by then.
  async #fetchWhatIsWanted() {
    const { plane, wantedIndex: index, view } = this;
    const seen = !plane.stack && detailFor(plane, this.camera, this.size, 1);
    const isWanting = plane.stack ? plane.stack.index !== index : seen && !covers(this.detail, seen);
    if (this.#isFetching || !isWanting || !this.canvas.isConnected) return;
    this.#isFetching = true;
    try {
      if (plane.stack) this.#showSlice(this.slices.get(index) ?? (await api.plane(view.id, { index })));
      else this.detail = await api.plane(view.id, detailFor(plane, this.camera, this.size));
    } catch (error) {
      this.wantedIndex = plane.stack?.index;
      notify(error.message);
      return;
    } finally {
      this.#isFetching = false;
    }
    if (this.canvas.isConnected) this.draw();
  }

  #showSlice(slice) {
    Object.assign(this, { plane: slice, ruler: null });
    this.slices.set(slice.stack.index, slice);
    if (this.slices.size > KEPT_SLICES) this.slices.delete(this.slices.keys().next().value);
  }
}

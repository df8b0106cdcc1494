// From a plane's values to grey levels or colors.
import { element } from "../dom.js";

const LEVELS = 65536;
const CT_WINDOWS = [{ level: 40, width: 400 }, { level: 400, width: 1800 }];
const painted = new WeakMap();

export const fullWindow = ({ lowest, step }) => ({ level: lowest + (step * LEVELS) / 2, width: step * LEVELS });

export function presetsOf(plane) {
  const { level, width } = plane.window;
  return [plane.window, ...(plane.unit === "HU" ? CT_WINDOWS : [{ level: level + width / 5, width: width / 2 }, fullWindow(plane)])];
}

// A canvas with the plane in that window. It is painted again only when the window has changed.
export function pictureOf(plane, windowing) {
  const held = painted.get(plane) ?? { canvas: element("canvas", { width: plane.columns, height: plane.rows }) };
  if (held.windowing !== windowing) held.canvas.getContext("2d").putImageData(shaded(plane, windowing), 0, 0);
  painted.set(plane, { canvas: held.canvas, windowing });
  return held.canvas;
}

function shaded({ rows, columns, levels, lowest, step }, { level, width }) {
  const shades = new Uint8ClampedArray(LEVELS);
  for (let value = 0; value < LEVELS; value++) shades[value] = 255 * ((lowest + step * value - level) / width + 0.5);
  const pixels = new ImageData(columns, rows);
  const packed = new Uint32Array(pixels.data.buffer);
  // A pixel has one level, or three for red, green and blue. One window serves all three.
  const channels = levels.length / packed.length;
  const [green, blue] = channels === 3 ? [1, 2] : [0, 0];
  for (let index = 0, at = 0; index < packed.length; index++, at += channels) {
    packed[index] = 0xff000000 | (shades[levels[at + blue]] << 16) | (shades[levels[at + green]] << 8) | shades[levels[at]];
  }
  return pixels;
}

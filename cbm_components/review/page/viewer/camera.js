// What a pane looks at: the world's `x` and `y` at its middle, and the `side` of the square that fits in it.
// The world is in millimeters for a scan, and in the file's own pixels for a picture.
const DETAIL_MARGIN = 1.15;

export const scaleOf = (camera, { width, height }) => Math.min(width, height) / camera.side;

export function toWorld(camera, size, left, top) {
  const scale = scaleOf(camera, size);
  return [camera.x + (left - size.width / 2) / scale, camera.y + (top - size.height / 2) / scale];
}

// The left, top, right and bottom of a plane in the world.
export function boundsOf({ placement: [a, b, c, d, e, f], columns, rows }) {
  const corners = [[0, 0], [columns, 0], [0, rows], [columns, rows]].map(([x, y]) => [a * x + c * y + e, b * x + d * y + f]);
  return [Math.min, Math.max].flatMap((extreme) => [0, 1].map((axis) => extreme(...corners.map((corner) => corner[axis]))));
}

export function onWhole(plane, size) {
  const [left, top, right, bottom] = boundsOf(plane);
  const scale = Math.min(size.width / (right - left), size.height / (bottom - top));
  return { x: (left + right) / 2, y: (top + bottom) / 2, side: Math.min(size.width, size.height) / scale };
}

export function onLesion(plane, size) {
  if (!plane.crop) return onWhole(plane, size);
  const [x, y, ...sides] = plane.crop;
  return { x, y, side: Math.max(...sides) * (plane.stack ? 2 : 1.25) };
}

// How wide one of the file's pixels is in the world.
export const pixelWidth = ({ placement: [a, b], shrink }) => Math.hypot(a, b) / shrink;

// The part of a picture that the camera sees, and how far it may be shrunk. Null where the overview will do.
export function detailFor(overview, camera, size, margin = DETAIL_MARGIN) {
  const scale = scaleOf(camera, size);
  const shrink = Math.max(1, Math.floor(1 / (scale * devicePixelRatio) + 1e-6));
  const [across, down] = [size.width, size.height].map((side) => (margin * side) / scale / 2);
  const [columns, rows] = overview.size;
  const region = [Math.floor(camera.x - across), Math.floor(camera.y - down), Math.ceil(camera.x + across), Math.ceil(camera.y + down)]
    .map((edge, index) => Math.min(Math.max(edge, 0), index % 2 ? rows : columns));
  return shrink < overview.shrink && region[0] < region[2] && region[1] < region[3] ? { region, shrink } : null;
}

export const covers = (detail, { region, shrink }) =>
  Boolean(detail) && detail.shrink <= shrink && region.every((edge, index) => (index < 2 ? detail.region[index] <= edge : detail.region[index] >= edge));

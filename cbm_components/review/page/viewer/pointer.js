// What the mouse does in a pane. That depends on the tool: none, `add`, `move` or `ruler`.
import { toWorld } from "./camera.js";
import { heightAt, neighborsIn } from "./drawing.js";

const CLICK_SLACK = 4;
const WHEEL_STEP = 40;

// `onPlace` gets a center or a box, and `onNeighbor` the id of another lesion.
export function bindPointer(pane, { tool, onEnter, onPlace, onNeighbor }) {
  const { canvas } = pane;
  const worldAt = (event) => toWorld(pane.camera, pane.size, event.offsetX, event.offsetY);
  const isPlacing = () => ["add", "move"].includes(tool());
  let [start, isDragging, wheelTravel] = [null, false, 0];

  canvas.onpointerenter = onEnter;
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    [start, isDragging] = [{ world: worldAt(event), x: event.offsetX, y: event.offsetY }, false];
  };
  canvas.onpointermove = (event) => {
    const { buttons, shiftKey, movementX, movementY } = event;
    isDragging ||= Boolean(buttons && start) && Math.hypot(event.offsetX - start.x, event.offsetY - start.y) > CLICK_SLACK;
    if (!buttons || !isDragging) return;
    const side = Math.min(pane.size.width, pane.size.height);
    if (buttons !== 1 || shiftKey) return pane.pan(-movementX / side, -movementY / side);
    if (tool() === "ruler") pane.ruler = [...start.world, ...worldAt(event)];
    else if (isPlacing() && !pane.plane.stack) pane.draft = boxBetween(start.world, worldAt(event), pane.plane.size);
    else return pane.adjustWindow(movementX / 300, movementY / 600);
    return pane.draw();
  };
  canvas.onpointerup = () => {
    const box = pane.draft;
    if (!box) return;
    pane.draft = null;
    pane.draw();
    onPlace({ box });
  };
  canvas.onclick = (event) => {
    if (isDragging || event.detail > 1 || tool() === "ruler") return;
    const [x, y] = worldAt(event);
    const neighbor = neighborsIn(pane).find(({ edges: [left, top, right, bottom] }) => left <= x && x <= right && top <= y && y <= bottom);
    if (neighbor && tool() !== "move") onNeighbor(neighbor.id);
    else if (isPlacing() && pane.plane.stack) onPlace({ center: [x, y, heightAt(pane.plane.stack, [x, y])] });
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    if (event.ctrlKey || event.metaKey || !pane.plane.stack) return pane.zoom(Math.exp(-event.deltaY / 500), worldAt(event));
    wheelTravel += event.deltaY; // a touchpad sends many small steps
    if (Math.abs(wheelTravel) < WHEEL_STEP) return undefined;
    const direction = -Math.sign(wheelTravel);
    wheelTravel = 0;
    return pane.scroll(direction);
  };
}

// In whole pixels, and inside the picture.
function boxBetween(from, to, size) {
  const edge = (extreme, axis) => Math.min(Math.max(Math.round(extreme(from[axis], to[axis])), 0), size[axis]);
  return [edge(Math.min, 0), edge(Math.min, 1), edge(Math.max, 0), edge(Math.max, 1)];
}

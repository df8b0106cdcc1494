// The time that a read takes. It stops while the tab is hidden, and after two minutes without a key or a move.
const LONGEST_PAUSE_MS = 120_000;
let [total, last, wasVisible] = [0, performance.now(), !document.hidden];

function tick() {
  const now = performance.now();
  total += wasVisible ? Math.min(now - last, LONGEST_PAUSE_MS) : 0;
  [last, wasVisible] = [now, !document.hidden];
}

// The seconds since the last lap.
export function lap() {
  tick();
  const seconds = Math.round(total) / 1000;
  total = 0;
  return seconds;
}

for (const type of ["keydown", "pointermove", "wheel", "visibilitychange"]) addEventListener(type, tick, true);

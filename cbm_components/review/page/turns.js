// Commands take turns, so that keys pressed while a lesion loads reach it, in their order.
import { notify } from "./dom.js";

const waiting = [];
let isRunning = false;

export const isBusy = () => isRunning;

// If `command` fails, the `typed` ones behind it are dropped: they were meant for what it would have shown.
export function inTurn(command, { typed = false } = {}) {
  waiting.push({ command, typed });
  if (!isRunning) runAll();
}

async function runAll() {
  document.body.ariaBusy = isRunning = true;
  while (waiting.length) {
    try {
      const result = waiting.shift().command();
      if (result instanceof Promise) await result;
    } catch (error) {
      const kept = waiting.filter(({ typed }) => !typed);
      notify(error.message + (kept.length < waiting.length ? " The keys that you pressed after it did nothing." : ""));
      waiting.splice(0, waiting.length, ...kept);
    }
  }
  document.body.ariaBusy = isRunning = false;
}

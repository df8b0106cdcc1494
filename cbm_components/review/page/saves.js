// Saves each change in order, and keeps trying while the server is away.
import * as api from "./api.js";
import { byId } from "./dom.js";

const RETRY_MS = 1000;
const queue = [];
let onRest = []; // each is told whether all was saved, once the queue is empty or stuck

export function save(id, read, params, onRefusal) {
  if (queue.push({ id, read, params, onRefusal }) === 1) sendAll();
}

// Whatever reads from the server waits for this, so that the server is never behind the page.
export async function allSaved() {
  if (queue.length && !(await new Promise((resolve) => onRest.push(resolve)))) {
    throw new Error("Your last answers are not saved, so this lesion stays open.");
  }
}

async function sendAll() {
  report("Saving…");
  while (queue.length) {
    const { id, read, params, onRefusal } = queue[0];
    try {
      await api.save(id, read, params);
      queue.shift();
    } catch (error) {
      if (error.status < 500) {
        queue.length = 0; // all are of one case, and the later ones build on this
        onRefusal(error);
        return rest("Not saved");
      }
      rest(`Not saved yet: keep this page open. ${error.message}`);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  rest("Saved");
}

function rest(text) {
  report(text);
  for (const resolve of onRest) resolve(text === "Saved");
  onRest = [];
}

function report(text) {
  Object.assign(byId("save-state"), { textContent: text, title: text, className: text.startsWith("Not") ? "failed" : "" });
}

addEventListener("beforeunload", (event) => queue.length && event.preventDefault());

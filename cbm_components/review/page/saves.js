// Saves each change in order, and keeps trying while the server is away.
import * as api from "./api.js";
import { byId } from "./dom.js";

const RETRY_MS = 1000;
const queue = [];
const known = new Map(); // each lesion's last version and answers, saved or still queued

// The reader's answers: those in the server's history, unless this page is ahead of it.
export function answersOf(id, reader, history) {
  const own = history.filter((review) => review.reader === reader);
  const isAhead = queue.some((save) => save.id === id) || known.get(id)?.version > own.length;
  if (!isAhead) known.set(id, { version: own.length, answers: own.findLast((review) => !review.set_aside)?.answers ?? {} });
  return known.get(id).answers;
}

export function save(id, answers, params, onRefusal) {
  const version = known.get(id).version + 1;
  known.set(id, { version, answers });
  if (queue.push({ id, answers, params: { ...params, version }, onRefusal }) === 1) sendAll();
}

export const arePending = () => queue.length > 0;

async function sendAll() {
  let state = "Saved";
  report("Saving…");
  while (queue.length) {
    const { id, answers, params, onRefusal } = queue[0];
    try {
      await api.save(id, answers, params);
      queue.shift();
    } catch (error) {
      if (error.status < 500) {
        queue.splice(0, queue.length, ...queue.filter((save) => save.id !== id));
        known.delete(id);
        state = "Not saved";
        onRefusal(id, error);
      } else {
        report(`Not saved yet: keep this page open. ${error.message}`);
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
  }
  report(state);
}

function report(text) {
  Object.assign(byId("save-state"), { textContent: text, title: text, className: text.startsWith("Not") ? "failed" : "" });
}

addEventListener("beforeunload", (event) => arePending() && event.preventDefault());

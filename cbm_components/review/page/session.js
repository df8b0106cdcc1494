// The one owner of the page's state: who reads, whether blind, what the server serves, and the case that is open.
// Other files read `session`, and change it only through the functions here.
import * as api from "./api.js";

const POLL_MS = 1000;
const listeners = {};
const state = {
  reader: null,
  wantsBlind: false, // only a wish: the server judges whether a read is blind, and in a study it decides what shows
  strategy: null,
  isConnected: true,
  model: null,
  study: null,
  marks: null,
  ranking: null,
  training: null,
  id: null, // the case that is open or wanted
  open: null, // that case with its `read` and `version`, once its image shows, so that no key answers for one unseen
};
export const session = new Proxy(state, { set: () => false });

// `listener` runs once after any of these fields has changed.
export function onChange(fields, listener) {
  for (const field of fields) (listeners[field] ??= []).push(listener);
}

function update(changes) {
  const changed = Object.keys(changes).filter((field) => JSON.stringify(changes[field]) !== JSON.stringify(state[field]));
  for (const field of changed) state[field] = changes[field];
  for (const listener of new Set(changed.flatMap((field) => listeners[field] ?? []))) listener();
}

onChange(["reader", "wantsBlind", "id"], () => {
  sessionStorage.sitting = JSON.stringify({ reader: state.reader, wantsBlind: state.wantsBlind, id: state.id });
});

// What this tab was doing before a reload. Each new tab asks again, so that nobody reads under another's name unawares.
export const earlierSitting = () => JSON.parse(sessionStorage.sitting ?? "null");

// Returns the case to go on with, if there is one.
export async function signIn(name, wantsBlind) {
  const { reader, resume } = await api.signIn(name);
  const isSame = reader === state.reader;
  const id = isSame ? state.id : resume;
  localStorage.reader = reader;
  update({ reader, wantsBlind, id, open: null });
  return id;
}

export const setBlind = (wantsBlind) => update({ wantsBlind });
export const setStrategy = (strategy) => update({ strategy });
export const setWanted = (id) => update({ id, open: null });
export const setOpen = (open) => update({ id: open.id, open });

// Returns the version under which `read` is to be saved.
export function setRead(read) {
  update({ open: { ...state.open, read, version: state.open.version + 1 } });
  return state.open.version;
}

let asked = 0;
let applied = 0;

export async function refresh() {
  const turn = ++asked;
  const { model: id, ...rest } = await api.state(state.strategy);
  const model = id === state.model?.id && state.isConnected ? state.model : await api.model();
  if (turn < applied) return; // a later answer came first
  applied = turn;
  update({ ...rest, model, strategy: state.strategy ?? model.default_strategy, isConnected: true });
}

export async function keepRefreshing() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    await refresh().catch(() => {}); // it shows in `isConnected`
  }
}

addEventListener("serveraway", () => update({ isConnected: false }));

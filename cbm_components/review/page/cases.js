// Opening a case, and going on to the next. Each of these must run in its turn.
import * as api from "./api.js";
import * as clock from "./clock.js";
import { notify } from "./dom.js";
import { allSaved } from "./saves.js";
import { refresh, session, setOpen, setWanted } from "./session.js";
import * as viewer from "./viewer/index.js";

let ahead = null; // the pictures of the case that is likely to be next
let shown = null; // those on screen
let timed = null; // which read the clock is running for

export async function open(name) {
  await allSaved();
  const before = session.id;
  if (name !== before) setWanted(name);
  try {
    let pictures = await picturesOf(name);
    // Only now, since the server takes whatever it sends as seen.
    const opened = await api.openCase(session.reader, name, session.wantsBlind);
    if (opened.marks !== pictures.marks) pictures = await fetchPictures(name);
    if (opened.explanation && opened.explanation.model !== session.model.id) await refresh();
    shown = pictures;
    viewer.show(pictures.views, opened);
    setOpen({ ...opened, shownAt: performance.now() });
    if (opened.problem || opened.id !== before) notify(opened.problem);
    const read = JSON.stringify([session.reader, opened.id, opened.is_blind]);
    if (read !== timed) clock.lap();
    timed = read;
  } catch (error) {
    setWanted(name);
    viewer.show([]);
    shown = null;
    throw error;
  } finally {
    if (name !== before) fetchAhead();
  }
}

export const reopen = () => (session.id ? open(session.id) : next());

export async function next() {
  await allSaved();
  const id = await api.nextCase(session.reader, session.strategy, session.id).catch((error) => {
    if (error.status !== 404) throw error;
    return api.nextCase(session.reader, session.strategy); // the server was restarted on other data
  });
  if (id) return open(id);
  throw Object.assign(new Error(session.id ? "You have read every other lesion." : "You have read every lesion."), { isDone: true });
}

async function picturesOf(name) {
  if (shown?.name === name) return shown;
  const early = ahead?.name === name && ahead.pictures;
  ahead = null;
  return early ? early.catch(() => fetchPictures(name)) : fetchPictures(name);
}

async function fetchPictures(name) {
  const { views, marks } = await api.views(name);
  if (session.study || !session.wantsBlind) api.prepare(name).catch(() => {}); // opening it tells of any problem
  return { name, marks, views: await Promise.all(views.map((view) => viewer.load(view, views.length))) };
}

async function fetchAhead() {
  const from = session.id;
  try {
    const name = await api.nextCase(session.reader, session.strategy, from);
    if (!name || from !== session.id) return;
    ahead = { name, pictures: fetchPictures(name) };
    await ahead.pictures;
  } catch {
    // It is asked for again, and any problem shown, when the reader gets there.
  }
}

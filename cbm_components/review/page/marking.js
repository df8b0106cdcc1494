// Adding a lesion, moving it, and marking it as none. Each of these must run in its turn.
import * as api from "./api.js";
import { open, reopen } from "./cases.js";
import { allSaved } from "./saves.js";
import { session } from "./session.js";
import { isRemoved } from "./worklist.js";

// `place` holds a center or a box, on the image of the view `id`.
export async function add(id, place) {
  await allSaved();
  await open(await api.addLesion(session.reader, id, place));
}

export async function move(id, place) {
  await allSaved();
  await api.moveLesion(session.reader, id, place);
  await reopen();
}

// It works on a lesion whose image cannot be shown, too.
export async function toggleNoLesion() {
  if (!session.id) return;
  await allSaved();
  await api.setNoLesion(session.reader, session.id, !(session.open ? session.open.is_removed : isRemoved(session.id)));
  await reopen();
}

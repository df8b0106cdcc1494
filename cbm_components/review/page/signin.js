// Who is reading. Cancel leaves the sitting as it was.
import { next, open } from "./cases.js";
import { acting, byId, showOnly } from "./dom.js";
import { allSaved } from "./saves.js";
import { earlierSitting, session, signIn } from "./session.js";
import { inTurn } from "./turns.js";
import * as worklist from "./worklist.js";

const dialog = byId("sign-in");

export function ask() {
  byId("name").value = session.reader ?? localStorage.reader ?? "";
  byId("start-blind").checked = session.wantsBlind;
  byId("sign-in-problem").textContent = "";
  showOnly({ "sign-in-cancel": session.reader, "blind-choice": !session.study, "study-note": session.study });
  dialog.showModal();
  byId("name").select();
}

export async function start() {
  const earlier = earlierSitting();
  if (!earlier) return ask();
  const resumed = await signIn(earlier.reader, earlier.wantsBlind);
  return begin(earlier.id ?? resumed);
}

// One who has read everything is shown the first case, and not an empty page.
function begin(id) {
  const first = () => next().catch(async (error) => {
    if (error.isDone && (await worklist.first())) await open(await worklist.first());
    throw error;
  });
  inTurn(() => (id ? open(id).catch((error) => (error.status === 404 ? first() : Promise.reject(error))) : first()));
}

const submit = acting("sign-in-problem", async () => {
  await allSaved();
  begin(await signIn(byId("name").value, byId("start-blind").checked));
}, () => dialog.close());

dialog.querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
byId("sign-in-cancel").onclick = () => dialog.close();
dialog.onclose = () => session.reader || ask();

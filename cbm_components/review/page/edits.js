// Changes to the open read: each is saved at once, and can be undone.
import { open } from "./cases.js";
import * as clock from "./clock.js";
import { notify } from "./dom.js";
import { changed } from "./head.js";
import * as saves from "./saves.js";
import { onChange, session, setRead } from "./session.js";
import { inTurn } from "./turns.js";

let steps = [];

export const canAnswer = () => Boolean(session.open?.read) && !session.open.is_removed;

const asText = ({ answers, malignancy, comment }) => JSON.stringify([Object.entries(answers).sort(), malignancy, comment]);
const forget = (id) => (steps = steps.filter((step) => step.id !== id));

// `cursor` is where an undo leads back to. A change that `continues` the last is undone with it.
export function edit(changes, cursor, continues = false) {
  const { id, read: before } = session.open;
  const after = { ...before, ...changes };
  if (asText(after) === asText(before)) return;
  const last = continues && steps.at(-1)?.id === id && steps.at(-1).cursor === cursor ? steps.pop() : { before, cursor };
  steps.push({ ...last, id, after });
  save(after);
}

// Returns the cursor of the step that was undone. It never undoes what another window has saved since.
export async function undo() {
  const last = steps.at(-1);
  if (!last) return undefined;
  await open(last.id);
  if (!canAnswer() || asText(session.open.read) !== asText(last.after)) {
    forget(last.id);
    throw new Error("Nothing was undone, since this read has changed in another window. This is how it stands now.");
  }
  steps.pop();
  // An earlier release may have stored half a group.
  save({ ...last.before, answers: changed(session.model.sections, last.before.answers, {}) });
  return last.cursor;
}

// What a study asks at the end of each read. It cannot be undone, since the model's answers may follow.
export function handIn() {
  forget(session.id);
  save(session.open.read, true);
}

function save(read, finished = false) {
  const { id, reader } = session;
  // The page always offers a read as blind. The server knows what it has sent to this reader, and decides.
  const params = { client_id: reader, blind: true, version: setRead(read), seconds: clock.lap(), finished };
  saves.save(id, read, params, (error) => inTurn(async () => {
    forget(id);
    await open(id);
    notify(`Your last change was not saved, and this is what is. ${error.message}`);
  }));
}

onChange(["reader"], () => (steps = []));

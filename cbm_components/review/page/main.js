// Wires the page's parts together.
import * as answering from "./answering.js";
import { open, reopen } from "./cases.js";
import * as compare from "./compare.js";
import { byId, notify } from "./dom.js";
import { showExport } from "./export.js";
import "./frame.js";
import { bindCommands } from "./keys.js";
import * as marking from "./marking.js";
import { buildPanel } from "./panel.js";
import { toggleMap } from "./saliency.js";
import { keepRefreshing, onChange, refresh, session, setBlind } from "./session.js";
import * as signin from "./signin.js";
import * as study from "./study.js";
import * as training from "./training.js";
import { inTurn } from "./turns.js";
import * as viewer from "./viewer/index.js";
import * as worklist from "./worklist.js";

const clicked = (command) => (...values) => inTurn(() => command(...values), { typed: true });
// While the readers are side by side, the concepts are out of sight, and no key answers them.
const inSight = (command) => (...values) => !compare.isOpen() && command(...values);
const ANSWERS = ["presence", "none", "unsure", "confirm", "confirmRest", "restAbsent", "clear", "undo"];

const inOrder = {
  ...Object.fromEntries(ANSWERS.map((name) => [name, inSight(answering[name])])),
  next: (pressedAt) => (compare.isOpen() ? inOrder.neighbor(1) : answering.finish(pressedAt)),
  neighbor: (step) => worklist.neighbor(step) && open(worklist.neighbor(step)),
  select: answering.select,
  checkFirst: answering.selectCheckFirst,
  noLesion: marking.toggleNoLesion,
  history: compare.toggle,
  export: showExport,
  blind() {
    if (session.study) throw new Error("While a study runs, it decides which reads are blind.");
    setBlind(!session.wantsBlind);
    return reopen();
  },
};

const atOnce = {
  write: (id) => byId(id).select(),
  search: () => byId("search").select(),
  cycle: worklist.cycle,
  training: training.open,
  study: study.open,
  reader: signin.ask,
  map: toggleMap,
  ...viewer.commands,
  escape() {
    notify();
    viewer.commands.tool(null);
    if (compare.isOpen()) compare.toggle();
  },
};

// A grade's letter, typed once too often, must not end a blind read or start an export.
const grade = inSight((letter, command) => answering.grade(letter) || (!ANSWERS.includes(command) && answering.echoesGrade(letter)));

// What another reader, or a restart of the server, has changed.
function catchUp(isStale) {
  if (session.reader && session.id) inTurn(() => isStale() && reopen());
}

onChange(["model"], () => {
  buildPanel({ onSelect: clicked(answering.selectConcept), onAnswer: clicked(answering.click), onGroupAnswer: clicked(answering.clickGroup) });
  catchUp(() => true);
});
onChange(["marks"], () => catchUp(() => session.open?.marks < session.marks));
// The lesion stays, since the reader may be typing answers for it.
onChange(["study"], () => {
  if (!session.reader) return;
  catchUp(() => true);
  inTurn(() => session.study?.reader !== session.reader && notify(session.study ? "A reader study has begun. Enter leads to its cases." : "The study has ended."));
});
onChange(["isConnected"], () => {
  if (!session.isConnected || !session.reader) return;
  notify();
  inTurn(() => session.open || reopen());
});
byId("notice").onclick = () => notify();

try {
  await refresh();
  keepRefreshing();
  bindCommands({ inOrder, atOnce, grade });
  worklist.start((id) => inTurn(() => open(id)));
  viewer.start({ add: clicked(marking.add), move: clicked(marking.move), open: clicked(open) });
  await signin.start();
} catch (error) {
  notify(`${error.message} Then load this page again.`);
}

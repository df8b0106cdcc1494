// The readers' current reads side by side, where a lead settles them, and the lesion's marks. The image stays in sight.
import * as api from "./api.js";
import { byId, element, showOnly, tableRow } from "./dom.js";
import { allAt, describe, NONE_OF_THESE, presentIn } from "./head.js";
import { UNSURE } from "./panel.js";
import { allSaved } from "./saves.js";
import { onChange, session } from "./session.js";
import { inTurn } from "./turns.js";
import * as worklist from "./worklist.js";

let [isShown, hasAskedForOthers] = [false, false];

export const isOpen = () => isShown;

export function toggle() {
  [isShown, hasAskedForOthers] = [!isShown, false];
  byId("compare-table").replaceChildren();
  document.body.classList.toggle("comparing", isShown);
  return draw();
}

// One a row: an exclusive group, or a concept. Each choice is a word and the values that it gives.
function questions() {
  return session.model.sections.flatMap(({ group, is_exclusive: isExclusive, concepts }) => {
    if (!isExclusive) return concepts.map((one) => ({ title: one.title, concepts: [one], choices: one.answers.map(([word, value]) => [word, { [one.name]: value }]) }));
    const absent = allAt(concepts, 0);
    return { title: group, concepts, isGroup: true, choices: [...concepts.map(({ name, title }) => [title, { ...absent, [name]: 1 }]), [NONE_OF_THESE, absent]] };
  });
}

function wordFor(concept, value) {
  if (value === UNSURE) return "Unsure";
  return concept.is_grade ? describe(concept, value) : concept.answers.find(([, level]) => level === value)?.[0] ?? String(value);
}

function inWords({ concepts, isGroup }, answers) {
  const given = concepts.filter(({ name }) => Object.hasOwn(answers, name));
  if (!given.length) return "";
  if (!isGroup) return wordFor(given[0], answers[given[0].name]);
  if (presentIn({ concepts }, answers).length) return presentIn({ concepts }, answers).map(({ title }) => title).join(" and ");
  if (given.some(({ name }) => answers[name] !== 0)) return "Unsure";
  return given.length === concepts.length ? NONE_OF_THESE : `not ${given.map(({ title }) => title).join(", ")}`;
}

// A reader's word, with what they said blind if they have changed it since.
function cellOf({ last, blind }, wordIn) {
  const [now, before] = [wordIn(last), blind && wordIn(blind)];
  return element("span", {}, now, before && before !== now ? element("small", { className: "soft" }, ` blind: ${before}`) : "");
}

function settleList(question, settled) {
  const [id, chosen] = [session.id, inWords(question, settled)];
  const options = [["", allAt(question.concepts, null)], ...question.choices];
  const list = element("select", { ariaLabel: `Settle ${question.title}` }, ...options.map(([word]) => element("option", { selected: word === chosen }, word)));
  list.onchange = () => inTurn(async () => {
    await api.settle(session.reader, id, options[list.selectedIndex][1]).finally(draw);
    worklist.load();
  });
  return list;
}

async function draw() {
  const { id, open, reader } = session;
  if (!isShown || !open) return;
  await allSaved();
  // Others' answers end a blind read, so while one may be under way they are sent only when asked for.
  const isPastBlind = open.stage ? open.stage === "done" : Boolean(open.explanation) || !open.is_blind;
  const history = await api.history(reader, id, !(isPastBlind || hasAskedForOthers));
  const { reads, marks, settled, disagreements, is_open: showsOthers } = history;
  const canSettle = showsOthers && reads.length > 0 && !open.is_removed;
  const rows = questions().map((question) => {
    const cells = reads.map((read) => cellOf(read, ({ answers }) => inWords(question, answers)));
    const row = tableRow([question.title, ...cells, ...(canSettle ? [settleList(question, settled)] : [])]);
    row.classList.toggle("differs", question.concepts.some(({ name }) => disagreements.includes(name)));
    return row;
  });
  const line = (title, wordIn) => tableRow([title, ...reads.map((read) => cellOf(read, wordIn)), ...(canSettle ? [""] : [])]);
  byId("compare-table").replaceChildren(...(!reads.length ? [tableRow([showsOthers ? "Nobody has answered." : "You have not answered."])] : [
    tableRow(["", ...reads.map((read) => read.reader), ...(canSettle ? ["Settled"] : [])], "th"),
    ...rows,
    line("Malignancy", ({ malignancy }) => (malignancy === null ? "" : `${Number((100 * malignancy).toFixed(1))}%`)),
    line("Comment", ({ comment }) => comment),
    tableRow(["Read", ...reads.map(({ last, blind }) => (last.blind ? "blind" : blind ? "blind first" : "not blind")), ...(canSettle ? [""] : [])]),
  ]));
  byId("marks").replaceChildren(...marks.map(({ action, reader: name, saved_at: time, place }) =>
    element("li", {}, `${new Date(time).toLocaleString()} · ${name} · ${action}${place.center || place.box ? ` · ${(place.center ?? place.box).join(", ")}` : ""}`)));
  showOnly({ "show-others": !showsOthers && history.may_open, "others-hidden": !history.may_open });
}

byId("show-others").onclick = () => {
  hasAskedForOthers = true;
  inTurn(draw);
};
onChange(["open"], () => isShown && (session.open ? inTurn(draw) : byId("compare-table").replaceChildren()));
onChange(["reader"], () => isShown && toggle());

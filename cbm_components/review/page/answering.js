// What each key and button means for the open read, and where the cursor goes. Past the last concept, no key answers.
import { next, reopen } from "./cases.js";
import { byId } from "./dom.js";
import * as edits from "./edits.js";
import { isGradeKey, typeGrade } from "./grades.js";
import { allAt, changed, changesFor, diagnose, groupOutcomes, isAll, likeliest, nearestAnswer, presentIn, unanswered } from "./head.js";
import { conceptsOf, drawCursor, drawPanel, UNSURE } from "./panel.js";
import { showMap } from "./saliency.js";
import { onChange, session } from "./session.js";

let cursor = 0;
let trail = []; // where keys have just answered, which is what Backspace takes back
let place = null; // the read that the cursor is in

const concepts = () => conceptsOf(session.model);
const selected = () => (edits.canAnswer() ? concepts()[cursor] : undefined);
const answers = () => session.open.read.answers;
const sectionOf = (concept) => session.model.sections.find((section) => section.concepts.includes(concept));
// A concept, with the others that the same answer settles.
const questionOf = (concept) => (sectionOf(concept).is_exclusive ? sectionOf(concept).concepts : [concept]);

function moveTo(index, earlier = []) {
  [cursor, trail] = [index, earlier];
  drawCursor(cursor);
  showMap(concepts()[Math.min(cursor, concepts().length - 1)]);
}

const advancePast = (concept) => moveTo(concepts().indexOf(concept) + 1, [...trail, cursor]);
const change = (changes, continues) => edits.edit({ answers: changed(session.model.sections, answers(), changes) }, cursor, continues);
const changesOf = (concept, value, keepsOthers) => changesFor(sectionOf(concept), answers(), concept, value, keepsOthers);

function modelAnswers(section, asked) {
  const { predicted } = session.open.explanation;
  if (section.is_exclusive) return likeliest(groupOutcomes(asked, predicted)).values;
  return Object.fromEntries(asked.map((concept) => [concept.name, nearestAnswer(concept, predicted[concept.name])[1]]));
}

export const select = (step) => moveTo(Math.min(Math.max(cursor + step, 0), concepts().length - 1));
export const selectConcept = (concept) => moveTo(concepts().indexOf(concept));

export function selectCheckFirst() {
  const first = session.open?.explanation && diagnose(session.open.explanation, session.model.sections, answers()).checkFirst;
  if (first) selectConcept(first.concept);
}

// A grade, such as breast density, is neither present nor absent.
export function presence(value, keepsOthers) {
  const concept = selected();
  if (!concept || concept.is_grade) return;
  change(changesOf(concept, value, keepsOthers));
  advancePast(value === 1 ? questionOf(concept).at(-1) : concept);
}

// Whether the key was one of the selected grade's.
export function grade(key) {
  const concept = selected();
  const typed = concept?.is_grade && typeGrade(session.id, concept, key);
  if (!typed) return false;
  if (typed.level !== undefined) change(changesOf(concept, typed.level), typed.continues);
  if (typed.isFinal) advancePast(concept);
  return true;
}

// Whether the key names a level of the grade that was just answered, as a second B after density does.
export function echoesGrade(key) {
  const last = concepts()[trail.at(-1)];
  return Boolean(last?.is_grade) && isGradeKey(last, key);
}

export function none() {
  const concept = selected();
  if (!concept || !sectionOf(concept).is_exclusive) return;
  change(allAt(questionOf(concept), 0));
  advancePast(questionOf(concept).at(-1));
}

// Of an exclusive group, the members that the reader has ruled out stay absent.
export function unsure() {
  const concept = selected();
  if (!concept) return;
  const changes = changesOf(concept, UNSURE);
  change({ ...changes, ...allAt(unanswered(questionOf(concept), changed(session.model.sections, answers(), changes)), UNSURE) });
  advancePast(questionOf(concept).at(-1));
}

export function confirm() {
  const concept = selected();
  if (!concept || !session.open.explanation) return;
  change(modelAnswers(sectionOf(concept), questionOf(concept)));
  advancePast(questionOf(concept).at(-1));
}

export function confirmRest() {
  if (!edits.canAnswer() || !session.open.explanation) return;
  const ofSection = (section) => {
    const open = unanswered(section.concepts, answers());
    return section.is_exclusive && presentIn(section, answers()).length ? allAt(open, 0) : modelAnswers(section, open);
  };
  change(Object.assign({}, ...session.model.sections.map(ofSection)));
  moveTo(concepts().length);
}

export function restAbsent() {
  if (!edits.canAnswer()) return;
  change(allAt(unanswered(concepts(), answers()).filter((concept) => !concept.is_grade), 0));
  const [open] = unanswered(concepts(), answers());
  moveTo(open ? concepts().indexOf(open) : concepts().length);
}

export function clear() {
  const wasTyped = trail.length > 0;
  if (wasTyped) moveTo(trail.at(-1), trail.slice(0, -1));
  const concept = selected();
  if (!concept) return;
  // X and U answer a whole group with one key.
  const isWhole = wasTyped && [0, UNSURE].some((value) => isAll({ concepts: questionOf(concept) }, answers(), value));
  change(isWhole ? allAt(questionOf(concept), undefined) : changesOf(concept, undefined));
}

// A click on the given answer takes it back, but the second click of a double one never does.
export function click(concept, value, { shiftKey, detail }) {
  if (!edits.canAnswer()) return;
  selectConcept(concept);
  change(changesOf(concept, answers()[concept.name] === value && detail < 2 ? undefined : value, shiftKey));
}

export function clickGroup(section, value, { detail }) {
  if (edits.canAnswer()) change(allAt(section.concepts, isAll(section, answers(), value) && detail < 2 ? undefined : value));
}

export function setOwn(changes) {
  if (edits.canAnswer()) edits.edit(changes, cursor);
}

export async function undo() {
  const back = await edits.undo();
  if (back !== undefined) moveTo(back);
}

// If no lesion follows, the reader may still be typing for one. So no concept of this one stays selected.
const leave = () => next().catch((error) => {
  if (edits.canAnswer() && Object.keys(answers()).length) moveTo(concepts().length);
  throw error;
});

// In a study, Enter hands a whole read in. After a blind one, the same case may open again with the model.
export async function finish(pressedAt) {
  const { stage, read, shownAt } = session.open ?? {};
  if (!edits.canAnswer() || !stage || stage === "done") return leave();
  if (pressedAt < shownAt && stage === "assisted") return undefined; // a doubled key must not hand in a read unseen
  const [open] = unanswered(concepts(), read.answers);
  if (open) {
    selectConcept(open);
    throw new Error(`This study needs every concept. Answer ${open.title}, if only with U for unsure.`);
  }
  if (session.study?.needs_estimate && read.malignancy === null) {
    byId("estimate").focus();
    throw new Error("This study needs your own estimate of malignancy, from 0 to 100%.");
  }
  edits.handIn();
  await reopen();
  return session.open.stage === "assisted" ? undefined : leave();
}

// A read that is partly done goes on at its first gap.
onChange(["open"], () => {
  const { open, reader } = session;
  if (!open) return;
  drawPanel();
  const now = JSON.stringify([reader, open.id, open.stage]);
  const gap = open.read ? concepts().indexOf(unanswered(concepts(), answers())[0]) : 0;
  if (now === place) moveTo(cursor, trail);
  else moveTo(Math.max(gap, 0));
  place = now;
});

// One row a concept, with a heading over each group.
import { byId, element } from "./dom.js";
import { ownKeys } from "./grades.js";
import { countsAs, describe, diagnose, isAll, lackOf, nearestAnswer, signed } from "./head.js";
import { drawScore } from "./score.js";
import { session } from "./session.js";

export const UNSURE = "unsure";

const [MOST_BUTTONS_IN_LINE, LONGEST_NAME_IN_LINE] = [5, 2];

// In the order of the rows.
export const conceptsOf = (model) => model.sections.flatMap((section) => section.concepts);

export function buildPanel(handlers) {
  byId("concepts").replaceChildren(...session.model.sections.flatMap((section) => [
    ...(section.group ? [groupRow(section, handlers)] : []),
    ...section.concepts.map((concept) => conceptRow(section, concept, handlers)),
  ]));
}

function answerButtons(title, answers, onAnswer) {
  const buttons = [...answers, ["?", UNSURE]].map(([word, value]) =>
    element("button", { value, tabIndex: -1, ariaLabel: value === UNSURE ? "Unsure" : word, onclick: (event) => onAnswer(value, event) }, word));
  return element("span", { className: "answers", role: "group", ariaLabel: title }, ...buttons);
}

function groupRow(section, { onGroupAnswer }) {
  const row = element("div", { className: "group" }, element("span", { className: "title", title: section.group }, section.group));
  if (!section.is_exclusive) return row;
  row.firstChild.append(element("span", { className: "soft" }, " · one of; with Shift, two"));
  row.append(answerButtons(section.group, [["None of these", 0]], (value, event) => onGroupAnswer(section, value, event)));
  row.querySelector("button").append(" ", element("kbd", {}, "X"));
  row.dataset.group = section.group;
  return row;
}

function conceptRow(section, concept, { onSelect, onAnswer }) {
  const row = element("div", { className: "concept", onclick: () => onSelect(concept) },
    element("span", { className: "title", title: concept.meaning || concept.title }, concept.title),
    element("span", { className: "value of-model" }),
    element("span", { className: "axis of-model" }, element("i"), element("span", { className: "share" })),
    answerButtons(concept.title, concept.answers, (value, event) => onAnswer(concept, value, event)));
  const words = concept.answers.map(([word]) => word);
  row.classList.toggle("member", Boolean(section.group));
  row.classList.toggle("graded", concept.is_grade);
  row.classList.toggle("many", concept.is_grade && (words.length > MOST_BUTTONS_IN_LINE || words.some((word) => word.length > LONGEST_NAME_IN_LINE)));
  row.dataset.concept = concept.name;
  return row;
}

export function drawPanel() {
  const { model, open: { explanation, read } } = session;
  const answers = read?.answers ?? {};
  const diagnosis = explanation && diagnose(explanation, model.sections, answers);
  const [first, concepts, rows] = [diagnosis?.checkFirst, conceptsOf(model), byId("concepts").querySelectorAll(".concept")];
  concepts.forEach((concept, index) => {
    const [row, answer] = [rows[index], answers[concept.name]];
    // A client of the API may have stored a grade rounded, as 0.67.
    for (const button of row.querySelectorAll("button")) button.ariaPressed = button.value === answer || Math.abs(button.value - answer) < 0.005;
    row.classList.toggle("is-first", first?.concept === concept && first.kind !== "group");
    if (!diagnosis) return;
    const predicted = explanation.predicted[concept.name];
    const shown = describe(concept, predicted);
    const counted = typeof answer === "number" ? countsAs(explanation, concept, diagnosis.combined) : "";
    row.dataset.counted = counted && `With your answer it ${counted}.`;
    const after = counted && element("small", {}, `→ ${describe(concept, diagnosis.combined[concept.name])}`);
    Object.assign(row.querySelector(".value"), { title: `${shown}. ${row.dataset.counted}` }).replaceChildren(shown, after);
    row.classList.toggle("is-disputed", typeof answer === "number" && nearestAnswer(concept, answer) !== nearestAnswer(concept, predicted));
    drawShare(row, diagnosis.shares[concept.name], diagnosis.widest, lackOf(explanation, concept, answers, diagnosis));
  });
  model.sections.filter((section) => section.is_exclusive).forEach((section, index) => {
    const row = byId("concepts").querySelectorAll("[data-group]")[index];
    const [none, unsure] = row.querySelectorAll("button");
    [none.ariaPressed, unsure.ariaPressed] = [isAll(section, answers, 0), isAll(section, answers, UNSURE)];
    row.classList.toggle("is-first", section.concepts.includes(first?.concept));
  });
  drawScore(diagnosis);
}

// The cursor may be past the last concept.
export function drawCursor(cursor) {
  const [concept, rows] = [conceptsOf(session.model)[cursor], byId("concepts").querySelectorAll(".concept")];
  rows.forEach((row, index) => row.classList.toggle("selected", index === cursor));
  rows[cursor]?.scrollIntoView({ block: "nearest" });
  const { title, meaning, auc } = session.model.concepts.find(({ name }) => name === concept?.name) ?? {};
  byId("meaning").textContent = !concept ? "No concept is selected. V gives your estimate, and Enter goes on." : meaning ? `${title}: ${meaning}` : `${title}.`;
  byId("reliability").textContent = !concept ? "" : auc === null ? "Too few validation lesions for an AUC." : `Validation AUC ${auc.toFixed(2)}.`;
  byId("own-keys").textContent = concept ? (session.open?.explanation && rows[cursor].dataset.counted) || keysFor(concept) : "";
}

function keysFor(concept) {
  if (!concept.is_grade) return "";
  const keys = ownKeys(concept) ?? ["1", String(concept.answers.length)];
  return `Type ${keys[0].toUpperCase()} to ${keys.at(-1).toUpperCase()}.`;
}

function drawShare(row, share, widest, lack) {
  const width = (50 * Math.abs(share)) / (widest || 1);
  const [bar, label] = row.querySelector(".axis").children;
  Object.assign(bar.style, { left: `${share > 0 ? 50 : 50 - width}%`, width: `${width}%`, background: `var(--${share > 0 ? "for" : "against"})` });
  Object.assign(label.style, share > 0 ? { left: "", right: "50%" } : { left: "50%", right: "" });
  label.replaceChildren(signed(share, 2), lack && element("small", {}, `as ${lack}`));
}

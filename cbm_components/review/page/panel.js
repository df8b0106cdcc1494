// The score, and one row a concept, with a heading over each group.
import { byId, element } from "./dom.js";
import { ownKeys } from "./grades.js";
import { asProbability, describe, diagnose, endsOf, isAll, nearestAnswer, signed } from "./head.js";

export const UNSURE = "unsure";

const [MOST_BUTTONS_IN_LINE, LONGEST_NAME_IN_LINE] = [5, 2];

// In the order of the rows.
export const conceptsOf = (model) => model.sections.flatMap((section) => section.concepts);

export function buildPanel(model, handlers) {
  byId("model-title").textContent = model.title;
  byId("model-id").textContent = `${model.run ? `retraining ${model.run}` : "original"} · ${model.id}`;
  byId("research").textContent = model.notice;
  byId("concepts").replaceChildren(...model.sections.flatMap((section) => [
    ...(section.group ? [groupRow(section, handlers)] : []),
    ...section.concepts.map((concept) => conceptRow(section, concept, handlers)),
  ]));
}

function answerButtons(title, answers, onAnswer) {
  const buttons = [...answers, ["?", UNSURE]].map(([word, value]) =>
    element("button", { value, tabIndex: -1, ariaLabel: value === UNSURE ? "Unsure" : word, onclick: (event) => onAnswer(value, event.shiftKey) }, word));
  return element("span", { className: "answers", role: "group", ariaLabel: title }, ...buttons);
}

function groupRow(section, { onGroupAnswer }) {
  const row = element("div", { className: "group" }, element("span", { className: "title", title: section.group }, section.group));
  if (!section.is_exclusive) return row;
  row.firstChild.append(element("span", { className: "soft" }, " · one of; with Shift, two"));
  row.append(answerButtons(section.group, [["None of these", 0]], (value) => onGroupAnswer(section, value)));
  row.querySelector("button").append(" ", element("kbd", {}, "X"));
  row.dataset.group = section.group;
  return row;
}

function conceptRow(section, concept, { onSelect, onAnswer }) {
  const row = element("div", { className: "concept", onclick: () => onSelect(concept) },
    element("span", { className: "title", title: concept.meaning || concept.title }, concept.title),
    element("span", { className: "value of-model" }),
    element("span", { className: "axis of-model" }, element("i"), element("span", { className: "share" })),
    answerButtons(concept.title, concept.answers, (value, keepsOthers) => onAnswer(concept, value, keepsOthers)));
  const words = concept.answers.map(([word]) => word);
  row.classList.toggle("member", Boolean(section.group));
  row.classList.toggle("graded", concept.is_grade);
  row.classList.toggle("many", concept.is_grade && (words.length > MOST_BUTTONS_IN_LINE || words.some((word) => word.length > LONGEST_NAME_IN_LINE)));
  row.dataset.concept = concept.name;
  return row;
}

export function drawPanel(model, { explanation, answers }, selected) {
  const diagnosis = explanation && diagnose(explanation, model.sections, answers);
  const [first, concepts, rows] = [diagnosis?.checkFirst, conceptsOf(model), byId("concepts").querySelectorAll(".concept")];
  concepts.forEach((concept, index) => {
    const [row, answer] = [rows[index], answers[concept.name]];
    // A client of the API may have stored a grade rounded, as 0.67.
    for (const button of row.querySelectorAll("button")) button.ariaPressed = button.value === answer || Math.abs(button.value - answer) < 0.005;
    row.classList.toggle("selected", index === selected);
    row.classList.toggle("is-first", first?.concept === concept && first.kind !== "group");
    if (!diagnosis) return;
    const predicted = explanation.predicted[concept.name];
    const shown = describe(concept, predicted);
    Object.assign(row.querySelector(".value"), { textContent: shown, title: shown });
    row.classList.toggle("is-overruled", typeof answer === "number" && nearestAnswer(concept, answer) !== nearestAnswer(concept, predicted));
    drawShare(row, diagnosis.shares[concept.name], diagnosis.widest);
  });
  model.sections.filter((section) => section.is_exclusive).forEach((section, index) => {
    const row = byId("concepts").querySelectorAll("[data-group]")[index];
    const [none, unsure] = row.querySelectorAll("button");
    [none.ariaPressed, unsure.ariaPressed] = [isAll(section, answers, 0), isAll(section, answers, UNSURE)];
    row.classList.toggle("is-first", section.concepts.includes(first?.concept));
  });
  const { name, title, meaning } = concepts[selected];
  const { auc } = model.concepts.find((concept) => concept.name === name);
  rows[selected].scrollIntoView({ block: "nearest" });
  byId("meaning").textContent = meaning ? `${title}: ${meaning}` : `${title}.`;
  byId("reliability").textContent = auc === null ? "Not scored in validation." : `Validation AUC ${auc.toFixed(2)}.`;
  byId("own-keys").textContent = keysFor(concepts[selected]);
  byId("diagnosis").hidden = !diagnosis;
  if (diagnosis) drawDiagnosis(model, explanation, diagnosis);
}

function keysFor(concept) {
  if (!concept.is_grade) return "";
  const keys = ownKeys(concept) ?? ["1", String(concept.answers.length)];
  return `Type ${keys[0].toUpperCase()} to ${keys.at(-1).toUpperCase()}.`;
}

// Short, since a second line would move the rows under the pointer.
function advice(question) {
  const [[low, first], [high, last]] = endsOf(question);
  const effect = question.kind === "presence" ? `${high} if present, ${low} if absent` : `From ${low} (${first}) to ${high} (${last})`;
  return `Check first: ${question.title}. ${effect}.`;
}

function drawShare(row, share, widest) {
  const width = (50 * Math.abs(share)) / (widest || 1);
  const [bar, label] = row.querySelector(".axis").children;
  Object.assign(bar.style, { left: `${share > 0 ? 50 : 50 - width}%`, width: `${width}%`, background: `var(--${share > 0 ? "for" : "against"})` });
  Object.assign(label.style, share > 0 ? { left: "", right: "50%" } : { left: "50%", right: "" });
  label.textContent = signed(share, 2);
}

function drawDiagnosis(model, { threshold, warnings, notes, uncorrected_malignancy: before }, { malignancy, checkFirst }) {
  byId("malignancy").textContent = asProbability(malignancy);
  byId("malignancy").dataset.exact = malignancy;
  byId("diagnosis").classList.toggle("suspicious", malignancy >= threshold);
  byId("verdict").textContent = malignancy >= threshold ? "Suspicious" : "Below threshold";
  byId("before").textContent = Math.abs(malignancy - before) < 1e-9 ? "Malignancy score" : `${asProbability(before)} before your read`;
  byId("gauge").style.width = `${100 * malignancy}%`;
  byId("threshold").style.left = `${100 * threshold}%`;
  byId("threshold").title = `Threshold ${threshold.toFixed(2)}`;
  byId("advice").textContent = checkFirst ? advice(checkFirst) : "You have answered every concept.";
  byId("score-meaning").textContent = [`The score: ${model.score_meaning}`, ...notes].join(" ");
  Object.assign(byId("warnings"), { textContent: `Do not trust this score. ${warnings.join(" ")}`, hidden: !warnings.length });
}

// The score, and one row a concept.
import { byId, element } from "./dom.js";
import { asProbability, diagnose, signed } from "./head.js";

export const UNSURE = "unsure";

export const nearestAnswer = (concept, probability) =>
  concept.answers.map(([, value]) => value).sort((a, b) => Math.abs(a - probability) - Math.abs(b - probability))[0];

export function buildPanel(model, { onSelect, onAnswer }) {
  byId("model-title").textContent = model.title;
  byId("model-id").textContent = `${model.run ? `retraining ${model.run}` : "original"} · ${model.id}`;
  byId("research").textContent = model.notice;
  byId("concepts").replaceChildren(...model.concepts.map((concept, index) => {
    const buttons = [...concept.answers, ["?", UNSURE]].map(([word, value]) =>
      element("button", { value, tabIndex: -1, ariaLabel: value === UNSURE ? "Unsure" : word, onclick: () => onAnswer(concept, value) }, word));
    const row = element("div", { className: "concept", onclick: () => onSelect(index) },
      element("span", { className: "title", title: concept.meaning }, concept.title),
      element("span", { className: "value of-model" }),
      element("span", { className: "axis of-model" }, element("i"), element("span", { className: "share" })),
      element("span", { className: "answers", role: "group", ariaLabel: concept.title }, ...buttons));
    row.dataset.concept = concept.name;
    return row;
  }));
}

export function drawPanel(model, { explanation, answers }, selected) {
  const diagnosis = explanation && diagnose(explanation, answers);
  model.concepts.forEach((concept, index) => {
    const row = byId("concepts").children[index];
    const answer = answers[concept.name];
    for (const button of row.querySelectorAll("button")) button.ariaPressed = button.value === String(answer);
    row.classList.toggle("selected", index === selected);
    row.classList.toggle("is-first", diagnosis?.checkFirst?.name === concept.name);
    if (!diagnosis) return;
    const predicted = explanation.predicted[concept.name];
    row.querySelector(".value").textContent = predicted.toFixed(2);
    row.classList.toggle("is-overruled", typeof answer === "number" && answer !== nearestAnswer(concept, predicted));
    drawShare(row, diagnosis.shares[concept.name], diagnosis.widest);
  });
  const { title, meaning, auc } = model.concepts[selected];
  byId("concepts").children[selected].scrollIntoView({ block: "nearest" });
  byId("meaning").textContent = meaning ? `${title}: ${meaning}` : title;
  byId("reliability").textContent = auc === null ? "Not scored in validation." : `Validation AUC ${auc.toFixed(2)}.`;
  byId("diagnosis").hidden = !diagnosis;
  if (diagnosis) drawDiagnosis(model, explanation, diagnosis);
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
  const title = model.concepts.find((concept) => concept.name === checkFirst?.name)?.title.toLowerCase();
  byId("advice").textContent = checkFirst
    ? `Check first: ${title}. ${asProbability(checkFirst.present)} if present, ${asProbability(checkFirst.absent)} if absent.`
    : "You have answered every concept.";
  byId("score-meaning").textContent = [`The score: ${model.score_meaning}`, ...notes].join(" ");
  Object.assign(byId("warnings"), { textContent: `Do not trust this score. ${warnings.join(" ")}`, hidden: !warnings.length });
}

// The model's score, or in its place what kind of read this is.
import { byId, showOnly } from "./dom.js";
import { asProbability, endsOf, judged } from "./head.js";
import { session } from "./session.js";

// With no `diagnosis`, the model's answers are not shown.
export function drawScore(diagnosis) {
  const { open, model } = session;
  showOnly({ diagnosis, "read-note": !diagnosis });
  if (diagnosis) drawDiagnosis(model, open.explanation, diagnosis);
  else [byId("read-kind").textContent, byId("read-text").textContent] = noteOn(open, model.reads_scans);
}

function noteOn({ is_image: isImage, is_removed: isRemoved, is_blind: isBlind, problem }, isScan) {
  if (isRemoved) return ["Marked as no lesion.", isImage ? "A lesion that you add undoes that." : "It is left out of training and of the readers’ tables."];
  if (isImage) return [isScan ? "Click on a lesion to add it." : "Drag a box around a lesion to add it.", "If there is none, say so with No lesion."];
  if (problem) return ["The model cannot read this lesion.", "You can still answer."];
  if (isBlind) return ["Blind read.", "The model’s answers are not shown."];
  return ["Not blind.", "The model’s answers are hidden, but you have seen them, or another reader’s, for this lesion."];
}

// Short, since a second line would move the rows under the pointer.
function advice(question) {
  const [[low, first], [high, last]] = endsOf(question);
  const effect = question.kind === "presence" ? `${high} if present, ${low} if absent` : `From ${low} (${first}) to ${high} (${last})`;
  return `Check first: ${question.title}. ${effect}.`;
}

function drawDiagnosis(model, { threshold, warnings, notes, views, uncorrected_malignancy: before }, { malignancy, checkFirst }) {
  const { score, limit, verdict, isSuspicious } = judged(malignancy, threshold, warnings.length > 0);
  byId("malignancy").textContent = score;
  byId("malignancy").dataset.exact = malignancy;
  byId("diagnosis").classList.toggle("suspicious", isSuspicious);
  byId("diagnosis").classList.toggle("flagged", warnings.length > 0);
  byId("verdict").textContent = warnings.length ? "Doubtful input" : verdict;
  byId("before").textContent = Math.abs(malignancy - before) < 1e-9 ? `Malignancy score${views.length ? `, ${views.length} views` : ""}` : `${asProbability(before)} before your read`;
  byId("gauge").style.width = `${100 * malignancy}%`;
  byId("threshold").style.left = `${100 * threshold}%`;
  byId("threshold").title = `Threshold ${limit}`;
  byId("advice").textContent = checkFirst ? advice(checkFirst) : "You have answered every concept.";
  byId("score-meaning").textContent = [`The score: ${model.score_meaning}`, ...notes].join(" ");
  Object.assign(byId("warnings"), { textContent: `Do not trust this score. ${warnings.join(" ")}`, hidden: !warnings.length });
}

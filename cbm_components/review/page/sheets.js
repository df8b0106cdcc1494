// A lesion's history, and the result of an export.
import * as api from "./api.js";
import { element, showSheet, tableRow } from "./dom.js";
import { describe, isAll, NONE_OF_THESE, presentIn } from "./head.js";
import { UNSURE } from "./panel.js";
import * as saves from "./saves.js";

function wordFor(concept, value) {
  if (value === UNSURE) return "Unsure";
  return concept?.is_grade ? describe(concept, value) : concept?.answers.find(([, level]) => level === value)?.[0] ?? value;
}

// An exclusive group that is wholly answered is one answer.
function groupAnswer(section, answers) {
  if (isAll(section, answers, UNSURE)) return "Unsure";
  if (!section.concepts.every(({ name }) => [0, 1].includes(answers[name]))) return null;
  return presentIn(section, answers).map((concept) => concept.title).join(" and ") || NONE_OF_THESE;
}

function inWords(sections, answers) {
  const known = new Set(sections.flatMap((section) => section.concepts.map(({ name }) => name)));
  const ofModel = sections.flatMap((section) => {
    const answer = section.is_exclusive && groupAnswer(section, answers);
    if (answer) return `${section.group}: ${answer}`;
    const answered = section.concepts.filter(({ name }) => Object.hasOwn(answers, name));
    return answered.map((concept) => `${concept.title}: ${wordFor(concept, answers[concept.name])}`);
  });
  const others = Object.entries(answers).filter(([name]) => !known.has(name)).map(([name, value]) => `${name}: ${wordFor(null, value)}`);
  return [...ofModel, ...others].join(" · ");
}

// With `onlyReader`, the others' answers stay hidden, since they would anchor a blind read as the model's do.
export async function showHistory(id, sections, onlyReader) {
  const versions = (await api.history(id)).filter((review) => !onlyReader || review.reader === onlyReader).reverse();
  const rows = versions.map((review) => tableRow([
    new Date(review.saved_at).toLocaleString(), review.reader, `${review.model}${review.blind ? ", blind" : ""}`,
    (review.set_aside ? "Unused, as it was of another image. " : "") + (inWords(sections, review.answers) || "No answers"),
  ]));
  const table = element("table", {}, tableRow(["Saved", "Reader", "Model", "Answers"], "th"), ...rows);
  showSheet(`History of ${id}`, rows.length ? table : "No review has been saved.");
}

export async function showExport() {
  if (saves.arePending()) throw new Error("Some answers are not saved yet. Export once they are.");
  const { folder, command } = await api.exportReviews();
  showSheet("Exported", `The manifest and its prior are in ${folder}, on the server’s machine. To train on them:`, element("code", {}, command));
}

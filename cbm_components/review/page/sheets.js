// A lesion's history, and the result of an export.
import * as api from "./api.js";
import { element, showSheet, tableRow } from "./dom.js";
import { UNSURE } from "./panel.js";
import * as saves from "./saves.js";

// With `onlyReader`, the others' answers stay hidden, since they would anchor a blind read as the model's do.
export async function showHistory(id, concepts, onlyReader) {
  const inWords = ([name, value]) => {
    const concept = concepts.find((known) => known.name === name);
    const word = concept?.answers.find(([, answer]) => answer === value)?.[0] ?? (value === UNSURE ? "Unsure" : value);
    return `${concept?.title ?? name}: ${word}`;
  };
  const versions = (await api.history(id)).filter((review) => !onlyReader || review.reader === onlyReader).reverse();
  const rows = versions.map((review) => tableRow([
    new Date(review.saved_at).toLocaleString(), review.reader, `${review.model}${review.blind ? ", blind" : ""}`,
    (review.set_aside ? "Unused, as it was of another image. " : "") + (Object.entries(review.answers).map(inWords).join(" · ") || "No answers"),
  ]));
  const table = element("table", {}, tableRow(["Saved", "Reader", "Model", "Answers"], "th"), ...rows);
  showSheet(`History of ${id}`, rows.length ? table : "No review has been saved.");
}

export async function showExport() {
  if (saves.arePending()) throw new Error("Some answers are not saved yet. Export once they are.");
  const { folder, command } = await api.exportReviews();
  showSheet("Exported", `The manifest and its prior are in ${folder}, on the server’s machine. To train on them:`, element("code", {}, command));
}

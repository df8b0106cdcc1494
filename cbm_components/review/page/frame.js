// What surrounds the concepts and the image: the header, the corner's labels, and the reader's own estimate and comment.
import { setOwn } from "./answering.js";
import { byId, notify, showOnly } from "./dom.js";
import { canAnswer } from "./edits.js";
import { onChange, session } from "./session.js";
import { inTurn } from "./turns.js";

const ROLES = { train: "Training patient", validation: "Validation patient", test: "Test patient, never trained on" };
const [estimate, comment] = [byId("estimate"), byId("comment")];

function stageText({ stage }, { design }) {
  if (stage === "done") return "Study: you have finished this case";
  const kind = stage === "blind" ? "blind" : "with the model";
  return design === "blind_first" ? `Study: read ${stage === "blind" ? 1 : 2} of 2, ${kind}` : `Study: read ${kind}`;
}

onChange(["model"], () => {
  const { title, run, id, notice } = session.model;
  byId("model-title").textContent = title;
  byId("model-id").textContent = `${run ? `retraining ${run}` : "original"} · ${id}`;
  byId("research").textContent = notice;
});

onChange(["reader", "wantsBlind", "study"], () => {
  byId("reader").textContent = session.reader;
  byId("blind").ariaPressed = session.wantsBlind;
  byId("study-button").ariaPressed = Boolean(session.study);
  showOnly({ blind: !session.study });
});

onChange(["id", "open"], () => {
  const { id, open, study } = session;
  const isDue = Boolean(open?.stage && open.stage !== "done");
  document.body.classList.toggle("loading", !open);
  byId("case").textContent = id;
  byId("role").textContent = open?.stage && study ? stageText(open, study) : ROLES[open?.role] ?? open?.description ?? "";
  drawOwn();
  if (!open) return;
  document.body.classList.toggle("blind", !open.explanation);
  document.body.classList.toggle("no-read", !canAnswer());
  byId("next-label").textContent = isDue ? "Hand in" : "Next";
  byId("no-lesion").ariaPressed = Boolean(open.is_removed);
});

// A field can have the focus before its lesion has opened, and must not keep the last one's text.
function drawOwn() {
  const { malignancy = null, comment: text = "" } = session.open?.read ?? {};
  for (const [field, value] of [[estimate, malignancy === null ? "" : String(Number((100 * malignancy).toFixed(4)))], [comment, text]]) {
    if (field.dataset.isTyped || field.value === value) continue;
    field.value = value;
    if (field === document.activeElement) field.select();
  }
}

onChange(["isConnected"], () => showOnly({ away: !session.isConnected }));

// `changesIn` gives null for a text that is refused. Enter, or a click on Next, then stays in the field, so that no earlier
// value is handed in in its place.
function bindField(field, changesIn, refusal) {
  const isRefused = () => field.dataset.isTyped && !changesIn(field.value.trim());
  const stay = (event) => {
    event.preventDefault();
    event.stopImmediatePropagation();
    notify(refusal);
    field.select();
  };
  for (const type of ["mousedown", "click"]) {
    byId("next-label").closest("button").addEventListener(type, (event) => isRefused() && stay(event), { capture: true });
  }
  field.onkeydown = (event) => {
    if (event.key === "Escape") field.dataset.isTyped = "";
    if (event.key !== "Enter" && event.key !== "Escape") return;
    event.stopPropagation(); // or the page would take the same Enter for Next
    if (isRefused()) stay(event);
    else field.blur();
  };
  field.oninput = () => (field.dataset.isTyped = "yes");
  field.onblur = () => {
    const [changes, isTyped] = [changesIn(field.value.trim()), field.dataset.isTyped];
    field.dataset.isTyped = "";
    if (isTyped) notify(changes ? "" : refusal);
    if (isTyped && changes) inTurn(() => setOwn(changes), { typed: true });
    drawOwn();
  };
}

bindField(comment, (text) => ({ comment: text }));
bindField(estimate, (text) => {
  const percent = Number(text.normalize("NFKC").replace(",", ".").replace(/\s*%$/, "") || NaN);
  // The model's score runs from 0 to 1, so 0.8 more likely means 80% than under 1%.
  const isSound = percent === 0 || (percent >= 1 && percent <= 100);
  return !text ? { malignancy: null } : isSound ? { malignancy: Number((percent / 100).toFixed(6)) } : null;
}, "That estimate is not saved. Give a percentage: 0, or from 1 to 100.");

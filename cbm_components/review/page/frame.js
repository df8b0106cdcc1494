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
  if (!open) return;
  document.body.classList.toggle("blind", !open.explanation);
  document.body.classList.toggle("no-read", !canAnswer());
  byId("next-label").textContent = isDue ? "Hand in" : "Next";
  byId("no-lesion").ariaPressed = Boolean(open.is_removed);
  const { malignancy = null, comment: text = "" } = open.read ?? {};
  if (document.activeElement !== estimate) estimate.value = malignancy === null ? "" : Number((100 * malignancy).toFixed(4));
  if (document.activeElement !== comment) comment.value = text;
});

onChange(["isConnected"], () => showOnly({ away: !session.isConnected }));

// `changesIn` gives null for a text that is refused. Enter then stays in the field, so that the next cannot hand the read in.
function bindField(field, changesIn, refusal) {
  let before;
  field.onfocus = () => (before = field.value);
  field.onkeydown = (event) => {
    if (event.key === "Escape") field.value = before;
    if (event.key !== "Enter" && event.key !== "Escape") return;
    event.stopPropagation(); // or the page would take the same Enter for Next
    if (changesIn(field.value.trim())) return field.blur();
    notify(refusal);
    return field.select();
  };
  field.oninput = () => (field.dataset.isTyped = "yes");
  field.onblur = () => {
    const [changes, isTyped] = [changesIn(field.value.trim()), field.dataset.isTyped];
    field.dataset.isTyped = "";
    if (!isTyped) return;
    notify(changes ? "" : refusal);
    if (changes) inTurn(() => setOwn(changes), { typed: true });
    else field.value = before;
  };
}

bindField(comment, (text) => ({ comment: text }));
bindField(estimate, (text) => {
  const percent = Number(text.normalize("NFKC").replace(",", ".").replace(/\s*%$/, "") || NaN);
  // The model's score runs from 0 to 1, so 0.8 more likely means 80% than under 1%.
  const isSound = percent === 0 || (percent >= 1 && percent <= 100);
  return !text ? { malignancy: null } : isSound ? { malignancy: Number((percent / 100).toFixed(6)) } : null;
}, "That estimate is not saved. Give a percentage: 0, or from 1 to 100.");

// The retraining dialog: start, follow, cancel, compare, and serve any finished run.
import * as api from "./api.js";
import { acting, byId, counted, element, showOnly, tableRow } from "./dom.js";
import { signed } from "./head.js";
import { allSaved } from "./saves.js";
import { onChange, refresh, session } from "./session.js";

const INTRODUCTION = "Training runs in the background while you go on reading. The served model changes only if you accept the new one.";
const TOO_FEW = "Too few";
const STATUSES = { RUNNING: "Running", STOPPED: "Canceled", ERROR: "Failed", DONE: "Its bundle is gone" };
let chosen = null; // the run whose comparison shows, if not the last

export async function open() {
  byId("training-problem").textContent = "";
  chosen = null;
  await update();
  byId("training").showModal();
}

async function update() {
  await refresh();
  draw(await api.trainings());
}

const act = (action) => acting("training-problem", action, update);
const decide = (run, accept) => act(() => api.decide(session.reader, run, accept));
const isUndecided = (run) => Boolean(run?.can_serve) && run.accepted === null;

function draw(runs) {
  const last = runs.at(-1);
  const run = runs.find((one) => one.run === chosen) ?? last;
  const isRunning = last?.status === "RUNNING";
  showOnly({
    start: !isRunning, cancel: isRunning, accept: isUndecided(run), decline: isUndecided(run),
    comparison: run?.comparison, "training-progress": isRunning, runs: runs.length || session.model.run,
  });
  byId("start").classList.toggle("primary", !isUndecided(run));
  [byId("accept").onclick, byId("decline").onclick] = [decide(run?.run, true), decide(run?.run, false)];
  byId("training-text").textContent = run ? describe(run) : INTRODUCTION;
  byId("runs").replaceChildren(...[{ run: 0, can_serve: true }, ...runs].reverse().map(runRow));
  if (isRunning) byId("training-progress").value = last.progress.share;
  if (run?.comparison) compare(run);
}

function runRow({ run, can_serve: canServe, status, comparison, start_ts: started }) {
  const name = run ? `Retraining ${run}` : "The original model";
  const button = (text, onclick) => element("button", { type: "button", ariaLabel: `${text} ${name.toLowerCase()}`, onclick }, text);
  const state = run === session.model.run ? "Served" : canServe ? button("Serve", decide(run, true)) : STATUSES[status];
  return tableRow([name, started ? new Date(started).toLocaleString() : "", comparison ? button("Compare", act(() => (chosen = run))) : "", state]);
}

function describe(run) {
  const name = `Retraining ${run.run}, with reviews of ${counted(run.reviewed_lesions, "lesion")},`;
  if (run.status === "RUNNING") return `${name} is running: ${run.progress.stage.toLowerCase()}. You can close this and go on reading.`;
  if (run.status === "STOPPED") return `${name} was canceled. ${INTRODUCTION}`;
  if (run.status === "ERROR") return `${name} failed. ${run.details.join(" ")}`;
  if (isUndecided(run)) return `${name} is finished, and is not served until you accept it.`;
  return `${name} is ${session.model.run === run.run ? "being served" : "not being served"}.`;
}

function compare({ comparison, sound_scores: scores, compared_with: comparedWith }) {
  const row = (title, pick) => {
    const [before, after] = [pick(scores.served) ?? null, pick(scores.new) ?? null];
    return tableRow(before === null || after === null ? [title, TOO_FEW, TOO_FEW, ""] : [title, before.toFixed(3), after.toFixed(3), signed(after - before, 3)]);
  };
  byId("served-heading").textContent = comparedWith === session.model.id ? "Served" : "Earlier";
  byId("scores").replaceChildren(
    row("Diagnosis", (one) => one.diagnosis_auc),
    row("Mean of concepts", (one) => one.concept_auc),
    ...session.model.concepts.map(({ name, title }) => row(title, (one) => one.concept_aucs[name])));
  byId("comparison-note").textContent = `Both on the same ${comparison.lesions} validation lesions, of which ` +
    `${comparison.lesions_with_concepts} have a complete read. A concept needs ten with it and ten without. ` +
    `With few lesions, a difference of some hundredths may be chance. ${comparison.new.caution ?? ""}`;
}

byId("start").onclick = act(async () => {
  await allSaved();
  chosen = null;
  await api.startTraining(session.reader, session.model.name);
});
byId("cancel").onclick = act(api.cancelTraining);

onChange(["training", "model"], () => {
  const run = session.training;
  byId("training-label").textContent = run?.status === "RUNNING" ? `Training ${Math.floor(100 * run.progress.share)}%`
    : isUndecided(run) ? "New model ready" : run?.status === "ERROR" ? "Training failed" : "Retrain";
  if (byId("training").open) api.trainings().then(draw, () => {}); // the page says so if the server is away
});

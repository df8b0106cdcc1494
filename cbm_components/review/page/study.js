// The study's dialog: start one, follow it, and end it.
import * as api from "./api.js";
import { next } from "./cases.js";
import { acting, byId, counted, element, showOnly, tableRow } from "./dom.js";
import { allSaved } from "./saves.js";
import { refresh, session } from "./session.js";
import { inTurn } from "./turns.js";

export async function open() {
  const designs = Object.entries(session.model.designs);
  byId("design").replaceChildren(...designs.map(([value, title]) => element("option", { value }, title)));
  byId("study-problem").textContent = "";
  await refresh();
  const { study, model } = session;
  const { cases, done } = await api.study();
  showOnly({ "study-options": !study, "start-study": !study, "end-study": study, "study-progress": study });
  byId("study-text").textContent = study
    ? `${model.designs[study.design]}. ${study.reader} started it on ${new Date(study.saved_at).toLocaleString()}, with the seed ${study.seed}.`
    : `Every reader reads the same lesions, each in an order of their own. There are ${counted(cases, "lesion")} now.`;
  byId("study-progress").replaceChildren(tableRow(["Reader", "Finished"], "th"), ...done.map(([reader, count]) => tableRow([reader, `${count} of ${cases}`])));
  byId("study").showModal();
}

async function close() {
  await refresh();
  byId("study").close();
}

byId("start-study").onclick = acting("study-problem", async () => {
  if (!byId("study-options").reportValidity()) throw new Error("Give whole numbers.");
  await allSaved();
  const [count, seed] = [byId("study-count").valueAsNumber || null, byId("study-seed").valueAsNumber || 0];
  await api.startStudy(session.reader, { design: byId("design").value, count, seed, needs_estimate: byId("needs-estimate").checked });
}, async () => {
  await close();
  inTurn(next);
});
byId("end-study").onclick = acting("study-problem", () => api.endStudy(session.reader), close);
byId("study-options").onsubmit = (event) => event.preventDefault();

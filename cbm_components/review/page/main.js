// Asks who is reading, and wires the page's parts together.
import * as api from "./api.js";
import { byId, notify } from "./dom.js";
import { bindCommands } from "./keys.js";
import { Reading } from "./reading.js";
import { showExport, showHistory } from "./sheets.js";
import * as training from "./training.js";
import * as viewer from "./viewer.js";
import * as worklist from "./worklist.js";

// Each tab asks once, so that on a shared computer nobody reads under the last reader's name unawares.
async function signIn() {
  byId("name").value = localStorage.reader ?? "";
  while (!sessionStorage.reader) {
    byId("sign-in").returnValue = "";
    byId("sign-in").showModal();
    await new Promise((resolve) => (byId("sign-in").onclose = resolve));
    if (!byId("sign-in").returnValue) continue;
    localStorage.reader = sessionStorage.reader = byId("name").value.trim();
    sessionStorage.blind = byId("start-blind").checked;
  }
  return (byId("reader").textContent = sessionStorage.reader);
}

function commandsOf(reading) {
  return {
    presence: (value, keepsOthers) => reading.answerPresence(value, keepsOthers),
    grade: (key) => reading.typeGrade(key),
    none: () => reading.answerNone(),
    unsure: () => reading.answerUnsure(),
    confirm: () => reading.confirmSelected(),
    confirmRest: () => reading.confirmRest(),
    restAbsent: () => reading.restAbsent(),
    clear: () => reading.clearSelected(),
    undo: () => reading.undo(),
    next: () => reading.next(),
    neighbor: (step) => worklist.neighbor(step) && reading.open(worklist.neighbor(step)),
    select: (step) => reading.select(step),
    checkFirst: () => reading.selectCheckFirst(),
    map: () => reading.toggleMap(),
    blind: () => reading.toggleBlind(),
    history: () => reading.id && showHistory(reading.id, reading.model.sections, reading.isBlind && reading.reader),
    search: () => byId("search").select(),
    cycle: worklist.cycle,
    training: training.open,
    export: showExport,
    reader() {
      sessionStorage.clear();
      location.reload();
    },
    scroll: viewer.scroll,
    zoom: viewer.zoom,
    pan: viewer.pan,
    window: viewer.adjustWindow,
    preset: viewer.nextPreset,
    reset: viewer.reset,
  };
}

try {
  const reader = await signIn();
  const reading = new Reading(await api.model(), reader, sessionStorage.blind === "true");
  bindCommands(commandsOf(reading));
  await worklist.start(reading.model, reader, (id) => reading.open(id));
  training.start({ reader, model: () => reading.model, onModel: (model) => reading.setModel(model) });
  await reading.next();
} catch (error) {
  notify(error.message);
}

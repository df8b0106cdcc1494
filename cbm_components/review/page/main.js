// Asks who is reading, and wires the page's parts together.
import * as api from "./api.js";
import { byId, notify } from "./dom.js";
import { bindCommands } from "./keys.js";
import { UNSURE } from "./panel.js";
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

// A grade, such as breast density, is neither present nor absent.
const unlessGraded = (value) => (concept) => (concept.answers.length === 2 ? value : undefined);

function commandsOf(reading) {
  return {
    presence: (value) => reading.answerSelected(unlessGraded(value)),
    answer: (index) => reading.answerSelected((concept) => concept.answers[index]?.[1]),
    unsure: () => reading.answerSelected(() => UNSURE),
    confirm: () => reading.answerSelected(reading.modelAnswer),
    confirmRest: () => reading.answerRest(reading.modelAnswer),
    restAbsent: () => reading.answerRest(unlessGraded(0)),
    clear: () => reading.clearSelected(),
    undo: () => reading.undo(),
    next: () => reading.next(),
    neighbor: (step) => worklist.neighbor(step) && reading.open(worklist.neighbor(step)),
    select: (step) => reading.select(step),
    checkFirst: () => reading.selectCheckFirst(),
    map: () => reading.toggleMap(),
    blind: () => reading.toggleBlind(),
    history: () => reading.id && showHistory(reading.id, reading.model.concepts, reading.isBlind && reading.reader),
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

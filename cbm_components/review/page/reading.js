// One reader's sitting: the open lesion, its answers, and what can be undone.
import * as api from "./api.js";
import { byId, notify } from "./dom.js";
import { diagnose } from "./head.js";
import { buildPanel, drawPanel, nearestAnswer } from "./panel.js";
import { showMap } from "./saliency.js";
import * as saves from "./saves.js";
import * as viewer from "./viewer.js";
import * as worklist from "./worklist.js";

const ROLES = { train: "Training patient", validation: "Validation patient", test: "Test patient, never trained on" };

export class Reading {
  lesion = null; // null until its image shows, so that no key can answer for a lesion unseen
  id = null;
  #selected = 0;
  #showsMap = false;
  #undoable = [];
  #seen = new Set(JSON.parse(sessionStorage.seen ?? "[]")); // the lesions whose model answers have been on screen
  #ahead = null;
  #opening = 0;

  constructor(model, reader, isBlind) {
    Object.assign(this, { reader, isBlind });
    this.#use(model);
  }

  async open(id) {
    const opening = ++this.#opening;
    const fetched = this.#ahead?.id === id ? this.#ahead.fetched.catch(() => this.#fetch(id)) : this.#fetch(id);
    if (id !== this.id) this.#selected = 0;
    Object.assign(this, { id, lesion: null });
    this.#ahead = null;
    document.body.classList.add("loading");
    worklist.setCurrent(id);
    try {
      const [[plane, explanation], history] = await Promise.all([fetched, api.history(id)]);
      if (explanation?.model && explanation.model !== this.model.id) this.#use(await api.model()); // another reader accepted one
      if (opening !== this.#opening) return;
      const stored = saves.answersOf(id, this.reader, history);
      const answers = Object.fromEntries(Object.entries(stored).filter(([name]) => this.model.concepts.some((c) => c.name === name)));
      this.lesion = { id, answers, explanation: explanation?.model ? explanation : null };
      notify(explanation?.problem);
      viewer.show(id, plane);
      worklist.setAnswered(id, Object.keys(answers).length);
      this.#draw();
      document.body.classList.remove("loading");
    } catch (error) {
      if (opening !== this.#opening) return;
      viewer.clear();
      showMap(null);
      notify(error.message);
    }
    byId("case").textContent = id;
    byId("role").textContent = ROLES[worklist.rowOf(id).role];
    this.#fetchAhead(opening);
  }

  async next() {
    const [opening, left] = [++this.#opening, this.lesion];
    this.lesion = null; // a key pressed early for the next lesion must not answer for this one
    let id, problem;
    try {
      id = await api.nextLesion(worklist.strategy(), this.reader, this.id);
    } catch (error) {
      problem = error.message;
    }
    if (opening !== this.#opening) return;
    if (id) return this.open(id);
    this.lesion = left;
    if (!left) await this.#reopen(); // it was still loading, or an earlier Enter had put it aside
    notify(problem ?? "You have read every other lesion.");
  }

  async setModel(model) {
    this.#use(model);
    await worklist.load();
    await this.#reopen();
  }

  async toggleBlind() {
    this.isBlind = !this.isBlind;
    await this.#reopen();
  }

  toggleMap() {
    this.#showsMap = !this.#showsMap;
    this.#draw();
  }

  select(step) {
    this.#selected = Math.min(Math.max(this.#selected + step, 0), this.model.concepts.length - 1);
    this.#draw();
  }

  selectCheckFirst() {
    const name = this.lesion?.explanation && diagnose(this.lesion.explanation, this.lesion.answers).checkFirst?.name;
    if (name) this.select(this.model.concepts.findIndex((concept) => concept.name === name) - this.#selected);
  }

  // Each of `pick`, here and below, gives a concept's answer, or undefined for none.
  answerSelected(pick) {
    const concept = this.model.concepts[this.#selected];
    const answer = this.lesion ? pick(concept) : undefined;
    if (answer === undefined) return;
    this.#change({ [concept.name]: answer });
    this.select(1);
  }

  answerRest(pick) {
    if (!this.lesion) return;
    const rest = this.model.concepts.filter(({ name }) => !Object.hasOwn(this.lesion.answers, name));
    this.#change(Object.fromEntries(rest.map((concept) => [concept.name, pick(concept)])));
  }

  clearSelected() {
    this.#change({ [this.model.concepts[this.#selected].name]: undefined });
  }

  modelAnswer = (concept) => (this.lesion.explanation ? nearestAnswer(concept, this.lesion.explanation.predicted[concept.name]) : undefined);

  async undo() {
    const last = this.#undoable.at(-1);
    if (last && last.id !== this.lesion?.id) await this.open(last.id);
    if (!last || last !== this.#undoable.at(-1) || last.id !== this.lesion?.id) return;
    this.#selected = this.#undoable.pop().selected;
    this.#save(last.answers);
  }

  #use(model) {
    this.model = model;
    buildPanel(model, {
      onSelect: (index) => this.select(index - this.#selected),
      onAnswer: ({ name }, value) => this.#change({ [name]: this.lesion?.answers[name] === value ? undefined : value }),
    });
  }

  #reopen() {
    this.#ahead = null;
    return this.id && this.open(this.id);
  }

  // A blind read does not even ask for the model's answers. A lesion that the model refuses can still be read.
  #fetch(id) {
    const explanation = this.isBlind ? null : api.explain(this.model.name, id).catch((error) => ({ problem: error.message }));
    return Promise.all([api.plane(id), explanation]);
  }

  async #fetchAhead(opening) {
    try {
      const id = await api.nextLesion(worklist.strategy(), this.reader, this.id);
      if (!id || opening !== this.#opening) return;
      this.#ahead = { id, fetched: this.#fetch(id) };
      await this.#ahead.fetched;
    } catch {
      // It is asked for again, and any problem shown, when the reader gets there.
    }
  }

  #change(changes) {
    if (!this.lesion) return;
    const { id, answers } = this.lesion;
    if (Object.entries(changes).every(([name, value]) => answers[name] === value)) return;
    this.#undoable.push({ id, answers, selected: this.#selected });
    this.#save(Object.fromEntries(Object.entries({ ...answers, ...changes }).filter(([, value]) => value !== undefined)));
  }

  #save(answers) {
    const { id } = Object.assign(this.lesion, { answers });
    const params = { client_id: this.reader, blind: !this.#seen.has(id), model: this.model.id };
    saves.save(id, answers, params, async (refused, error) => {
      this.#undoable = this.#undoable.filter((step) => step.id !== refused);
      await this.open(refused);
      notify(`Your last change was not saved, and this is what is. ${error.message}`);
    });
    worklist.setAnswered(id, Object.keys(answers).length);
    this.#draw();
  }

  #draw() {
    if (!this.lesion) return;
    const { id, explanation } = this.lesion;
    if (explanation && !this.#seen.has(id)) sessionStorage.seen = JSON.stringify([...this.#seen.add(id)]);
    sessionStorage.blind = this.isBlind;
    document.body.classList.toggle("blind", !explanation);
    byId("blind").ariaPressed = this.isBlind;
    byId("map").ariaPressed = this.#showsMap;
    drawPanel(this.model, this.lesion, this.#selected);
    showMap(this.#showsMap && explanation ? { id, model: explanation.model, concept: this.model.concepts[this.#selected] } : null);
  }
}

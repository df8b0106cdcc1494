// One reader's sitting: the open lesion, its answers, and what can be undone.
import * as api from "./api.js";
import { byId, notify } from "./dom.js";
import { typeGrade } from "./grades.js";
import { allAt, changed, changesFor, diagnose, groupOutcomes, isAll, likeliest, nearestAnswer, presentIn, unanswered } from "./head.js";
import { buildPanel, conceptsOf, drawPanel, UNSURE } from "./panel.js";
import { showMap } from "./saliency.js";
import * as saves from "./saves.js";
import * as viewer from "./viewer.js";
import * as worklist from "./worklist.js";

const ROLES = { train: "Training patient", validation: "Validation patient", test: "Test patient, never trained on" };

export class Reading {
  lesion = null; // null until its image shows, so that no key can answer for a lesion unseen
  id = null;
  #selected = 0;
  #concepts = []; // in the order of the rows
  #typedStep = null; // what undoes the first key of a grade's name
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
    const first = this.lesion?.explanation && diagnose(this.lesion.explanation, this.model.sections, this.lesion.answers).checkFirst;
    if (first) this.#selectConcept(first.concept);
  }

  // A grade, such as breast density, is neither present nor absent.
  answerPresence(value, keepsOthers) {
    if (!this.lesion || this.#concept.is_grade) return;
    this.#answer(this.#concept, value, keepsOthers);
    if (value === 1) this.#selectNextQuestion();
    else this.select(1);
  }

  // Whether the key was one of the selected grade's.
  typeGrade(key) {
    const typed = this.#concept.is_grade && typeGrade(this.id, this.#concept, key);
    if (!typed || !this.lesion) return Boolean(typed);
    const steps = this.#undoable.length;
    if (typed.level !== undefined) this.#answer(this.#concept, typed.level);
    if (typed.continues && this.#typedStep && this.#typedStep === this.#undoable[steps - 1]) this.#undoable.length = steps;
    else this.#typedStep = this.#undoable[steps];
    if (typed.isFinal) this.select(1);
    return true;
  }

  answerNone() {
    if (!this.lesion || !this.#section.is_exclusive) return;
    this.#change(allAt(this.#section.concepts, 0));
    this.#selectNextQuestion();
  }

  // Of an exclusive group, the members that the reader has ruled out stay absent.
  answerUnsure() {
    if (!this.lesion) return;
    const changes = changesFor(this.#section, this.lesion.answers, this.#concept, UNSURE);
    const open = unanswered(this.#question, changed(this.model.sections, this.lesion.answers, changes));
    this.#change({ ...changes, ...allAt(open, UNSURE) });
    this.#selectNextQuestion();
  }

  confirmSelected() {
    if (!this.lesion?.explanation) return;
    this.#change(this.#modelAnswers(this.#section, this.#question));
    this.#selectNextQuestion();
  }

  confirmRest() {
    if (!this.lesion?.explanation) return;
    const { answers } = this.lesion;
    const ofSection = (section) => (section.is_exclusive && presentIn(section, answers).length
      ? allAt(unanswered(section.concepts, answers), 0)
      : this.#modelAnswers(section, unanswered(section.concepts, answers)));
    this.#change(Object.assign({}, ...this.model.sections.map(ofSection)));
  }

  restAbsent() {
    if (this.lesion) this.#change(allAt(unanswered(this.#concepts, this.lesion.answers).filter((concept) => !concept.is_grade), 0));
  }

  clearSelected() {
    this.#answer(this.#concept, undefined);
  }

  async undo() {
    const last = this.#undoable.at(-1);
    if (last && last.id !== this.lesion?.id) await this.open(last.id);
    if (!last || last !== this.#undoable.at(-1) || last.id !== this.lesion?.id) return;
    this.#selected = this.#undoable.pop().selected;
    this.#save(changed(this.model.sections, last.answers, {})); // an earlier release may have stored half a group
  }

  #use(model) {
    this.model = model;
    this.#concepts = conceptsOf(model);
    buildPanel(model, {
      onSelect: (concept) => this.#selectConcept(concept),
      onAnswer: (concept, value, keepsOthers) => this.#answer(concept, this.lesion?.answers[concept.name] === value ? undefined : value, keepsOthers),
      onGroupAnswer: (section, value) => this.lesion && this.#change(allAt(section.concepts, isAll(section, this.lesion.answers, value) ? undefined : value)),
    });
  }

  get #concept() {
    return this.#concepts[this.#selected];
  }

  get #section() {
    return this.#sectionOf(this.#concept);
  }

  // The selected concept, with the others that the same answer settles.
  get #question() {
    return this.#section.is_exclusive ? this.#section.concepts : [this.#concept];
  }

  #sectionOf(concept) {
    return this.model.sections.find((section) => section.concepts.includes(concept));
  }

  #selectConcept(concept) {
    this.select(this.#concepts.indexOf(concept) - this.#selected);
  }

  #selectNextQuestion() {
    this.#selectConcept(this.#concepts[this.#concepts.indexOf(this.#question.at(-1)) + 1] ?? this.#concept);
  }

  #answer(concept, value, keepsOthers) {
    if (this.lesion) this.#change(changesFor(this.#sectionOf(concept), this.lesion.answers, concept, value, keepsOthers));
  }

  #modelAnswers(section, concepts) {
    const { predicted } = this.lesion.explanation;
    if (section.is_exclusive) return likeliest(groupOutcomes(concepts, predicted)).values;
    return Object.fromEntries(concepts.map((concept) => [concept.name, nearestAnswer(concept, predicted[concept.name])[1]]));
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
    const after = changed(this.model.sections, answers, changes);
    if (Object.keys(changes).every((name) => answers[name] === after[name])) return;
    this.#undoable.push({ id, answers, selected: this.#selected });
    this.#save(after);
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
    showMap(this.#showsMap && explanation ? { id, model: explanation.model, concept: this.#concept } : null);
  }
}

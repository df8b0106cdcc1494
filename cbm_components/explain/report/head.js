// The diagnosis head is linear, so the report and the review page repeat it exactly, with no network or request.
// The rules of answers.py, questions.py, terms.py and wording.py are repeated too.
// `answers` maps a concept's name to a number, or to unsure.
const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const greatest = (items, size) => [...items].sort((a, b) => size(b) - size(a))[0];
const choose = (n, k) => (k ? (choose(n, k - 1) * (n - k + 1)) / k : 1);

export const NONE_OF_THESE = "none of these";
export const asProbability = (p) => (p < 0.005 ? "<0.01" : p >= 0.995 ? ">0.99" : p.toFixed(2));
export const signed = (number, digits) => (+number.toFixed(digits) ? (number < 0 ? "−" : "+") : "") + Math.abs(number).toFixed(digits);
export const allAt = (concepts, value) => Object.fromEntries(concepts.map(({ name }) => [name, value]));
export const unanswered = (concepts, answers) => concepts.filter(({ name }) => !Object.hasOwn(answers, name));
export const presentIn = ({ concepts }, answers) => concepts.filter(({ name }) => answers[name] === 1);
export const isAll = ({ concepts }, answers, value) => concepts.every(({ name }) => answers[name] === value);
export const nearestAnswer = (concept, value) => greatest(concept.answers, ([, level]) => -Math.abs(level - value));

// A score and its threshold as they are written, and the word for it. A flagged input gets no verdict.
export function judged(malignancy, threshold, isFlagged) {
  let texts = [malignancy, threshold].map(asProbability);
  if (isFlagged) return { score: texts[0], limit: texts[1], verdict: "Flagged: do not trust this score", isSuspicious: false };
  for (let digits = 3; digits <= 12 && malignancy < threshold && texts[0] === texts[1]; digits++) texts = [malignancy.toFixed(digits), threshold.toFixed(digits)];
  const isSuspicious = malignancy >= threshold;
  return { score: texts[0], limit: texts[1], verdict: isSuspicious ? "Suspicious" : "Below threshold", isSuspicious };
}

// A word for a bar that stands for too little of a concept.
export function lackOf({ predicted, means }, { name, is_grade }, answers, { combined, shares }) {
  if (combined[name] >= means[name] || !+shares[name].toFixed(2)) return "";
  return (typeof answers[name] === "number" ? answers[name] : predicted[name]) < 0.5 && !is_grade ? "absent" : "low";
}

// A value from 0 to 1 on a grade's own scale.
export function estimate({ scale }, value) {
  const place = value * (scale.length - 1);
  const below = Math.min(Math.floor(place), scale.length - 2);
  return scale[below] + (place - below) * (scale[below + 1] - scale[below]);
}

export function describe(concept, value) {
  if (!concept.is_grade) return value.toFixed(2);
  const [word, level] = nearestAnswer(concept, value);
  if (Math.abs(level - value) < 1e-9) return word;
  return `${word} (${estimate(concept, value).toFixed(1)}${concept.is_numbered ? "" : ` of ${concept.scale.length}`})`;
}

// The answers after `changes`, in which undefined takes one back. A member that is present settles its exclusive group.
export function changed(sections, answers, changes) {
  const given = Object.fromEntries(Object.entries({ ...answers, ...changes }).filter(([, value]) => value !== undefined));
  const answered = sections.filter((section) => section.is_exclusive && presentIn(section, given).length);
  return { ...given, ...allAt(unanswered(answered.flatMap((section) => section.concepts), given), 0) };
}

// The changes that one concept's answer makes. With `keepsOthers`, a second member of an exclusive group can be present.
export function changesFor(section, answers, { name }, value, keepsOthers = false) {
  const own = { [name]: value };
  if (!section.is_exclusive) return own;
  const present = presentIn(section, answers);
  if (value === 1) return { ...allAt(section.concepts, 0), ...allAt(keepsOthers ? present : [], 1), ...own };
  // The others were absent only because of the answer that is now withdrawn.
  const isWithdrawn = present.length === 1 && (present[0].name === name || value === undefined);
  return isWithdrawn ? { ...allAt(section.concepts, undefined), ...own } : own;
}

// The network scores each member alone. What they leave of 1 is the chance of none, and more is scaled down.
export function groupOutcomes(members, predicted) {
  const [total, absent] = [sum(members.map(({ name }) => predicted[name])), allAt(members, 0)];
  return [
    ...members.map(({ name, title }) => ({ answer: title, values: { ...absent, [name]: 1 }, chance: predicted[name] / Math.max(total, 1) })),
    { answer: NONE_OF_THESE, values: absent, chance: Math.max(1 - total, 0) },
  ];
}

export const likeliest = (outcomes) => greatest(outcomes, (outcome) => outcome.chance);

function openQuestions(section, predicted, answers) {
  const open = unanswered(section.concepts, answers);
  if (section.is_exclusive) {
    const concept = greatest(open, ({ name }) => predicted[name]);
    const isOpen = concept && !presentIn(section, answers).length;
    return isOpen ? [{ kind: "group", title: section.group, concept, outcomes: groupOutcomes(open, predicted) }] : [];
  }
  return open.map((concept) => {
    const [p, steps] = [predicted[concept.name], concept.answers.length - 1];
    const outcomes = concept.answers.map(([answer, level], step) =>
      ({ answer, values: { [concept.name]: level }, chance: choose(steps, step) * p ** step * (1 - p) ** (steps - step) }));
    return { kind: concept.is_grade ? "grade" : "presence", title: concept.title, concept, outcomes };
  });
}

// What a concept with an answer counts as, from its `combined` value, unless that is simply the answer.
export const countsAs = ({ answer_weights }, concept, combined) =>
  (answer_weights[concept.name] === 1 ? "" : `counts as ${describe(concept, combined[concept.name])}`);

// Where the reader is unsure, the model's probability stands.
export function diagnose({ predicted, weights, means, baseline, answer_weights }, sections, answers) {
  const names = Object.keys(predicted);
  const combine = (name, answer) => (1 - answer_weights[name]) * predicted[name] + answer_weights[name] * answer;
  const combined = Object.fromEntries(names.map((name) => [name, typeof answers[name] === "number" ? combine(name, answers[name]) : predicted[name]]));
  const shares = Object.fromEntries(names.map((name) => [name, weights[name] * (combined[name] - means[name])]));
  const logit = baseline + sum(Object.values(shares));
  const malignancy = sigmoid(logit);
  const after = (values) => sigmoid(logit + sum(Object.entries(values).map(([name, value]) => weights[name] * (combine(name, value) - predicted[name]))));
  const questions = sections.flatMap((section) => openQuestions(section, predicted, answers)).map((question) => {
    const outcomes = question.outcomes.map((outcome) => ({ ...outcome, score: after(outcome.values) }));
    return { ...question, outcomes, change: sum(outcomes.map(({ chance, score }) => chance * Math.abs(score - malignancy))) };
  });
  // One scale for every possible answer, so that a bar moves only when its own concept does.
  const widest = Math.max(...names.map((name) => Math.abs(weights[name]) * Math.max(means[name], 1 - means[name])));
  return { malignancy, combined, shares, widest, checkFirst: greatest(questions, (question) => question.change) };
}

// The two answers that span a question, each with its score: the first and last level, or a group's extremes.
export function endsOf({ kind, outcomes }) {
  const ordered = kind === "group" ? [...outcomes].sort((a, b) => a.score - b.score) : outcomes;
  return [ordered[0], ordered.at(-1)].map(({ score, answer }) => [asProbability(score), answer]);
}

// The keys that give a grade: its levels' own letters or numbers, or else their places.
const CONTINUES_MS = 1500;
const SHORT_NAME = /^(\p{L}|-?\d[\w.+]*|[ivx]+)$/u; // as in C, 4, 4a and III

// What to type for each level, or null where the names are words.
export function ownKeys({ answers }) {
  const names = answers.map(([word]) => word.toLowerCase());
  const candidates = [names.map((name) => name.match(SHORT_NAME)?.[0]), names.map((name) => name.match(/\d+[a-z]?\b/)?.[0])];
  return candidates.find((keys) => keys.every(Boolean) && new Set(keys).size === keys.length) ?? null;
}

function levelsByKey(concept) {
  const own = ownKeys(concept) ?? [];
  // On a scale from 0, or from 2, a place would be taken for a name.
  const places = own.some((key) => /\d/.test(key)) ? [] : concept.answers.map((_, index) => String(index + 1));
  return new Map([own, places].flatMap((keys) => keys.map((key, index) => [key, concept.answers[index][1]])));
}

export const isGradeKey = (concept, key) => levelsByKey(concept).has(key);

let last = {};

// What a key means for the grade of lesion `id`, or null. A name such as 10 takes two keys, so 1 is not yet final.
export function typeGrade(id, concept, key) {
  const levels = levelsByKey(concept);
  const startsOf = (text) => [...levels.keys()].filter((name) => name.startsWith(text));
  const isRecent = last.id === id && last.concept === concept && performance.now() - last.at < CONTINUES_MS;
  const text = isRecent && startsOf(last.text + key).length ? last.text + key : key;
  if (!startsOf(text).length) return null;
  const isFinal = startsOf(text).every((name) => name === text);
  last = isFinal ? {} : { id, concept, text, at: performance.now() };
  return { level: levels.get(text), isFinal, continues: text !== key };
}

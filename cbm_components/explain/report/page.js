// The report's controls. They follow head.js in one module.
const head = JSON.parse(document.getElementById("head").textContent);
const byId = (id) => document.getElementById(id);
const rowsBy = (key) => new Map([...document.querySelectorAll(`tr[data-${key}]`)].map((row) => [row.dataset[key], row]));
const [conceptRows, groupRows] = [rowsBy("concept"), rowsBy("group")];
const isCorrected = ({ name }) => Object.hasOwn(corrections, name);
const isChosen = (concept, level) => isCorrected(concept) && Math.abs(corrections[concept.name] - level) < 0.005;
let { corrections } = head;

function drawRow(concept, diagnosis) {
  const { combined, shares, widest, checkFirst } = diagnosis;
  const [row, share, predicted] = [conceptRows.get(concept.name), shares[concept.name], head.predicted[concept.name]];
  const width = (50 * Math.abs(share)) / widest;
  Object.assign(row.querySelector(".axis i").style, {
    left: `${share > 0 ? 50 : 50 - width}%`,
    width: `${width}%`,
    background: share > 0 ? "var(--for)" : "var(--against)",
  });
  row.querySelector(".share").textContent = signed(share, 2);
  const lack = lackOf(head, concept, corrections, diagnosis);
  row.querySelector(".lack").textContent = lack && `for being ${lack}`;
  row.querySelector(".value").textContent = describe(concept, isCorrected(concept) ? corrections[concept.name] : predicted);
  row.querySelector(".was").textContent = isCorrected(concept) ? `model: ${describe(concept, predicted)}` : "";
  row.querySelector(".counts").textContent = isCorrected(concept) ? countsAs(head, concept, combined) : "";
  const moved = head.weights[concept.name] * (combined[concept.name] - predicted);
  row.querySelector(".moved").textContent = isCorrected(concept) ? `your answer: ${signed(moved, 2)}` : "";
  row.classList.toggle("is-corrected", isCorrected(concept));
  row.classList.toggle("is-first", checkFirst?.concept === concept && checkFirst.kind !== "group");
  for (const button of row.querySelectorAll(".answers button")) button.ariaPressed = isChosen(concept, button.value);
}

// A correction as --correct takes it: a grade by its name, or else on the scale that the command reads it on.
function asTyped(concept) {
  const value = corrections[concept.name];
  const [word, level] = nearestAnswer(concept, value);
  if (concept.is_grade && Math.abs(level - value) < 1e-9) return `${concept.name}=${word}`;
  return `${concept.name}=${+(concept.is_numbered ? estimate(concept, value) : value).toFixed(4)}`;
}

function statedIn(section) {
  const isSettled = section.is_exclusive && presentIn(section, corrections).length;
  return section.concepts.filter((concept) => isCorrected(concept) && !(isSettled && corrections[concept.name] === 0));
}

function advice(question) {
  const [[low, first], [high, last]] = endsOf(question);
  const effect = {
    presence: `is ${high} if it is present, and ${low} if not`,
    grade: `runs from ${low} at grade ${first} to ${high} at grade ${last}`,
    group: `runs from ${low} (${first}) to ${high} (${last})`,
  };
  return `Check first: ${question.title}. The score ${effect[question.kind]}.`;
}

function draw() {
  const diagnosis = diagnose(head, head.sections, corrections);
  const { malignancy, checkFirst } = diagnosis;
  const { score, limit, verdict } = judged(malignancy, head.threshold, head.is_flagged);
  byId("malignancy").textContent = score;
  byId("malignancy").dataset.exact = malignancy;
  byId("verdict").textContent = verdict;
  if (!head.is_flagged) [byId("limit").textContent, byId("gauge").style.width] = [limit, `${100 * malignancy}%`];
  byId("advice").textContent = checkFirst ? advice(checkFirst) : "You have read every concept.";
  const option = head.sections.flatMap(statedIn).map(asTyped).join(",");
  byId("option").textContent = `--correct ${/^[\w=.,]*$/.test(option) ? option : `'${option.replaceAll("'", "'\\''")}'`}`;
  for (const id of ["before", "reset", "keep"]) byId(id).hidden = !option;
  for (const section of head.sections) {
    for (const concept of section.concepts) drawRow(concept, diagnosis);
    if (!section.is_exclusive) continue;
    groupRows.get(section.group).classList.toggle("is-first", section.concepts.includes(checkFirst?.concept));
    groupRows.get(section.group).querySelector("button").ariaPressed = isAll(section, corrections, 0);
  }
}

function correct(changes) {
  corrections = changed(head.sections, corrections, changes);
  draw();
}

for (const section of head.sections) {
  if (section.is_exclusive) {
    groupRows.get(section.group).querySelector("button").onclick = () =>
      correct(allAt(section.concepts, isAll(section, corrections, 0) ? undefined : 0));
  }
  for (const concept of section.concepts) {
    const row = conceptRows.get(concept.name);
    for (const button of row.querySelectorAll(".answers button")) {
      button.onclick = ({ shiftKey }) =>
        correct(changesFor(section, corrections, concept, isChosen(concept, button.value) ? undefined : Number(button.value), shiftKey));
    }
  }
}
byId("reset").onclick = () => {
  corrections = {};
  draw();
};
draw();

"use strict";
// The diagnosis head is linear, so the page repeats it exactly, with no network.
const head = JSON.parse(document.getElementById("head").textContent);
const byId = (id) => document.getElementById(id);
const rows = [...document.querySelectorAll("tr[data-concept]")];
const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));
const valueOf = (concept) => concept.correction ?? concept.predicted;
const shareOf = (concept) => concept.weight * (valueOf(concept) - concept.mean);
const asProbability = (p) => (p < 0.005 ? "<0.01" : p >= 0.995 ? ">0.99" : p.toFixed(2));
const isChosen = (concept, button) => concept.correction !== null && Math.abs(concept.correction - button.value) < 0.005;
// One scale for every possible correction, so that a bar moves only when its own concept does.
const widest = Math.max(...head.concepts.map((c) => Math.abs(c.weight) * Math.max(c.mean, 1 - c.mean)));

function mostWorthChecking(logit) {
  const options = head.concepts.filter((concept) => concept.correction === null).map((concept) => {
    const [absent, present] = [0, 1].map((answer) => sigmoid(logit + concept.weight * (answer - concept.predicted)));
    const moved = (to) => Math.abs(to - sigmoid(logit));
    return { concept, absent, present, change: concept.predicted * moved(present) + (1 - concept.predicted) * moved(absent) };
  });
  return options.sort((a, b) => b.change - a.change)[0];
}

function drawRow(row, concept) {
  const share = shareOf(concept);
  const width = (50 * Math.abs(share)) / widest;
  Object.assign(row.querySelector(".axis i").style, {
    left: `${share > 0 ? 50 : 50 - width}%`,
    width: `${width}%`,
    background: share > 0 ? "var(--for)" : "var(--against)",
  });
  row.querySelector(".share").textContent = (share < 0 ? "-" : "+") + Math.abs(share).toFixed(2);
  row.querySelector(".value").textContent = valueOf(concept).toFixed(2);
  row.querySelector(".was").textContent = concept.correction === null ? "" : `model: ${concept.predicted.toFixed(2)}`;
  row.classList.toggle("is-corrected", concept.correction !== null);
  for (const button of row.querySelectorAll(".answers button")) button.ariaPressed = isChosen(concept, button);
}

function draw() {
  const logit = head.concepts.reduce((sum, concept) => sum + shareOf(concept), head.baseline);
  const malignancy = sigmoid(logit);
  const first = mostWorthChecking(logit);
  const corrected = head.concepts.filter((concept) => concept.correction !== null);
  byId("malignancy").textContent = asProbability(malignancy);
  byId("malignancy").dataset.exact = malignancy;
  byId("verdict").textContent = malignancy >= head.threshold ? "Suspicious" : "Below threshold";
  byId("gauge").style.width = `${100 * malignancy}%`;
  byId("advice").textContent = first
    ? `Check first: ${first.concept.title.toLowerCase()}. The score is ${asProbability(first.present)} if it is present, ` +
      `and ${asProbability(first.absent)} if not.`
    : "You have read every concept.";
  const option = corrected.map((concept) => `${concept.name}=${+concept.correction.toFixed(4)}`).join(",");
  byId("option").textContent = `--correct ${/^[\w=.,]*$/.test(option) ? option : `'${option.replaceAll("'", "'\\''")}'`}`;
  for (const id of ["before", "reset", "keep"]) byId(id).hidden = corrected.length === 0;
  rows.forEach((row, index) => {
    drawRow(row, head.concepts[index]);
    row.classList.toggle("is-first", head.concepts[index] === first?.concept);
  });
}

function toggleMap(chosen, concept) {
  const show = chosen.ariaPressed !== "true";
  for (const map of document.querySelectorAll(".map")) map.ariaPressed = show && map === chosen;
  Object.assign(byId("overlay"), { src: chosen.querySelector("img").src, hidden: !show });
  byId("showing").textContent = show ? `${concept.title}: orange for, blue against.` : "Choose a concept's map to see it here.";
}

rows.forEach((row, index) => {
  const concept = head.concepts[index];
  row.querySelector(".map").onclick = (event) => toggleMap(event.currentTarget, concept);
  for (const button of row.querySelectorAll(".answers button")) {
    button.onclick = () => {
      concept.correction = isChosen(concept, button) ? null : Number(button.value);
      draw();
    };
  }
});
byId("reset").onclick = () => {
  for (const concept of head.concepts) concept.correction = null;
  draw();
};
draw();

// Every command, by its key or by a button's data-command.
import { element, notify, showSheet } from "./dom.js";
import { isBusy, inTurn } from "./turns.js";

// Each row: the keys as the help shows them, their meaning, and each key's command with its arguments.
const ANSWER_KEYS = [
  ["A, P; or 1, 2", "Absent, present; then on to the next concept", { a: ["presence", 0], p: ["presence", 1], 1: ["presence", 0], 2: ["presence", 1] }],
  ["A to D, 1 to 5", "On a grade: its own letter or number, before any other meaning of that key", {}],
  ["X", "In a “one of” group: none of these", { x: ["none"] }],
  ["Shift+P", "In such a group: this one is present too", { P: ["presence", 1, true] }],
  ["U", "Unsure", { u: ["unsure"] }],
  ["C, Space", "Confirm the model’s answer; on a grade with a C, only Space does", { c: ["confirm"], " ": ["confirm"] }],
  ["Shift+C", "Confirm it for every unanswered concept", { C: ["confirmRest"] }],
  ["Shift+A", "Every unanswered concept is absent", { A: ["restAbsent"] }],
  ["Backspace", "Take back the answer just typed, or else the selected one", { Backspace: ["clear"], Delete: ["clear"] }],
  ["Z", "Undo, in earlier lesions too", { z: ["undo"] }],
  ["V, Shift+V", "Your estimate of malignancy, and your comment", { v: ["write", "estimate"], V: ["write", "comment"] }],
  ["Enter", "The next lesion to read. In a study, hand this read in", { Enter: ["next"] }],
  ["F", "Go to the concept to check first", { f: ["checkFirst"] }],
  ["M", "The selected concept’s map", { m: ["map"] }],
  ["B", "Blind mode", { b: ["blind"] }],
  ["H", "The readers side by side, and this lesion’s history", { h: ["history"] }],
  ["G, Shift+G", "Add a lesion, or move this one", { g: ["tool", "add"], G: ["tool", "move"] }],
  ["Shift+X", "This is no lesion; or it is one after all", { X: ["noLesion"] }],
  ["Shift+R", "The ruler", { R: ["tool", "ruler"] }],
  ["Escape", "Put the tool down, and close what is open", { Escape: ["escape"] }],
  ["/", "Find a lesion", { "/": ["search"] }],
  ["S, O", "The worklist’s filter, and its order", { s: ["cycle", "filter"], o: ["cycle", "strategy"] }],
  ["T, E, N", "Retrain, export, change the reader’s name", { t: ["training"], e: ["export"], n: ["reader"] }],
  ["Shift+S", "The reader study", { S: ["study"] }],
  ["?", "These keys", { "?": ["help"] }],
];
// These may be held down.
const MOVE_KEYS = [
  ["↑ ↓", "Select a concept", { ArrowUp: ["select", -1], ArrowDown: ["select", 1] }],
  ["← →", "The lesion above, or below, in the worklist", { ArrowLeft: ["neighbor", -1], ArrowRight: ["neighbor", 1] }],
  ["PgUp, PgDn", "Slices, also with . and , or the wheel", { PageUp: ["scroll", 1], PageDown: ["scroll", -1], ".": ["scroll", 1], ",": ["scroll", -1] }],
  ["+ −", "Zoom, also with Ctrl and the wheel", { "+": ["zoom", 1.25], "=": ["zoom", 1.25], "-": ["zoom", 0.8] }],
  ["I J K L", "Pan, also by right-drag or Shift+drag", { i: ["pan", 0, -0.1], j: ["pan", -0.1, 0], k: ["pan", 0, 0.1], l: ["pan", 0.1, 0] }],
  ["Shift+arrows", "Window and level, also by dragging", {
    ShiftArrowLeft: ["window", -0.1, 0], ShiftArrowRight: ["window", 0.1, 0], ShiftArrowUp: ["window", 0, -0.05], ShiftArrowDown: ["window", 0, 0.05],
  }],
  ["W", "The next window preset", { w: ["preset"] }],
  ["Shift+F", "The whole image", { F: ["whole"] }],
  ["Shift+O", "The image’s own pixels", { O: ["ownPixels"] }],
  ["R", "Reset the view", { r: ["reset"] }],
];
const FOR_ANY_LESION = ["export", "history", "neighbor"];
const bindingsOf = (rows) => new Map(rows.flatMap(([, , keys]) => Object.entries(keys)));

function keyOf({ key, shiftKey }) {
  if (/^[a-z]$/i.test(key)) return shiftKey ? key.toUpperCase() : key.toLowerCase(); // whatever Caps Lock says
  return shiftKey && key.startsWith("Arrow") ? `Shift${key}` : key;
}

function help() {
  const lines = [...ANSWER_KEYS, ...MOVE_KEYS].map(([keys, meaning]) => element("p", {}, element("b", {}, keys), meaning));
  showSheet("Keys", element("div", { className: "keys" }, ...lines));
}

// `commands.inOrder` wait for their turn, and `commands.atOnce` do not. `commands.grade` has the first claim on a letter.
export function bindCommands({ inOrder, atOnce, grade }) {
  const [once, held] = [bindingsOf(ANSWER_KEYS), bindingsOf(MOVE_KEYS)];
  const run = (name, ...values) => ({ ...inOrder, ...atOnce, help }[name](...values));
  const start = async ([name, ...values], letter) => {
    const pressedAt = performance.now();
    const command = () => (letter && grade(letter, name)) || (name && run(name, ...values, ...(name === "next" ? [pressedAt] : [])));
    if (!name || name in inOrder) return inTurn(command, { typed: !FOR_ANY_LESION.includes(name) });
    try {
      if (letter && !isBusy() && grade(letter, name)) return undefined;
      return await run(name, ...values);
    } catch (error) {
      return notify(error.message);
    }
  };
  addEventListener("keydown", (event) => {
    const key = keyOf(event);
    // The focus lingers for a moment in a dialog that has just closed.
    const isForControl = event.target.matches(["Enter", " "].includes(key) ? "input, button" : "input") && !event.target.closest("dialog");
    const isForBrowser = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
    if (isForControl || isForBrowser || document.querySelector("dialog[open]")) return;
    const command = held.get(key) ?? once.get(key);
    // With Shift, a letter is about the whole lesion, whichever row is selected.
    const mayBeGrade = key.length === 1 && !event.ctrlKey && !event.metaKey && !event.repeat && !(command && /[A-Z]/.test(key));
    if (!command && !mayBeGrade) return;
    event.preventDefault();
    // A list that was opened and closed again keeps the focus, and would take the key for one of its options.
    if (event.target.matches("select")) event.target.blur();
    if (!event.repeat || (held.has(key) && !isBusy())) start(command ?? [], mayBeGrade && key.toLowerCase());
  });
  for (const button of document.querySelectorAll("[data-command]")) button.onclick = () => start(button.dataset.command.split(" "));
  // A click leaves the focus on no button, or Enter would press it again.
  addEventListener("mousedown", (event) => {
    if (!event.target.closest("button") || event.target.closest("dialog")) return;
    event.preventDefault();
    document.activeElement.blur();
  });
}

// The list of lesions, and of a folder's images. Only the rows in view are in the document, so its length costs nothing.
import * as api from "./api.js";
import { byId, counted, element, notify, showOnly } from "./dom.js";
import { unanswered } from "./head.js";
import { onChange, session, setStrategy } from "./session.js";

const ROW_HEIGHT = 26;
const STATES = { unread: "Unread", others: "Read by others", partial: "Partly read by you", complete: "Completely read by you" };
const FILTERS = {
  all: () => true,
  unread: (row) => !row.is_done && !row.is_removed,
  read: (row) => row.is_done,
  flagged: (row) => row.input_warning,
  disputed: (row) => row.is_disputed,
};
const [scroller, search] = [byId("scroller"), byId("search")];
let [rows, shown, byCase, items] = [[], [], new Map(), new Map()];
let [loading, loads, onOpen, clickedId] = [null, 0, null, null];

export const first = async () => (await loading, rows[0]?.id);

export const isRemoved = (id) => Boolean(byCase.get(id)?.is_removed);

export function neighbor(step) {
  const index = shown.indexOf(byCase.get(session.id));
  return shown[index < 0 ? 0 : index + step]?.id;
}

export function start(open) {
  onOpen = open;
  const { strategies } = session.model;
  byId("strategy").replaceChildren(...Object.entries(strategies).map(([value, title]) =>
    element("option", { value, title, selected: value === session.strategy }, value[0].toUpperCase() + value.slice(1).replace("_", " "))));
}

export function load() {
  if (!session.reader || !session.isConnected) return;
  const turn = ++loads;
  showOnly({ strategy: !session.study && byId("strategy").length });
  loading = api.worklist(session.reader, session.strategy, session.wantsBlind && !session.study).then((list) => {
    if (turn !== loads) return;
    const wasInView = !byCase.has(session.id) || items.has(session.id);
    [rows, byCase] = [list.rows, new Map(list.rows.map((row) => [row.id, row]))];
    noteOpenRead();
    filter();
    if (wasInView) reveal();
  }, (error) => error.isAway || notify(error.message));
}

export function cycle(id) {
  const select = byId(id);
  if (select.hidden) return;
  select.selectedIndex = (select.selectedIndex + 1) % select.length;
  select.onchange();
}

// The page is ahead of the list for the case that is open.
function noteOpenRead() {
  const { open, model } = session;
  const row = open?.read && byCase.get(open.id);
  if (!row) return;
  const { answers, malignancy, comment } = open.read;
  row.is_done = open.stage ? open.stage === "done" : !unanswered(model.concepts, answers).length;
  row.is_begun = Object.keys(answers).length > 0 || malignancy !== null || Boolean(comment);
}

// A row that was clicked is in view, and must stay under the pointer.
function reveal() {
  const top = ROW_HEIGHT * shown.indexOf(byCase.get(session.id));
  const isInView = top >= scroller.scrollTop && top + ROW_HEIGHT <= scroller.scrollTop + scroller.clientHeight;
  if (top >= 0 && !isInView && session.id !== clickedId) scroller.scrollTop = top - scroller.clientHeight / 3;
  draw();
}

const namesOf = (row) => [row.id, ...(row.other_views ?? [])];

function filter() {
  const text = search.value.trim().toLowerCase();
  const found = rows.filter((row) => FILTERS[byId("filter").value](row) && namesOf(row).some((name) => name.toLowerCase().includes(text)));
  // A whole name comes first, whatever the filter.
  const exact = text && (rows.find((row) => namesOf(row).includes(search.value.trim())) ?? rows.find((row) => namesOf(row).some((name) => name.toLowerCase() === text)));
  shown = exact ? [exact, ...found.filter((row) => row !== exact)] : found;
  byId("rows").style.height = `${ROW_HEIGHT * shown.length}px`;
  draw();
  drawTally();
}

// A row keeps its element, or a click that spans a redraw would be lost.
function draw() {
  const start = Math.floor(scroller.scrollTop / ROW_HEIGHT);
  const inView = shown.slice(start, start + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 1);
  items = new Map(inView.map((row, offset) => [row.id, drawRow(items.get(row.id) ?? newRow(row.id), row, start + offset)]));
  const [list, wanted] = [byId("rows"), [...items.values()]];
  if (wanted.length !== list.children.length || wanted.some((item, index) => item !== list.children[index])) list.replaceChildren(...wanted);
}

function newRow(id) {
  const onclick = () => onOpen((clickedId = id));
  return element("li", { role: "option", onclick }, element("i"), element("span", {}, element("bdi", {}, id)), element("b", { className: "flag", ariaHidden: true }));
}

function drawRow(item, row, index) {
  const state = row.is_image ? "image" : row.is_done ? "complete" : row.is_begun ? "partial" : row.others ? "others" : "unread";
  const remarks = [row.is_removed ? "No lesion" : STATES[state] ?? row.description, row.is_disputed && "Readers disagree", row.input_warning];
  Object.assign(item, { title: [...namesOf(row), ...remarks].filter(Boolean).join("\n"), ariaSelected: row.id === session.id });
  item.className = [row.is_removed && "removed", row.is_image && "of-image"].filter(Boolean).join(" ");
  item.firstChild.className = state;
  item.lastChild.textContent = `${row.is_disputed ? "≠" : ""}${row.input_warning ? "!" : ""}`;
  item.style.top = `${ROW_HEIGHT * index}px`;
  return item;
}

function drawTally() {
  const count = (isCounted) => rows.reduce((total, row) => total + Boolean(isCounted(row)), 0);
  const [images, flagged] = [count((row) => row.is_image), count(FILTERS.flagged)];
  byId("tally").textContent = [
    `${count((row) => row.is_done && !row.is_removed).toLocaleString("en")} of ${count((row) => !row.is_image && !row.is_removed).toLocaleString("en")} read`,
    images && counted(images, "image"),
    flagged && `${flagged.toLocaleString("en")} flagged`,
    session.ranking < 1 && `ranking, ${Math.floor(100 * session.ranking)}%`,
  ].filter(Boolean).join(" · ");
}

onChange(["reader", "wantsBlind", "strategy", "model", "study", "marks", "isConnected"], load);
onChange(["ranking"], () => (session.ranking === 1 ? load() : drawTally()));
onChange(["id"], () => {
  if (session.id !== clickedId) clickedId = null;
  reveal();
});
onChange(["open"], () => {
  if (!session.open) return;
  if (session.open.marks > session.marks) load();
  noteOpenRead();
  draw();
  drawTally();
});

scroller.onscroll = draw;
new ResizeObserver(draw).observe(scroller);
search.oninput = () => {
  scroller.scrollTop = 0;
  filter();
};
search.onkeydown = (event) => {
  if (event.key !== "Enter" && event.key !== "Escape") return;
  event.stopPropagation(); // or the page would take the same Enter for Next
  const found = event.key === "Enter" && search.value.trim() && shown[0];
  if (event.key === "Enter" && search.value.trim() && !found) return;
  search.value = "";
  search.blur();
  filter();
  if (found) onOpen(found.id);
  else reveal();
};
byId("filter").onchange = () => {
  byId("filter").blur();
  if (byId("filter").value === "disputed") load(); // other readers have gone on
  filter();
};
byId("strategy").onchange = () => {
  byId("strategy").blur();
  setStrategy(byId("strategy").value);
};

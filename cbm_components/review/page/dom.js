// Every text goes in as text, never as markup.
export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const tableRow = (cells, tag = "td") => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));

export function notify(text = "") {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
}

// Shows each element whose value is true, and hides the others.
export function showOnly(isShownById) {
  for (const [id, isShown] of Object.entries(isShownById)) byId(id).hidden = !isShown;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// For a dialog's button: a refusal appears in the dialog, under `problemId`, and `after` follows either way.
export const acting = (problemId, action, after) => async () => {
  byId(problemId).textContent = "";
  try {
    await action();
    await after();
  } catch (error) {
    byId(problemId).textContent = error.message;
  }
};

export function showSheet(title, ...content) {
  byId("sheet-title").textContent = title;
  byId("sheet-body").replaceChildren(...content);
  byId("sheet").showModal();
}

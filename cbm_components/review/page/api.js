// The server's routes. Those outside /review are MONAI Label's own. An error with no `status` means that it is away.
async function send(method, path, query = {}, body = undefined) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const options = isJson ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } } : { body };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { method, ...options }).catch(isAway);
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: "The server failed; see its terminal." }));
  throw Object.assign(new Error(detail), { status: response.status });
}

function isAway() {
  dispatchEvent(new Event("serveraway"));
  throw Object.assign(new Error("The server does not answer. Check that cbm review is running."), { isAway: true });
}

const ask = async (...request) => (await send(...request)).json().catch(isAway);
const tell = (path, reader, body) => ask("POST", path, {}, { client_id: reader, ...body });

export const state = (strategy) => ask("GET", "/review/state", strategy ? { strategy } : {});
export const model = () => ask("GET", "/review/model");
export const signIn = (name) => tell("/review/reader", name);
export const worklist = (reader, strategy, blind) => ask("GET", "/review/worklist", { reader, strategy, blind });
export const nextCase = async (reader, strategy, after) => (await tell(`/activelearning/${strategy}`, reader, { after })).id;
export const exportReviews = () => ask("POST", "/review/export");

export const views = (image) => ask("GET", "/review/views", { image });
export const prepare = (image) => ask("POST", "/review/prepare", { image });
export const openCase = (reader, image, blind) => tell("/review/case", reader, { image, blind });
export const saliency = (reader, image) => ask("GET", "/review/saliency", { image, client_id: reader });
export const history = (reader, image, blind) => tell("/review/history", reader, { image, blind });
export const settle = (reader, image, answers) => tell("/review/settle", reader, { image, answers });
export const addLesion = async (reader, image, place) => (await tell("/review/add", reader, { image, ...place })).id;
export const moveLesion = (reader, image, place) => tell("/review/move", reader, { image, ...place });
export const setNoLesion = (reader, image, isNone) => tell("/review/no_lesion", reader, { image, no_lesion: isNone });

export const study = () => ask("GET", "/review/study");
export const startStudy = (reader, options) => tell("/review/study", reader, options);
export const endStudy = (reader) => ask("DELETE", "/review/study", {}, { client_id: reader });

export const trainings = () => ask("GET", "/train/", { all: true });
export const startTraining = (reader, name) => tell(`/train/${name}`, reader);
export const cancelTraining = () => ask("DELETE", "/train/");
export const decide = (reader, run, accept) => tell("/review/model", reader, { run, accept });

// With nothing but the image: a lesion's slice, or a picture's overview.
export async function plane(image, { index, region = [], shrink = 1 } = {}) {
  const query = [["image", image], ["shrink", shrink], ...region.map((edge) => ["region", edge])];
  const response = await send("GET", "/review/plane", index === undefined ? query : [...query, ["index", index]]);
  return { ...JSON.parse(response.headers.get("X-Plane")), levels: new Uint16Array(await response.arrayBuffer().catch(isAway)) };
}

export function save(image, read, params) {
  const form = new FormData();
  form.set("label", new Blob([JSON.stringify(read)]), "review.json");
  form.set("params", JSON.stringify(params));
  return ask("PUT", "/datastore/label", { image }, form);
}

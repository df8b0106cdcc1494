// The server's routes. Those outside /review are MONAI Label's own.
async function send(method, path, query = {}, body = undefined) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const options = isJson ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } } : { body };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { method, ...options }).catch(() => {
    throw new Error("The server does not answer. Check that cbm review is running.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: "The server failed; see its terminal." }));
  throw Object.assign(new Error(detail), { status: response.status });
}

const ask = async (...request) => (await send(...request)).json();

export const model = () => ask("GET", "/review/model");
export const decide = (reader, run, accept) => ask("POST", "/review/model", {}, { client_id: reader, run, accept });
export const worklist = (reader, strategy) => ask("GET", "/review/worklist", { reader, strategy });
export const ranking = (strategy) => ask("GET", "/review/ranking", { strategy });
export const saliency = (image) => ask("GET", "/review/saliency", { image });
export const exportReviews = () => ask("POST", "/review/export");
export const explain = (name, image) => ask("POST", `/infer/${name}`, { image });
export const history = async (label) => (await ask("GET", "/datastore/label/info", { label, tag: "final" })).versions;
export const startTraining = (name, reader) => ask("POST", `/train/${name}`, {}, { client_id: reader });
export const cancelTraining = () => ask("DELETE", "/train/");
export const lastTraining = async () => (await ask("GET", "/train/", { all: true })).at(-1);

export async function nextLesion(strategy, reader, after) {
  return (await ask("POST", `/activelearning/${strategy}`, {}, { client_id: reader, after })).id;
}

export async function plane(image, index) {
  const response = await send("GET", "/review/plane", index === undefined ? { image } : { image, index });
  return { ...JSON.parse(response.headers.get("X-Plane")), levels: new Uint16Array(await response.arrayBuffer()) };
}

export function save(image, answers, params) {
  const form = new FormData();
  form.set("label", new Blob([JSON.stringify({ answers })]), "review.json");
  form.set("params", JSON.stringify(params));
  return ask("PUT", "/datastore/label", { image }, form);
}

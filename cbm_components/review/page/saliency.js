// The selected concept's map. Maps can take seconds, so only one lesion's are asked for at a time.
import * as api from "./api.js";
import { byId, element } from "./dom.js";
import * as viewer from "./viewer.js";

let wanted = null;
let held = {};
let isFetching = false;

// With null, no map shows.
export function showMap(request) {
  wanted = request && { ...request, key: `${request.model} ${request.id}` };
  draw();
}

function draw() {
  const isHeld = wanted && held.key === wanted.key;
  viewer.setOverlay(isHeld ? held.maps?.[wanted.concept.name] : null);
  const text = wanted && (isHeld ? held.problem ?? `${wanted.concept.title}: orange for, blue against` : "Computing the maps…");
  byId("map-state").textContent = text;
  if (wanted && !isHeld && !isFetching) fetchMaps(wanted);
}

async function fetchMaps({ id, key }) {
  isFetching = true;
  try {
    const maps = Object.entries(await api.saliency(id)).map(([name, src]) => [name, element("img", { src })]);
    await Promise.all(maps.map(([, image]) => image.decode()));
    held = { key, maps: Object.fromEntries(maps) };
  } catch (error) {
    held = { key, problem: error.message };
  }
  isFetching = false;
  draw();
}

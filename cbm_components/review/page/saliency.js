// The selected concept's map, on each view. Only one lesion's maps are asked for at a time.
import * as api from "./api.js";
import { byId, element } from "./dom.js";
import { session } from "./session.js";
import * as viewer from "./viewer/index.js";

let [isOn, isFetching, concept, held] = [false, false, null, {}];

export function toggleMap() {
  byId("map").ariaPressed = isOn = !isOn;
  draw();
}

export function showMap(selected) {
  concept = selected;
  draw();
}

function legend({ name, title }, views) {
  const maps = views.map((maps) => maps[name]);
  return maps.some(({ image }) => image) ? `${title}: green where it is seen` : `${title} has no map. ${maps[0].missing}`;
}

function draw() {
  const { open } = session;
  const key = isOn && open?.explanation && `${open.explanation.model} ${open.marks} ${open.id}`;
  const isHeld = key && held.key === key;
  viewer.setOverlays(isHeld && concept ? held.maps?.map((maps) => maps[concept.name].image) : undefined);
  byId("map-state").textContent = !key || !concept ? "" : isHeld ? held.problem ?? legend(concept, held.maps) : "Computing the maps…";
  if (key && !isHeld && !isFetching) fetchMaps([open.id, ...(open.other_views ?? [])], key);
}

async function mapsOf(id) {
  const maps = Object.entries(await api.saliency(session.reader, id))
    .map(([name, { overlay, missing }]) => [name, { image: overlay && element("img", { src: overlay }), missing }]);
  await Promise.all(maps.map(([, { image }]) => image?.decode()));
  return Object.fromEntries(maps);
}

async function fetchMaps(ids, key) {
  isFetching = true;
  held = await Promise.all(ids.map(mapsOf)).then((maps) => ({ key, maps }), (error) => ({ key, problem: error.message }));
  isFetching = false;
  draw();
  if (held.problem) held = {}; // the next key tries again
}

// The maps, and the enlarged lesion.
const [zoom, stage, key] = ["zoom", "stage", "key"].map((id) => document.getElementById(id));
const figures = [...document.querySelectorAll("figure .lesion")];
const LARGEST_SIDE = 16384;
const fitting = () => Math.min(stage.clientWidth, stage.clientHeight);
const filePixels = () => Number(stage.firstChild.dataset.pixels);

// About the middle of what is in view.
function resize(side) {
  const picture = stage.firstChild;
  const [x, y] = [stage.scrollLeft + stage.clientWidth / 2, stage.scrollTop + stage.clientHeight / 2];
  const shares = [(x - picture.offsetLeft) / picture.offsetWidth, (y - picture.offsetTop) / picture.offsetHeight];
  const width = Math.min(Math.max(side, 16), LARGEST_SIDE);
  picture.style.width = `${width}px`;
  stage.scrollTo(shares[0] * width - stage.clientWidth / 2, shares[1] * width - stage.clientHeight / 2);
  document.getElementById("scale").textContent = filePixels() ? `${Math.round((100 * width) / filePixels())}%` : "";
}

function enlarge(figure) {
  stage.replaceChildren(figure.cloneNode(true));
  document.getElementById("zoom-key").replaceChildren(...(key && !key.hidden ? key.cloneNode(true).childNodes : []));
  document.getElementById("own").hidden = !filePixels();
  zoom.showModal();
  resize(fitting());
}

function toggleMap(chosen) {
  const show = chosen.ariaPressed !== "true";
  for (const map of document.querySelectorAll(".map")) map.ariaPressed = show && map === chosen;
  const overlays = [...chosen.children].map((view) => view.querySelector("img"));
  figures.forEach((figure, view) => {
    const overlay = figure.querySelector(".overlay");
    overlay.hidden = !(show && overlays[view]);
    if (!overlay.hidden) overlay.src = overlays[view].src;
  });
  key.querySelector("b").textContent = chosen.dataset.title;
  [key.hidden, document.getElementById("no-key").hidden] = [!show, show];
  // On a narrow screen the picture has scrolled away.
  const first = figures[overlays.findIndex(Boolean)];
  if (show && first.getBoundingClientRect().top < 0) enlarge(first);
}

for (const map of document.querySelectorAll(".map")) map.onclick = () => toggleMap(map);
for (const figure of figures) {
  const button = figure.parentElement.querySelector(".enlarge");
  button.hidden = false;
  button.onclick = figure.onclick = () => enlarge(figure);
}
const sides = { fit: fitting, own: filePixels, in: () => stage.firstChild.offsetWidth * 1.5, out: () => stage.firstChild.offsetWidth / 1.5 };
for (const [id, side] of Object.entries(sides)) document.getElementById(id).onclick = () => resize(side());
document.getElementById("close").onclick = () => zoom.close();
stage.onpointermove = ({ buttons, pointerType, movementX, movementY }) => buttons && pointerType === "mouse" && stage.scrollBy(-movementX, -movementY);

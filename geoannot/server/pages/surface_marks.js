// The private map in its frame, and the operator's surface overrides: as buttons, as a list and as markers.
import { createElement, formatCount, getElement, renderError, renderLine, requestJson, runAction, updateList } from "./shared.js";

const frame = getElement("map");
const formatSurface = (surface) => surface.replaceAll("_", " ");

let overrides = { surfaces: [], marks: {}, names: {} };
let selection = null; // the detail of the map's last "geoannot:select" event
let shownVersion, latestVersion;

const getSelectedIds = () => selection?.edge_ids ?? [];

async function setSurface(edgeIds, surface) {
  try {
    for (const id of edgeIds) await (surface ? requestJson("PUT", `marks/${id}/${surface}`) : requestJson("DELETE", `marks/${id}`));
  } finally {
    await updateMarks();
    document.dispatchEvent(new Event("geoannot:mark"));
  }
}

function renderSurfaceButtons() {
  const ids = getSelectedIds();
  getElement("street").textContent = ids.length
    ? `${selection.name || "Unnamed way"} (${ids.length > 1 ? formatCount(ids.length, "edge") : ids[0]}) is really:`
    : "To mark a street's true surface, click it on the map or pick it from the worst stretches.";
  const states = overrides.surfaces.map((surface) => ({ ids, surface, isSet: ids.every((id) => overrides.marks[id] === surface) }));
  updateList(getElement("surfaces"), ids.length ? states : [], ({ surface, isSet }) => {
    const onclick = ({ target }) => runAction(target, getElement("surface-error"), () => setSurface(ids, isSet ? null : surface));
    return createElement("button", { className: "small", ariaPressed: String(isSet), onclick }, formatSurface(surface));
  });
}

async function showOnMap(id) {
  frame.scrollIntoView({ block: "nearest" });
  if (!(await frame.contentWindow.geoannot?.flyToEdge(id))) throw new Error("The street is not on the map that is shown.");
}

function renderMark({ id, surface, name }) {
  const error = renderError();
  const renderButton = (label, action) => createElement("button", { className: "small", onclick: ({ target }) => runAction(target, error, action) }, label);
  const isOnMap = name !== undefined;
  return createElement(
    "li",
    {},
    createElement("strong", {}, `${name || "Unnamed way"}: ${formatSurface(surface)}`),
    renderLine("soft", id, !isOnMap && " · no ride covers it"),
    createElement("div", { className: "row" }, isOnMap && renderButton("Show", () => showOnMap(id)), renderButton("Remove", () => setSurface([id], null))),
    error,
  );
}

function renderMarkers() {
  const markers = Object.entries(overrides.marks).map(([id, surface]) => ({ edge_id: id, label: formatSurface(surface) }));
  frame.contentWindow?.geoannot?.setMarkers(markers).catch((error) => (getElement("surface-error").textContent = error.message));
}

export async function updateMarks() {
  const previous = JSON.stringify(overrides);
  overrides = await requestJson("GET", "marks");
  const marks = Object.entries(overrides.marks).map(([id, surface]) => ({ id, surface, name: overrides.names[id] }));
  getElement("count").textContent = `${marks.length} marked. A mark is published at once, and trains the surface model.`;
  updateList(getElement("marks"), marks, renderMark);
  renderSurfaceButtons();
  if (JSON.stringify(overrides) !== previous) renderMarkers();
}

function loadMap() {
  if (shownVersion) frame.contentWindow.location.reload();
  else frame.src = `map/${location.hash}`;
  shownVersion = latestVersion;
}

/** Show the map with `version`. While a street is selected, offer the reload instead of interrupting. */
export function updateMap(version) {
  latestVersion = version;
  getElement("no-map").hidden = Boolean(version);
  frame.hidden = getElement("map-link").hidden = !version;
  if (!version || version === shownVersion) return;
  if (getSelectedIds().length) getElement("map-update").hidden = false;
  else loadMap();
}

// The map also reloads itself, when it notices that its files have changed.
frame.onload = () => {
  selection = null;
  getElement("map-update").hidden = true;
  renderSurfaceButtons();
  renderMarkers();
  frame.contentDocument?.addEventListener("geoannot:select", ({ detail }) => {
    selection = detail;
    getElement("surface-error").textContent = "";
    renderSurfaceButtons();
  });
};
getElement("map-reload").onclick = loadMap;

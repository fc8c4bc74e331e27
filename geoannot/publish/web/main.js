// The entry point: the map, and the selection of streets on it.
"use strict";

const HIT_RADIUS_PX = matchMedia("(pointer: coarse)").matches ? 18 : 9;
const SELECTABLE_LAYERS = [...RIDDEN_LAYERS.flatMap((name) => [name, `${name}-unsure`]), "edges-overview"];

const view = readView();
// The state that is not stored in the URL: the selected repair `segment`, the `streetName` from the search, and
// the embedding page's `markers`.
const highlight = { markers: [] };
// Incremented by each change of the selection, so that one that waited for tiles cannot override a later one.
let selectionVersion = 0;
let map, archiveKey;

/** Apply `changes` to the view, and update the URL, the panel and the map. */
function updateView(changes) {
  writeView(Object.assign(view, changes));
  renderPanel(view, highlight);
  if (!view.edge && !highlight.segment) getElement("card").hidden = true;
  map?.setStyle(buildStyle(archiveKey, view, highlight));
}

/** Deselect everything, and return the new `selectionVersion`. */
function clearSelection() {
  Object.assign(highlight, { segment: null, streetName: null });
  updateView({ edge: "" });
  dispatchSelection(null, []);
  return ++selectionVersion;
}

/** Select the tile feature `edge`. The card describes the feature `section` instead, if it is not null. */
function selectEdge(edge, section, source) {
  selectionVersion++;
  Object.assign(highlight, { segment: null, streetName: null });
  showEdgeCard(edge, section, clearSelection);
  updateView({ edge: edge.properties.edge_id });
  dispatchSelection(source, [view.edge], edge.properties);
}

/** Select the edge `edgeId` once the map is idle; resolve to whether it is in a loaded tile and was selected. */
async function selectEdgeWhenLoaded(edgeId, source) {
  const version = clearSelection();
  updateView({ edge: edgeId });
  map.triggerRepaint();
  await map.once("idle");
  if (version !== selectionVersion) return false;
  const edge = findEdgeFeature(edgeId);
  if (edge) selectEdge(edge, null, source);
  else clearSelection();
  return Boolean(edge);
}

/** Fit `bounds` into the part of the map that the search field and the card do not cover. */
function zoomToBounds(bounds) {
  setPanelExpanded(false);
  map.resize();
  const { offsetWidth, offsetHeight } = getElement("card");
  const { clientWidth, clientHeight } = map.getContainer();
  const padding = { top: 70, left: 40, right: 40, bottom: 40 };
  if (PHONE_MEDIA_QUERY.matches) padding.bottom += Math.min(offsetHeight, clientHeight / 2);
  else padding.right += Math.min(offsetWidth, clientWidth / 2);
  map.fitBounds(bounds, { padding, maxZoom: 17, maxDuration: 2500 });
}

/** Pan the map if the card covers `lngLat`. */
function panIntoView(lngLat) {
  setPanelExpanded(false);
  map.resize();
  const { offsetLeft, offsetTop, offsetHeight } = getElement("card");
  const { x, y } = map.project(lngLat);
  const margin = 40;
  if (x < offsetLeft - margin || y < offsetTop - margin || y > offsetTop + offsetHeight + margin) return;
  map.panBy(PHONE_MEDIA_QUERY.matches ? [0, y - (offsetTop + 60) / 2] : [x - offsetLeft / 2, 0]);
}

function selectSegment(segment) {
  selectionVersion++;
  Object.assign(highlight, { segment, streetName: null });
  showSegmentCard(segment, clearSelection);
  updateView({ edge: "" });
  if (map) zoomToBounds(segment.bounds);
  const { name, osm_way_id, edge_id } = segment;
  dispatchSelection("list", segment.edge_ids, { name, osm_way_id, edge_id });
}

/** Select the published edges of `street`, a search result, or deselect everything if it is null. */
async function selectStreet(street) {
  const version = clearSelection();
  if (!street) return;
  highlight.streetName = street.name;
  updateView({});
  zoomToBounds(street.bounds);
  const edgeIndex = await loadEdgeIndex();
  const edgeIds = [...edgeIndex.values()].filter((edge) => isOnStreet(edge, street)).map(({ edge_id: id }) => id);
  if (version === selectionVersion) dispatchSelection("search", edgeIds, { name: street.name });
}

/** Return the feature in `layers` nearest to a screen point, by querying squares of increasing size. */
function findNearestFeature({ x, y }, layers) {
  for (const radius of [0, HIT_RADIUS_PX / 3, HIT_RADIUS_PX, 2 * HIT_RADIUS_PX]) {
    const [feature] = map.queryRenderedFeatures([[x - radius, y - radius], [x + radius, y + radius]], { layers });
    if (feature) return feature;
  }
}

/** Return the feature of the edge `edgeId`, if it is in a loaded tile. */
function findEdgeFeature(edgeId) {
  return map.querySourceFeatures("tiles", { sourceLayer: "edges", filter: ["==", ["get", "edge_id"], edgeId] })[0];
}

/** Return the position on a line feature that is nearest to the screen `point`. */
function snapToFeature({ geometry }, point) {
  const lines = geometry.type === "LineString" ? [geometry.coordinates] : geometry.coordinates;
  let nearest;
  for (const vertices of lines.map((line) => line.map((lngLat) => map.project(lngLat)))) {
    vertices.slice(1).forEach((end, i) => {
      const [direction, offset] = [end.sub(vertices[i]), point.sub(vertices[i])];
      const fraction = (offset.x * direction.x + offset.y * direction.y) / direction.mag() ** 2 || 0;
      const projection = vertices[i].add(direction.mult(Math.min(1, Math.max(0, fraction))));
      if (!nearest || projection.dist(point) < nearest.dist(point)) nearest = projection;
    });
  }
  return map.unproject(nearest);
}

async function selectAtPoint(point) {
  const [pin] = map.queryRenderedFeatures(point, { layers: ["pins"] });
  if (pin) return selectSegment(DATA.repairSegments[pin.properties.rank - 1]);
  let feature = findNearestFeature(point, SELECTABLE_LAYERS);
  if (!feature) return clearSelection();
  const lngLat = snapToFeature(feature, point);
  if (feature.properties.edge_id === undefined) {
    // Below the detail zoom level, edges are merged and have no id, so zoom in and repeat the query.
    const version = clearSelection();
    map.easeTo({ center: lngLat, zoom: Math.max(map.getZoom(), DATA.detailZoom + 0.5) });
    await map.once("idle");
    if (version !== selectionVersion) return;
    feature = findNearestFeature(map.project(lngLat), SELECTABLE_LAYERS);
  }
  const edge = feature?.properties.edge_id && findEdgeFeature(feature.properties.edge_id);
  if (!edge) return clearSelection();
  selectEdge(edge, feature.sourceLayer === "sections" ? feature : null, "map");
  panIntoView(lngLat);
}

async function initializeMap() {
  // A new map briefly writes its default camera to the URL, which a reload at that moment would retain.
  if (await reloadIfStale()) return;
  const archive = await openArchive();
  const protocol = new pmtiles.Protocol();
  protocol.add(archive);
  maplibregl.addProtocol("pmtiles", protocol.tile);
  archiveKey = archive.source.getKey();
  const { minZoom } = await archive.getHeader();
  map = window.geoannotMap = new maplibregl.Map({
    container: "map",
    style: buildStyle(archiveKey, view, highlight),
    hash: "map",
    center: new maplibregl.LngLatBounds(DATA.bounds).getCenter(),
    bounds: DATA.bounds,
    fitBoundsOptions: { padding: { top: 60, right: 20, bottom: 24, left: 20 }, maxZoom: 16 },
    minZoom,
    maxZoom: 20,
    maxPitch: 0,
    dragRotate: false,
    attributionControl: false,
  });
  map.touchZoomRotate.disableRotation();
  map.keyboard.disableRotation();
  map.addControl(new maplibregl.NavigationControl({ showCompass: false }), "bottom-right");
  map.addControl(new maplibregl.ScaleControl(), "bottom-left");
  map.setMissingStyleImageResolver((id) => map.addImage(id, drawPinImage(), { pixelRatio: 2 }));
  map.on("click", ({ point }) => selectAtPoint(point));
  map.on("mouseenter", [...SELECTABLE_LAYERS, "pins"], () => (map.getCanvas().style.cursor = "pointer"));
  map.on("mouseleave", [...SELECTABLE_LAYERS, "pins"], () => (map.getCanvas().style.cursor = ""));
  // Without a notice, a tile that failed to load would look like an area without data.
  map.on("error", ({ error }) => {
    showReloadNotice(`Part of the map could not be loaded. ${error.message}`);
    reloadIfStale();
  });
  initializeSearch(map, selectStreet);
  if (!DATA.totals.length) setNotice(getElement("empty-notice").content.cloneNode(true));
  if (view.edge) selectEdgeWhenLoaded(view.edge, "url");
  resolveMapReady();
}

initializePanel(updateView, selectSegment);
renderPanel(view, highlight);
addEventListener("keydown", ({ key }) => key === "Escape" && clearSelection());
addEventListener("hashchange", () => {
  const previousEdge = view.edge;
  updateView(readView());
  if (view.edge === previousEdge) return;
  if (map && view.edge) selectEdgeWhenLoaded(view.edge, "url");
  else if (!view.edge) clearSelection();
});
initializeMap().catch((error) => {
  const cause = /webgl/i.test(error.message) ? "This browser has no WebGL 2." : error.message;
  const reportLink = createElement("a", { href: "report.html" }, "Read the report");
  setNotice(createElement("p", {}, `The map cannot be shown. ${cause} `, reportLink, "."));
});

// The interface for a page that embeds the map, as docs/outputs.md describes it.
"use strict";

const { promise: mapReady, resolve: resolveMapReady } = Promise.withResolvers();
let edgeIndexPromise;

/** Resolve to a Map from the id of each published edge to its `edge_id`, `name` and `point`. */
function loadEdgeIndex() {
  return (edgeIndexPromise ??= loadScript("edges.js").then(
    () => {
      const { edge_id: ids, name, lon, lat } = EDGE_INDEX;
      return new Map(ids.map((id, i) => [id, { edge_id: id, name: name[i], point: [lon[i], lat[i]] }]));
    },
    (error) => {
      edgeIndexPromise = null;
      throw error;
    },
  ));
}

/** Dispatch "geoannot:select" with `properties`. Empty `edgeIds` mean that nothing is selected. */
function dispatchSelection(source, edgeIds, properties = {}) {
  document.dispatchEvent(new CustomEvent("geoannot:select", { detail: { ...properties, source, edge_ids: [...edgeIds] } }));
}

window.geoannot = {
  /** Highlight the edges of `markers`, objects with an `edge_id` and a `label`; resolve to the ids that are on the map. */
  async setMarkers(markers) {
    const edgeIndex = await loadEdgeIndex();
    highlight.markers = markers
      .filter(({ edge_id: id }) => edgeIndex.has(id))
      .map(({ edge_id: id, label }) => ({ ...edgeIndex.get(id), label: String(label ?? "") }));
    updateView({});
    return highlight.markers.map(({ edge_id: id }) => id);
  },

  /** Move to the edge `edgeId` and select it; resolve to whether it is on the map. */
  async flyToEdge(edgeId) {
    const [edgeIndex] = await Promise.all([loadEdgeIndex(), mapReady]);
    if (!edgeIndex.has(edgeId)) return false;
    const { point } = edgeIndex.get(edgeId);
    map.flyTo({ center: point, zoom: Math.max(map.getZoom(), 16), maxDuration: 2000 });
    if (await selectEdgeWhenLoaded(edgeId, "script")) panIntoView(point);
    return true;
  },
};

// Build the MapLibre style for a view. MapLibre diffs it against the current style and applies the changes.
"use strict";

const BACKGROUND_COLOUR = "#f7f6f2";
const FOREGROUND_COLOUR = "#14263d";
const MARKER_COLOUR = "#b5179e";
const RIDDEN_LAYERS = ["edges", "sections"];
// Below this zoom level, lines are too short for dashes, so only a reduced width indicates uncertainty.
const MIN_DASH_ZOOM = 13;
const ROUND_LINE_LAYOUT = { "line-cap": "round", "line-join": "round" };
// The style has no glyph URL, so labels are drawn with the browser's fonts, in any writing system.
const FONT_STACK = ["system-ui", "sans-serif"];

/** Build the expression for a line width: the base width at each zoom level, times `factor`, plus `extraPx`. */
function buildWidth(factor, extraPx = 0) {
  const baseWidths = [[8, 1], [11, 1.4], [13, 2.2], [15, 4], [17, 7], [20, 18]];
  const stops = baseWidths.flatMap(([zoom, widthPx]) => [zoom, ["+", extraPx, ["*", widthPx, factor]]]);
  return ["interpolate", ["exponential", 1.3], ["zoom"], ...stops];
}

/** Build a line layer of the tiles' `sourceLayer` or, if that is null, of the overlay source. */
function buildLineLayer(id, sourceLayer, colour, width, { layout = ROUND_LINE_LAYOUT, paint, ...options } = {}) {
  const source = sourceLayer ? { source: "tiles", "source-layer": sourceLayer } : { source: "overlay" };
  return { id, type: "line", ...source, layout, paint: { "line-color": colour, "line-width": width, ...paint }, ...options };
}

/** Build the layers of the coloured streets. An edge with the attribute `varies` is drawn as its sections. */
function buildRiddenLayers(view) {
  const { attribute, classes, uncertaintyAttribute } = DATA.colourings[view.colour];
  const matchClass = (getOutput, fallback) =>
    ["match", ["get", attribute], ...classes.flatMap((entry, i) => [entry.value, getOutput(entry, i)]), fallback];
  const colour = matchClass((entry) => entry.colour, DATA.unmeasuredColour);
  // On ordered scales the width also encodes the class, so that no information depends on colour alone.
  const widthFactor = matchClass((_, i) => (view.colour === "surface" ? 1 : 0.85 + (0.55 * i) / (classes.length - 1)), 0.55);
  const sortLayout = { "line-sort-key": matchClass((_, i) => i, -1) };
  const filters = getFilters(view).map(([name, values]) => ["match", ["get", name], values, true, false]);
  const isVisible = ["all", ["!", ["has", "varies"]], ...filters];
  const isUncertain = uncertaintyAttribute ? ["all", ["has", uncertaintyAttribute], ["has", attribute]] : false;
  const width = buildWidth(["*", widthFactor, ["case", isUncertain, 0.7, 1]]);
  const solid = { minzoom: MIN_DASH_ZOOM, layout: { ...ROUND_LINE_LAYOUT, ...sortLayout } };
  const dashed = { ...solid, layout: { "line-join": "round", ...sortLayout }, paint: { "line-dasharray": [2.2, 1.1] } };
  const buildLayers = (suffix, ...parameters) => RIDDEN_LAYERS.map((name) => buildLineLayer(name + suffix, name, ...parameters));
  return [
    ...buildLayers("-casing", "#fff", buildWidth(widthFactor, 2), { ...solid, filter: isVisible }),
    ...buildSelectionLayers(view),
    buildLineLayer("edges-overview", "edges", colour, width, { filter: isVisible, layout: solid.layout, maxzoom: MIN_DASH_ZOOM }),
    ...buildLayers("-unsure", colour, width, { ...dashed, filter: ["all", isVisible, isUncertain] }),
    ...buildLayers("", colour, width, { ...solid, filter: ["all", isVisible, ["!", isUncertain]] }),
  ];
}

/** Build the layers of the dark outline around the selected edge or repair segment. */
function buildSelectionLayers(view) {
  const filter = ["==", ["get", "edge_id"], view.edge];
  return Object.entries({ outer: [FOREGROUND_COLOUR, 8], inner: ["#fff", 4] }).flatMap(([suffix, [colour, extraPx]]) => [
    buildLineLayer(`selected-edge-${suffix}`, "edges", colour, buildWidth(1.4, extraPx), { filter }),
    buildLineLayer(`selected-segment-${suffix}`, null, colour, buildWidth(1.4, extraPx)),
  ]);
}

/** Build the GeoJSON of the selected repair segment and, while their tab is open, of a pin for each segment. */
function buildOverlay(view, highlight) {
  const createFeature = (geometry, properties = {}) => ({ type: "Feature", geometry, properties });
  const pins = DATA.repairSegments.map(({ midpoint }, i) => createFeature({ type: "Point", coordinates: midpoint }, { rank: i + 1 }));
  const selection = highlight.segment ? [createFeature(highlight.segment.geometry)] : [];
  return { type: "FeatureCollection", features: [...(view.tab === "worst" ? pins : []), ...selection] };
}

function buildMarkers({ markers }) {
  const features = markers.map(({ point, label }) => ({ type: "Feature", geometry: { type: "Point", coordinates: point }, properties: { label } }));
  return { type: "FeatureCollection", features };
}

/** Build the layers of the embedding page's markers: a dot and a label, which are visible at every zoom level. */
function buildMarkerLayers() {
  const dotPaint = { "circle-radius": 5, "circle-color": MARKER_COLOUR, "circle-stroke-color": "#fff", "circle-stroke-width": 2 };
  return [
    { id: "marker-dots", type: "circle", source: "markers", paint: dotPaint },
    {
      id: "marker-labels",
      type: "symbol",
      source: "markers",
      layout: { "text-field": ["get", "label"], "text-font": FONT_STACK, "text-size": 13, "text-anchor": "top", "text-offset": [0, 0.8] },
      paint: { "text-color": MARKER_COLOUR, "text-halo-color": "#fff", "text-halo-width": 2 },
    },
  ];
}

function buildStyle(archiveKey, view, highlight) {
  const streetWidthFactor = ["match", ["get", "kind"], "major", 1.05, "minor", 0.7, 0.25];
  const isSearchResult = ["==", ["get", "name"], highlight.streetName ?? ""];
  const isMarked = ["in", ["get", "edge_id"], ["literal", highlight.markers.map(({ edge_id: id }) => id)]];
  return {
    version: 8,
    transition: { duration: 0 },
    sources: {
      tiles: { type: "vector", url: `pmtiles://${archiveKey}` },
      markers: { type: "geojson", data: buildMarkers(highlight) },
      overlay: { type: "geojson", data: buildOverlay(view, highlight) },
    },
    layers: [
      { id: "background", type: "background", paint: { "background-color": BACKGROUND_COLOUR } },
      buildLineLayer("search-result", "names", "#ffe680", buildWidth(1.4, 12), { filter: isSearchResult }),
      buildLineLayer("marked-edges", "edges", MARKER_COLOUR, buildWidth(1.4, 12), { filter: isMarked, paint: { "line-opacity": 0.35 } }),
      buildLineLayer("streets", "streets", DATA.unriddenColour, buildWidth(streetWidthFactor)),
      // An edge that a filter excludes remains visible as a grey street.
      buildLineLayer("ridden", "edges", DATA.unriddenColour, buildWidth(0.5)),
      ...buildRiddenLayers(view),
      {
        id: "names",
        type: "symbol",
        source: "tiles",
        "source-layer": "names",
        layout: {
          "symbol-placement": "line",
          "symbol-spacing": 400,
          "symbol-sort-key": ["match", ["get", "kind"], "major", 0, "minor", 1, 2],
          "text-field": ["get", "name"],
          "text-font": FONT_STACK,
          "text-size": ["interpolate", ["linear"], ["zoom"], 13, 10.5, 18, 14],
          "text-offset": [0, -1],
          "text-padding": 8,
          "text-max-angle": 30,
        },
        paint: { "text-color": "#434c57", "text-halo-color": BACKGROUND_COLOUR, "text-halo-width": 1.6 },
      },
      ...buildMarkerLayers(),
      {
        id: "pins",
        type: "symbol",
        source: "overlay",
        filter: ["has", "rank"],
        layout: {
          "icon-image": "pin",
          "icon-padding": 0,
          "symbol-sort-key": ["get", "rank"],
          "text-field": ["to-string", ["get", "rank"]],
          "text-font": FONT_STACK,
          "text-size": 12,
        },
        paint: { "text-color": "#fff" },
      },
    ],
  };
}

/** Draw the disc behind a pin's number, at a pixel ratio of 2. */
function drawPinImage() {
  const context = createElement("canvas", { width: 52, height: 52 }).getContext("2d");
  Object.assign(context, { fillStyle: FOREGROUND_COLOUR, strokeStyle: "#fff", lineWidth: 3 });
  context.arc(26, 26, 23, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
  return context.getImageData(0, 0, 52, 52);
}

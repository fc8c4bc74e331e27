// The detail card of an edge or a repair segment.
"use strict";

const HEADINGS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"];

/** Create a row of the card's description list, or return a falsy value if `value` is falsy. */
const createRow = (label, value) => value && createElement("div", {}, createElement("dt", {}, label), createElement("dd", {}, value));

function formatMonth(isoMonth) {
  return new Date(`${isoMonth}-15`).toLocaleDateString("en", { month: "long", year: "numeric", timeZone: "UTC" });
}

const formatInterval = ({ iri_low: low, iri_high: high }) => high > 0 && `${formatNumber(low)} to ${formatNumber(high)} m/km`;

function formatSurface({ surface, surface_confidence: confidence }) {
  if (!surface) return "Unknown";
  // The cap prevents rounding from displaying a probability as 100%.
  return formatLabel(surface) + (confidence ? `, ${Math.min(99, Math.round(100 * confidence))}% likely` : "");
}

/** Create a chart of the IRI and its interval on a piecewise linear axis that gives each class the same width. */
function createIntervalBar({ iri_m_per_km: iri, iri_low: low, iri_high: high }) {
  const limits = [0, ...DATA.iriLimits, 2 * DATA.iriLimits.at(-1)];
  const formatPosition = (value) => {
    const i = DATA.iriLimits.filter((limit) => limit < value).length;
    return `${Math.min(100, 20 * (i + (value - limits[i]) / (limits[i + 1] - limits[i])))}%`;
  };
  const style = { "--iri": formatPosition(iri), "--low": formatPosition(low ?? iri), "--high": formatPosition(high ?? iri) };
  const bands = DATA.colourings.iri.classes.map(({ colour }, i) =>
    createElement("span", { style: { "--colour": colour } }, i > 0 && createElement("small", {}, String(limits[i]))),
  );
  return createElement("div", { className: "interval", style, ariaHidden: "true" }, ...bands);
}

function createRoughnessElements(properties) {
  const iriClass = findClass(DATA.colourings.iri, properties);
  if (!iriClass) return [createElement("p", { className: "unmeasured" }, "Ridden, but its roughness was not measured.")];
  const headline = createElement("p", { className: "headline" }, createSwatch(iriClass.colour), createElement("b", {}, iriClass.label));
  if (properties.iri_m_per_km === undefined) return [headline];
  headline.append(createElement("span", {}, "IRI ", createElement("b", {}, formatNumber(properties.iri_m_per_km)), " m/km"));
  return [headline, createIntervalBar(properties)];
}

function showCard({ title, subtitleParts, properties, rows, onClose }) {
  const link = { href: `https://www.openstreetmap.org/way/${Number(properties.osm_way_id)}`, target: "_blank", rel: "noopener" };
  const children = [
    createElement("button", { className: "close", ariaLabel: "Close", onclick: onClose }, "×"),
    createElement("h2", {}, title),
    createElement("p", { className: "note" }, subtitleParts.filter(Boolean).join(" · ")),
    ...createRoughnessElements(properties),
    createElement(
      "dl",
      {},
      createRow("90% interval", formatInterval(properties)),
      ...rows,
      createRow("Last ridden", properties.last_month && formatMonth(properties.last_month)),
    ),
    properties.osm_way_id && createElement("a", link, "Open in OpenStreetMap"),
  ];
  getElement("card").replaceChildren(...children.filter(Boolean));
  getElement("card").hidden = false;
}

/** Return the labels of the two direction columns. The order of a way's nodes is invisible, so they name headings. */
function getDirectionLabels({ type, coordinates }) {
  const points = (type === "LineString" ? coordinates : coordinates.flat()).map((point) => maplibregl.MercatorCoordinate.fromLngLat(point));
  const [east, north] = [points.at(-1).x - points[0].x, points[0].y - points.at(-1).y];
  const length = points.slice(1).reduce((sum, { x, y }, i) => sum + Math.hypot(x - points[i].x, y - points[i].y), 0);
  // A loop or a hairpin has no heading, and retains the default labels.
  if (Math.hypot(east, north) <= length / 2) return {};
  const index = Math.round(Math.atan2(east, north) / (Math.PI / 4)) + 8;
  return { iri_forward_m_per_km: `IRI heading ${HEADINGS[index % 8]}`, iri_backward_m_per_km: `IRI heading ${HEADINGS[(index + 4) % 8]}` };
}

/** Show the card of an edge's tile feature. With `sectionFeature`, the measurements are those of that section. */
function showEdgeCard(edgeFeature, sectionFeature, onClose) {
  const [edge, section] = [edgeFeature.properties, sectionFeature?.properties];
  const directionLabels = getDirectionLabels((sectionFeature ?? edgeFeature).geometry);
  const properties = { ...(section ?? edge), osm_way_id: edge.osm_way_id };
  const osmSurface = edge.osm_surface ? formatLabel(edge.osm_surface) : "No surface tag";
  const length = edge.length_m && `${section ? `${formatMetres(section.length_m)} section of ` : ""}${formatMetres(edge.length_m)}`;
  const columnRows = DATA.cardColumns.map(({ name, label, unit, decimals }) => {
    const value = properties[name];
    return createRow(directionLabels[name] ?? label, typeof value === "number" ? `${formatNumber(value, decimals)} ${unit}` : value);
  });
  showCard({
    title: edge.name ?? "Unnamed way",
    subtitleParts: [edge.highway && formatLabel(edge.highway), length],
    properties,
    rows: [
      createRow("Whole edge", section && edge.iri_m_per_km && `IRI ${formatNumber(edge.iri_m_per_km)} m/km`),
      ...columnRows,
      createRow("Surface", formatSurface(properties)),
      createRow("In OSM", edge.osm_way_id && osmSurface + (properties.agreement === "differs" ? " (disagrees)" : "")),
      createRow("Ridden by", properties.riders && `${formatCount(properties.riders, "rider")}, ${formatCount(properties.passes, "pass", "passes")}`),
    ],
    onClose,
  });
}

function showSegmentCard(segment, onClose) {
  showCard({
    title: segment.name,
    subtitleParts: [segment.location, formatMetres(segment.length_m)],
    properties: segment,
    rows: [
      createRow("Verdict", segment.assessment),
      createRow("Surface", formatSurface(segment)),
      createRow("Measured by", formatCount(segment.rider_count, "rider")),
    ],
    onClose,
  });
}

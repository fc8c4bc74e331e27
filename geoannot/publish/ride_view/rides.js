// Decode the page's data into rides, sections and streets. Positions are Web Mercator metres, with y to the south.

const DATA = JSON.parse(getElement("data").textContent);
const EARTH_RADIUS_M = 6371000;
const FOREGROUND_COLOUR = "#14263d";
const BACKGROUND_COLOUR = "#f7f6f2";

const projectPosition = (lon, lat) => [
  (EARTH_RADIUS_M * lon * Math.PI) / 180,
  -EARTH_RADIUS_M * Math.asinh(Math.tan((lat * Math.PI) / 180)),
];

/** Return the box [west, north, east, south] that contains all `boxes`. */
const mergeBoxes = (boxes) =>
  boxes.reduce((a, b) => [Math.min(a[0], b[0]), Math.min(a[1], b[1]), Math.max(a[2], b[2]), Math.max(a[3], b[3])]);

/** Decode delta-encoded `lines` into their `points` and their bounding `box`. */
function decodeLines(lines) {
  let [lon, lat] = [0, 0];
  return lines.map((deltas) => {
    const points = [];
    for (let i = 0; i < deltas.length; i += 2) {
      points.push(projectPosition((lon += deltas[i]) / DATA.unitsPerDegree, (lat += deltas[i + 1]) / DATA.unitsPerDegree));
    }
    return { points, box: mergeBoxes(points.map((point) => [...point, ...point])) };
  });
}

/** Convert the columns of `record` to section objects. `classes` has each colouring's legend entry, if any. */
function decodeRide({ sections: { line, ...columns }, bumps, ...record }) {
  const ride = { ...record, lengthM: columns.endM.at(-1) };
  ride.sections = decodeLines(line).map((section, i) => {
    for (const name in columns) section[name] = columns[name][i];
    const iriClass = section.iri === null ? undefined : DATA.iriClasses[DATA.iriLimits.filter((limit) => limit < section.iri).length];
    const classes = { iri: iriClass, surface: DATA.surfaceClasses[section.surface] };
    return Object.assign(section, { ride, classes, isGuess: section.surface !== null && section.surfaceConfidence === null, startM: columns.endM[i - 1] ?? 0 });
  });
  ride.bumps = bumps.map((bump) => ({ ...bump, point: projectPosition(bump.lon, bump.lat), section: findSection(ride, bump.alongM) }));
  return ride;
}

const findSection = (ride, alongM) => ride.sections.find(({ endM }) => endM >= alongM) ?? ride.sections.at(-1);
const sumLengthM = (sections) => sections.reduce((sum, { startM, endM }) => sum + endM - startM, 0);

/** Resize the bitmap of `canvas` to its element, and return its cleared context in CSS pixels. */
function resetCanvas(canvas) {
  Object.assign(canvas, { width: canvas.clientWidth * devicePixelRatio, height: canvas.clientHeight * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(context, { font: "11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
}

/** Draw a disc with the text `label` at the position `x`, `y`. */
function drawPin(context, [x, y], label, radiusPx, colour = FOREGROUND_COLOUR) {
  context.beginPath();
  context.arc(x, y, radiusPx, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: colour, strokeStyle: "#fff", lineWidth: 1.5, textAlign: "center" });
  context.fill();
  context.stroke();
  context.fillStyle = "#fff";
  context.fillText(label, x, y + 0.5);
}

/** Return the largest of 1, 2 and 5 times a power of ten that does not exceed `limit`. */
function roundDownToStep(limit) {
  const power = 10 ** Math.floor(Math.log10(limit));
  return power * ([5, 2].find((factor) => factor * power <= limit) ?? 1);
}

const formatDistance = (metres) => (metres < 1000 ? `${Math.round(metres)} m` : `${Number((metres / 1000).toFixed(2))} km`);

const RIDES = DATA.rides.map(decodeRide);
const STREETS = decodeLines(DATA.streets.map((street) => street[2]))
  .map((line, i) => ({ ...line, name: DATA.streets[i][0], width: DATA.streets[i][1] }))
  .sort((a, b) => b.width - a.width);

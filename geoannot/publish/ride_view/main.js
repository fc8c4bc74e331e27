// The entry point: the selection, which the map, the chart and the lists share.

const MAX_LISTED_BUMPS = 10;
const MAX_LISTED_PROBLEMS = 2;
const STANDARD_GRAVITY_M_S2 = 9.81;

// `rides` are drawn, with their `sections` and worst `bumps`. `section` and `bump` are selected, if not null.
const state = { colouring: "iri", rides: [], sections: [], bumps: [], chartRide: null, section: null, bump: null };

const map = new TrackMap(getElement("map"), state, { onChange: updateChartRange, onSelect: selectSection });
const chart = new DistanceChart(getElement("chart"), state, {
  onSelect(section) {
    if (!map.isVisible(section)) map.centreOn(section.points[0]);
    if (section !== state.section) selectSection(section);
  },
});

let frameRequest;
function requestDraw() {
  cancelAnimationFrame(frameRequest);
  frameRequest = requestAnimationFrame(() => {
    map.draw();
    chart.draw();
  });
}

/** Limit the chart to the part of its ride that the map shows. */
function updateChartRange() {
  const visible = state.chartRide.sections.filter((section) => map.isVisible(section));
  chart.rangeM = visible.length ? [visible[0].startM, visible.at(-1).endM] : [0, state.chartRide.lengthM];
  requestDraw();
}

function formatStart({ startS, isUtc }) {
  // A local clock is stored as if it were UTC, and must not be converted again.
  const options = { dateStyle: "medium", timeStyle: "short", timeZone: isUtc ? undefined : "UTC" };
  return startS === null ? "" : new Date(1000 * startS).toLocaleString("en-GB", options);
}

function formatDuration(durationS) {
  const minutes = Math.round(durationS / 60);
  return durationS < 60 ? `${Math.round(durationS)} s` : minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const joinParts = (...parts) => parts.filter(Boolean).join(" · ");
const createSwatch = (entry) =>
  createElement("i", { className: entry ? "swatch" : "swatch thin", style: { "--colour": entry?.colour ?? DATA.unmeasuredColour } });

function selectRides(rides) {
  const bumps = rides.flatMap((ride) => ride.bumps).sort((a, b) => b.peakMS2 - a.peakMS2);
  const sections = rides.flatMap((ride) => ride.sections);
  Object.assign(state, { rides, sections, bumps: bumps.slice(0, MAX_LISTED_BUMPS), chartRide: rides[0] });
  const hasClass = (colouring) => sections.some(({ classes }) => classes[colouring]);
  renderSummary();
  renderBumps();
  selectColouring([state.colouring, "iri", "surface"].find(hasClass) ?? "iri");
  selectSection(null);
  map.fitRides();
  updateChartRange();
}

function selectColouring(colouring) {
  state.colouring = colouring;
  for (const button of getElement("colourings").children) button.ariaPressed = String(button.value === colouring);
  const byClass = Map.groupBy(state.sections, ({ classes }) => classes[colouring]);
  const createItem = (entry, label, sections = []) =>
    createElement(
      "li",
      {},
      createSwatch(entry),
      createElement("span", {}, label, " ", entry?.range && createElement("small", {}, entry.range)),
      formatMetres(sumLengthM(sections)),
    );
  const entries = DATA[`${colouring}Classes`].filter((entry) => byClass.has(entry) || (colouring === "iri" && state.sections.some(({ iri }) => iri)));
  const getMissingLabel = ({ missingReason, ride }) => {
    if (colouring === "iri") return `No data: ${DATA.missingReasons[missingReason]}`;
    return ride.mode === "car" ? "Unknown: not classified from a car" : "Unknown: too little evidence";
  };
  getElement("legend-title").textContent = colouring === "iri" ? "Roughness (IRI, m/km)" : "Surface";
  const guessedM = sumLengthM(state.sections.filter(({ isGuess }) => isGuess && colouring === "surface"));
  getElement("guess-note").textContent = guessedM ? `Dashed: ${formatMetres(guessedM)} of this is only a guess, which is often wrong.` : "";
  getElement("legend").replaceChildren(
    ...entries.map((entry) => createItem(entry, entry.label, byClass.get(entry))),
    ...[...Map.groupBy(byClass.get(undefined) ?? [], getMissingLabel)].map(([label, sections]) => createItem(null, label, sections)),
  );
  requestDraw();
}

function selectSection(section, bump = null) {
  Object.assign(state, { section, bump });
  if (section && section.ride !== state.chartRide) {
    state.chartRide = section.ride;
    updateChartRange();
  }
  getElement("bumps").querySelectorAll("button").forEach((button, i) => (button.ariaCurrent = String(state.bumps[i] === bump)));
  const file = state.rides.length > 1 && state.chartRide.file;
  const hint = createElement("small", {}, joinParts(file && `Chart of ${file}`, "Select a point on the track or the chart for details."));
  getElement("readout").replaceChildren(...(section ? createReadout(section, file) : [hint]));
  requestDraw();
}

function createReadout(section, file) {
  const { iri, iriLow, iriHigh, classes, surfaceConfidence, speedKmH } = section;
  const roughness = classes.iri
    ? [createElement("b", {}, classes.iri.label), ` IRI ${formatNumber(iri)} m/km (${formatNumber(iriLow)} to ${formatNumber(iriHigh)})`]
    : [createElement("b", {}, "No data:"), ` ${DATA.missingReasons[section.missingReason]}`];
  const certainty = section.isGuess ? "only a guess" : `${Math.min(99, Math.round(100 * surfaceConfidence))}% likely`;
  const surface = classes.surface ? `${classes.surface.label}, ${certainty}` : "Surface unknown";
  const location = joinParts(surface, section.name, `at ${formatDistance(section.startM)}`, speedKmH && `${speedKmH} km/h`, file);
  return [createElement("span", {}, createSwatch(classes.iri), ...roughness), createElement("small", {}, location)];
}

function renderSummary() {
  const { rides, sections } = state;
  const measured = sections.filter(({ iri }) => iri !== null);
  const formatMean = (key) => formatNumber(measured.reduce((sum, row) => sum + row[key] * (row.endM - row.startM), 0) / sumLengthM(measured));
  const figures = [
    [formatMetres(sumLengthM(sections)), "recorded"],
    [formatMetres(sumLengthM(measured)), "measured"],
    measured.length ? [formatMean("iri"), `mean IRI (${formatMean("iriLow")} to ${formatMean("iriHigh")})`] : ["None", "IRI"],
  ];
  getElement("summary").replaceChildren(
    ...figures.map(([value, label]) => createElement("div", {}, createElement("dt", {}, label), createElement("dd", {}, value))),
  );

  const [ride] = rides;
  getElement("endpoint-note").hidden = rides.length > 1;
  const byProblem = [...Map.groupBy(rides.flatMap(({ problems }) => problems), String)].sort((a, b) => b[1].length - a[1].length);
  const problems = byProblem.map(([problem, { length }]) => (rides.length > 1 ? `${formatCount(length, "ride")}: ${problem}` : problem));
  if (rides.length > 1 && problems.length > MAX_LISTED_PROBLEMS) {
    problems.splice(MAX_LISTED_PROBLEMS, Infinity, "Choose a ride to read its other problems.");
  }
  const reasons = [...Map.groupBy(sections, ({ missingReason }) => missingReason)].sort((a, b) => b[1].length - a[1].length);
  getElement("ride-details").textContent =
    rides.length === 1 ? joinParts(ride.file, formatStart(ride), ride.durationS && formatDuration(ride.durationS), `${ride.mode} mode`) : "";
  getElement("problems").replaceChildren(
    ...(measured.length ? [] : [createElement("p", {}, createElement("b", {}, `No roughness: ${DATA.missingReasons[reasons[0][0]]}.`))]),
    ...problems.map((problem) => createElement("p", {}, problem)),
  );
}

function renderBumps() {
  const count = state.rides.reduce((sum, { bumpCount }) => sum + bumpCount, 0);
  const isMeasured = state.sections.some(({ iri }) => iri !== null);
  getElement("bump-note").textContent = count
    ? `${count > state.bumps.length ? `The ${state.bumps.length} strongest of ${formatCount(count, "shock")}` : formatCount(count, "shock")} well above the surrounding vibration. A kerb or a rattling mount looks the same as a pothole.`
    : isMeasured
      ? "No shock was well above the surrounding vibration."
      : "Bumps could not be measured.";
  const createItem = (bump, i) => {
    const onclick = () => {
      map.centreOn(bump.point, 0.8);
      selectSection(bump.section, bump);
      updateChartRange();
      getElement("map-frame").scrollIntoView({ block: "nearest" });
    };
    const title = joinParts(bump.section.name, `at ${formatDistance(bump.alongM)}`);
    const details = joinParts(`${bump.contrast} × the background`, `${bump.speedKmH} km/h`, state.rides.length > 1 && bump.section.ride.file);
    const children = [
      createElement("span", { className: "rank" }, String(i + 1)),
      createElement("span", { className: "bump-details" }, title[0].toUpperCase() + title.slice(1), createElement("small", {}, details)),
      createElement("b", {}, `${formatNumber(bump.peakMS2 / STANDARD_GRAVITY_M_S2)} g`),
    ];
    return createElement("li", {}, createElement("button", { onclick }, ...children));
  };
  getElement("bumps").replaceChildren(...state.bumps.map(createItem));
}

getElement("ride").append(
  new Option(`All ${formatCount(RIDES.length, "ride")}`),
  ...RIDES.map((ride) => new Option(joinParts(formatStart(ride), formatMetres(ride.lengthM), ride.file))),
);
getElement("ride").onchange = ({ target }) => selectRides(target.selectedIndex ? [RIDES[target.selectedIndex - 1]] : RIDES);
for (const button of getElement("colourings").children) button.onclick = () => selectColouring(button.value);
for (const [id, moveMap] of Object.entries({ "zoom-in": () => map.zoomBy(2), "zoom-out": () => map.zoomBy(0.5), "zoom-fit": () => map.fitRides() })) {
  getElement(id).onclick = () => {
    moveMap();
    updateChartRange();
  };
}
selectRides(RIDES);
new ResizeObserver(() => {
  map.updateSize();
  updateChartRange();
}).observe(getElement("map"));

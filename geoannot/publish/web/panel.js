// The side panel, or bottom sheet on a phone: the legend, the filters and the list of repair segments.
"use strict";

const createSwatch = (colour, variant = "") => createElement("i", { className: `swatch ${variant}`, style: { "--colour": colour } });

/** Create the controls. They call `updateView` with the changed keys of the view, and `selectSegment` with a segment. */
function initializePanel(updateView, selectSegment) {
  for (const tab of document.querySelectorAll("[data-tab]")) tab.onclick = () => updateView({ tab: tab.dataset.tab });
  getElement("expand").onclick = () => setPanelExpanded(getElement("expand").ariaExpanded !== "true");

  for (const [value, { name }] of Object.entries(DATA.colourings)) {
    getElement("colourings").append(createElement("button", { value, onclick: () => updateView({ colour: value }) }, name));
  }

  const createChip = (type, name, value, label) =>
    createElement("label", { className: "chip" }, createElement("input", { type, name, value }), label);
  for (const [key, { attribute, classes }] of Object.entries(CLASS_FILTERS)) {
    const presentClasses = classes.filter(({ value }) => sumKilometres((row) => row[attribute] === value));
    getElement(`filter-${key}`).append(...presentClasses.map(({ value, label }) => createChip("checkbox", key, value, label)));
    getElement(`filter-${key}`).hidden = !presentClasses.length;
  }
  for (const value of getClassValues(DATA.colourings.riders)) {
    getElement("filter-riders").append(createChip("radio", "riders", value, value > 1 ? `${value}+` : "Any"));
  }
  getElement("filters").onchange = () => {
    const form = new FormData(getElement("filters"));
    updateView({ class: form.getAll("class"), surface: form.getAll("surface"), riders: Number(form.get("riders")) });
  };
  getElement("clear").onclick = () => updateView({ class: [], surface: [], riders: 1 });

  const items = DATA.repairSegments.map((segment, i) => createSegmentItem(segment, i + 1, () => selectSegment(segment)));
  getElement("repair-segments").append(...items);
  if (!items.length) getElement("worst").replaceChildren(createElement("p", {}, "No stretch has been measured yet."));
}

function setPanelExpanded(isExpanded) {
  Object.assign(getElement("expand"), { ariaExpanded: String(isExpanded), textContent: isExpanded ? "Less" : "More" });
  getElement("panel").classList.toggle("expanded", isExpanded);
}

function createSegmentItem(segment, rank, onclick) {
  const button = createElement(
    "button",
    { onclick },
    createElement("span", { className: "rank" }, String(rank)),
    createElement(
      "span",
      { className: "segment-details" },
      createElement("b", {}, segment.name),
      segment.location && createElement("span", {}, segment.location),
      createElement("span", {}, `${formatMetres(segment.length_m)} · ${segment.assessment}`),
    ),
    createElement(
      "span",
      { className: "segment-iri" },
      createElement("b", {}, formatNumber(segment.iri_m_per_km)),
      createSwatch(findClass(DATA.colourings.iri, segment).colour),
      createElement("span", {}, "m/km"),
    ),
  );
  return createElement("li", {}, button);
}

/** Update the panel to reflect `view` and `highlight`. */
function renderPanel(view, highlight) {
  for (const tab of document.querySelectorAll("[data-tab]")) {
    tab.ariaSelected = String(tab.dataset.tab === view.tab);
    getElement(tab.dataset.tab).classList.toggle("open", tab.dataset.tab === view.tab);
  }
  for (const button of getElement("colourings").children) button.ariaPressed = String(button.value === view.colour);
  for (const input of getElement("filters").querySelectorAll("input")) {
    input.checked = [view[input.name]].flat().map(String).includes(input.value);
  }
  getElement("worst").querySelectorAll("button").forEach((button, i) => {
    button.ariaCurrent = String(DATA.repairSegments[i] === highlight.segment);
  });

  const isFiltered = getFilters(view).length > 0;
  const [filteredKm, totalKm] = [sumKilometres((row) => matchesFilters(view, row)), sumKilometres(() => true)];
  getElement("filtered-length").textContent = isFiltered ? `${formatKilometres(filteredKm)} of ${formatKilometres(totalKm)}` : "";
  getElement("clear").hidden = !isFiltered;
  getElement("filters").classList.toggle("active", isFiltered);
  getElement("scale-note").hidden = view.colour !== "iri";
  renderLegend(view, filteredKm, isFiltered);
}

function renderLegend(view, filteredKm, isFiltered) {
  const colouring = DATA.colourings[view.colour];
  const sumClassKm = (entry) => sumKilometres((row) => matchesFilters(view, row) && findClass(colouring, row) === entry);
  const createItem = (swatch, label, detail, km) =>
    createElement(
      "li",
      { className: km === undefined ? "legend-key" : "" },
      swatch,
      createElement("span", { className: "label" }, label, detail && createElement("small", {}, detail)),
      km !== undefined && createElement("span", { className: "fraction-bar", style: { "--fraction": km / (filteredKm || 1) } }),
      km !== undefined && createElement("span", { className: "km" }, formatKilometres(km)),
    );
  // An ordered scale lists all its classes; the surface legend lists only those present on this map.
  const entries = colouring.classes.filter(({ value }) => view.colour !== "surface" || sumKilometres((row) => row.surface === value));
  const hasUnknown = sumKilometres((row) => !findClass(colouring, row)) > 0;
  const uncertaintyLabel = DATA.uncertaintyLabels[colouring.uncertaintyAttribute];
  const items = [
    ...entries.map((entry) => createItem(createSwatch(entry.colour), entry.label, entry.range, sumClassKm(entry))),
    hasUnknown && createItem(createSwatch(DATA.unmeasuredColour, "thin"), colouring.unknownLabel, "", sumClassKm(undefined)),
    createItem(createSwatch(DATA.unriddenColour, "thin"), isFiltered ? "No data, or filtered out" : "No data"),
    uncertaintyLabel && createItem(createSwatch(FOREGROUND_COLOUR, "dashed"), "Uncertain", uncertaintyLabel),
  ];
  getElement("colouring-description").textContent = colouring.description;
  getElement("classes").replaceChildren(...items.filter(Boolean));
}

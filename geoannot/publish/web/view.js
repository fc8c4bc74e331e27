// The view state, which is stored in the URL fragment.
// The scripts are classic scripts with common globals, because a page on file:// cannot load modules.
"use strict";

const PHONE_MEDIA_QUERY = matchMedia("(max-width: 720px)");

const findClass = (colouring, properties) =>
  colouring.classes.find(({ value }) => value === properties[colouring.attribute]);
const getClassValues = ({ classes }) => classes.map(({ value }) => value);
const sumKilometres = (predicate) => DATA.totals.filter(predicate).reduce((sum, { km }) => sum + km, 0);

// For the URL key of each class filter, the colouring that defines its classes.
const CLASS_FILTERS = { class: DATA.colourings.iri, surface: DATA.colourings.surface };
const DEFAULT_VIEW = {
  colour: ["iri", "surface"].find((key) => sumKilometres((row) => findClass(DATA.colourings[key], row))) ?? "riders",
  class: [],
  surface: [],
  riders: 1,
  tab: "legend",
  edge: "",
};

/** Parse the view from the URL fragment, replacing each invalid value with its default. */
function readView() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const readChoice = (key, choices) => choices.find((choice) => String(choice) === parameters.get(key)) ?? DEFAULT_VIEW[key];
  const readClasses = (key) => getClassValues(CLASS_FILTERS[key]).filter((value) => parameters.get(key)?.split(",").includes(value));
  return {
    colour: readChoice("colour", Object.keys(DATA.colourings)),
    class: readClasses("class"),
    surface: readClasses("surface"),
    riders: readChoice("riders", getClassValues(DATA.colourings.riders)),
    tab: readChoice("tab", ["worst", "about"]),
    edge: parameters.get("edge") ?? "",
  };
}

/** Write `view` to the URL fragment, preserving the key `map`, which MapLibre maintains. */
function writeView(view) {
  const camera = location.hash.slice(1).split("&").filter((parameter) => parameter.startsWith("map="));
  const parameters = Object.keys(DEFAULT_VIEW)
    .filter((key) => String(view[key]) !== String(DEFAULT_VIEW[key]))
    .map((key) => `${key}=${[view[key]].flat().map(encodeURIComponent)}`);
  history.replaceState(history.state, "", `#${[...camera, ...parameters].join("&")}`);
}

/** Return the active filters of `view`, as pairs of a tile attribute and its accepted values. */
function getFilters(view) {
  const { riders } = DATA.colourings;
  const riderClasses = getClassValues(riders).filter((minimum) => minimum >= view.riders);
  return [
    ...Object.entries(CLASS_FILTERS).map(([key, colouring]) => [colouring.attribute, view[key]]),
    [riders.attribute, view.riders > 1 ? riderClasses : []],
  ].filter(([, values]) => values.length);
}

const matchesFilters = (view, properties) => getFilters(view).every(([name, values]) => values.includes(properties[name]));

/** Display `children` in a dialog over the map, or hide the dialog if there are none. */
function setNotice(...children) {
  getElement("notice").replaceChildren(...children);
  getElement("notice").hidden = !children.length;
}

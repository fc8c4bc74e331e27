// Search for a street by name, ignoring case and diacritics.
// Most of this file is spatial grouping and ranking; a search library would replace only about ten lines.
"use strict";

const MAX_MATCHES = 7;
// Bounding boxes with the same name belong to one street if their gap is less than this.
const MAX_STREET_GAP_DEGREES = 0.004;
// Letters that have no Unicode decomposition.
const TRANSLITERATIONS = { ß: "ss", ø: "o", ł: "l", đ: "d", ı: "i", æ: "ae", œ: "oe" };

function normalizeName(name) {
  const unaccented = name.toLowerCase().normalize("NFKD").replace(/\p{M}/gu, "");
  return unaccented.replace(/[ßøłđıæœ]/g, (letter) => TRANSLITERATIONS[letter]).replace(/[^\p{L}\p{N}]+/gu, " ").trim();
}

/** Return each street's `name`, its normalised name as `key`, and its `bounds`. */
function buildStreetIndex() {
  const boxesByName = new Map();
  for (const [name, ...bounds] of DATA.streetNames) {
    const isAdjacent = (box) => [0, 1].every((i) => Math.max(box[i] - bounds[i + 2], bounds[i] - box[i + 2]) < MAX_STREET_GAP_DEGREES);
    const boxes = boxesByName.get(name) ?? [];
    const union = bounds.map((value, i) => (i < 2 ? Math.min : Math.max)(value, ...boxes.filter(isAdjacent).map((box) => box[i])));
    boxesByName.set(name, [...boxes.filter((box) => !isAdjacent(box)), union]);
  }
  return [...boxesByName].flatMap(([name, boxes]) => boxes.map((bounds) => ({ name, key: normalizeName(name), bounds })));
}

/** Return whether an entry of the edge index belongs to `street`. */
function isOnStreet({ name, point }, street) {
  const { bounds } = street;
  return name === street.name && point.every((value, i) => Math.max(bounds[i] - value, value - bounds[i + 2]) < MAX_STREET_GAP_DEGREES / 2);
}

/** Return the `streets` that contain every token of `query`: exact matches, then prefix matches, each by distance from `centre`. */
function findStreets(streets, query, centre) {
  const getMatchRank = ({ key }) => (key === query ? 0 : ` ${key}`.includes(` ${query}`) ? 1 : 2);
  const tokens = query.split(" ");
  return streets
    .filter(({ key }) => tokens.every((token) => key.includes(token)))
    .map((street) => ({ ...street, distanceM: new maplibregl.LngLatBounds(street.bounds).getCenter().distanceTo(centre) }))
    .sort((a, b) => getMatchRank(a) - getMatchRank(b) || a.distanceM - b.distanceM)
    .slice(0, MAX_MATCHES);
}

function initializeSearch(map, selectStreet) {
  const [form, input, list] = ["search", "query", "matches"].map(getElement);
  let streetIndex;
  const createItem = (street) => {
    const onclick = () => {
      input.value = street.name;
      input.blur();
      list.replaceChildren();
      selectStreet(street);
    };
    const distance = createElement("small", {}, `${formatNumber(street.distanceM / 1000)} km away`);
    return createElement("li", {}, createElement("button", { type: "button", onclick }, createElement("span", {}, street.name), distance));
  };
  input.oninput = () => {
    const query = normalizeName(input.value);
    list.replaceChildren();
    if (!query) return selectStreet(null);
    list.append(...findStreets((streetIndex ??= buildStreetIndex()), query, map.getCenter()).map(createItem));
    if (!list.children.length) list.append(createElement("li", { className: "note" }, "No street of that name is on this map."));
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!list.children.length) input.oninput();
    list.querySelector("button")?.click();
  };
  form.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const focusTargets = [input, ...list.querySelectorAll("button")];
    focusTargets.at((focusTargets.indexOf(document.activeElement) + step) % focusTargets.length).focus();
  };
  map.on("mousedown", () => list.replaceChildren());
  map.on("touchstart", () => list.replaceChildren());
}

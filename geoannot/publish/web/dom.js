// The DOM and formatting functions of the map and of the page of rides.
"use strict";

const getElement = (id) => document.getElementById(id);

/** Create an element. `children` are appended as nodes or text, never as HTML, so OSM names cannot inject code. */
function createElement(tag, { style, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
  element.append(...children.filter(Boolean));
  return element;
}

const formatNumber = (value, decimals = 1) =>
  value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
const formatKilometres = (km) => (km < 0.995 ? `${Math.round(km * 1000)} m` : `${formatNumber(km, km < 100 ? 1 : 0)} km`);
const formatMetres = (metres) => formatKilometres(metres / 1000);
const formatCount = (count, noun, plural = `${noun}s`) => `${formatNumber(count, 0)} ${count === 1 ? noun : plural}`;
const formatLabel = (value) => value[0].toUpperCase() + value.slice(1).replaceAll("_", " ");

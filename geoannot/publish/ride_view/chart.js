// The chart along one ride: the IRI with its interval, a strip of the surface, and the bumps.

const CHART_MARGINS_PX = { left: 56, right: 14, top: 24, bottom: 38 };

class DistanceChart {
  #canvas;
  #state;
  /** The first and the last distance along the ride that the chart shows. */
  rangeM = [0, 1];

  /** `onSelect` is called with the section under the pointer, or the one that an arrow key steps to. */
  constructor(canvas, state, { onSelect }) {
    [this.#canvas, this.#state] = [canvas, state];
    canvas.onpointerdown = canvas.onpointermove = ({ offsetX }) => {
      const fraction = (offsetX - CHART_MARGINS_PX.left) / this.#getPlotWidth();
      const [startM, endM] = this.rangeM;
      onSelect(findSection(state.chartRide, startM + Math.min(1, Math.max(0, fraction)) * (endM - startM)));
    };
    canvas.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      const { sections } = state.chartRide;
      if (step) onSelect(sections[sections.indexOf(state.section) + step] ?? state.section ?? sections[0]);
    };
  }

  #getPlotWidth() {
    return this.#canvas.clientWidth - CHART_MARGINS_PX.left - CHART_MARGINS_PX.right;
  }

  draw() {
    const context = resetCanvas(this.#canvas);
    const { chartRide: ride, section: selected, bumps } = this.#state;
    const [startM, endM] = this.rangeM;
    const { left, top } = CHART_MARGINS_PX;
    const [width, bottom] = [this.#getPlotWidth(), this.#canvas.clientHeight - CHART_MARGINS_PX.bottom];
    const sections = ride.sections.filter((section) => section.endM > startM && section.startM < endM);
    const maxIri = ride.sections.reduce((maximum, { iriHigh }) => Math.max(maximum, iriHigh), 8);
    const getX = (alongM) => left + (width * (alongM - startM)) / (endM - startM);
    const getY = (iri) => bottom - (bottom - top) * (iri / maxIri);
    const fillSection = (section, colour, fromY, toY) => {
      const x = Math.floor(getX(section.startM));
      context.fillStyle = colour;
      context.fillRect(x, fromY, Math.max(Math.floor(getX(section.endM)) - x, 1), toY - fromY);
    };

    const hatch = createHatchPattern(context);
    for (const section of sections) {
      if (section.iri === null) fillSection(section, hatch, top, bottom);
      const colour = section.classes.surface?.colour ?? hatch;
      fillSection(section, section.isGuess ? hatch : colour, bottom + 5, bottom + 17);
      if (section.isGuess) fillSection(section, colour, bottom + 13, bottom + 17);
    }
    const measured = sections.filter(({ iri }) => iri !== null).sort((a, b) => a.iri - b.iri);
    for (const section of measured) fillSection(section, "#dde3ea", getY(section.iriHigh), getY(section.iriLow));
    for (const section of measured) fillSection(section, section.classes.iri.colour, getY(section.iri) - 2, getY(section.iri) + 2);

    Object.assign(context, { fillStyle: "#586473", textAlign: "right" });
    context.fillText("IRI", left - 14, 10);
    context.fillText("Surface", left - 6, bottom + 12);
    for (let iri = 0; iri <= maxIri; iri += roundDownToStep(maxIri / 2.5)) {
      context.fillText(iri, left - 6, getY(iri) - 2);
      context.fillRect(left, getY(iri), width, 0.2);
    }
    context.textAlign = "center";
    if (!measured.length) context.fillText("No roughness data", left + width / 2, 10);
    const stepM = roundDownToStep(((endM - startM) * 130) / width);
    for (let alongM = Math.ceil(startM / stepM) * stepM; alongM <= endM && getX(alongM) < left + width - 8; alongM += stepM) {
      context.fillRect(getX(alongM), bottom + 17, 1, 4);
      context.fillText(formatDistance(alongM), getX(alongM), bottom + 29);
    }
    if (selected) {
      context.fillStyle = FOREGROUND_COLOUR;
      context.fillRect(getX((selected.startM + selected.endM) / 2) - 0.75, top - 4, 1.5, bottom - top + 21);
    }
    for (const [i, { section, alongM }] of [...bumps.entries()].reverse()) {
      if (section.ride === ride && alongM >= startM && alongM <= endM) drawPin(context, [getX(alongM), 10], i + 1, 9);
    }
  }
}

function createHatchPattern(context) {
  const tile = createElement("canvas", { width: 6, height: 6 }).getContext("2d");
  Object.assign(tile, { strokeStyle: DATA.unmeasuredColour, lineWidth: 0.7 }).stroke(new Path2D("M0 6L6 0"));
  return context.createPattern(tile.canvas, "repeat");
}

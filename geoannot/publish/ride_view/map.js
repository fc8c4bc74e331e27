// The map, on a 2D canvas. MapLibre would add a megabyte to each page, and require WebGL and a worker.

const MAX_PIXELS_PER_M = 8;
const HIT_RADIUS_PX = 20;
const PIN_RADIUS_PX = 10;
const PIN_OFFSET_PX = 19;

class TrackMap {
  #canvas;
  #state;
  #centre = [0, 0];
  #pixelsPerM = 1;
  #isFitted = true;
  #size = [1, 1];
  #pointers = new Map();
  #dragDistancePx = 0;

  /** `onChange` is called when the user moves the map, and `onSelect` with the clicked section and bump, if any. */
  constructor(canvas, state, { onChange, onSelect }) {
    [this.#canvas, this.#state] = [canvas, state];
    const getPosition = (event) => [event.offsetX, event.offsetY];
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      if (!this.#pointers.size) this.#dragDistancePx = 0;
      this.#pointers.set(event.pointerId, getPosition(event));
    };
    canvas.onpointermove = (event) => {
      if (!this.#pointers.has(event.pointerId)) return;
      this.#movePointer(event.pointerId, getPosition(event));
      onChange();
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onclick = (event) => this.#dragDistancePx < 6 && onSelect(...this.#findTarget(getPosition(event)));
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(2 ** (-event.deltaY / (event.deltaMode ? 10 : 300)), getPosition(event));
      onChange();
    };
    canvas.onkeydown = (event) => {
      const offset = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
      if (!offset) return;
      event.preventDefault();
      this.#panBy(offset);
      onChange();
    };
  }

  /** Fit the selected rides into the map. */
  fitRides() {
    const [west, north, east, south] = mergeBoxes(this.#state.sections.map(({ box }) => box));
    const [width, height] = this.#size;
    const scale = Math.min(Math.max(width - 90, 1) / (east - west), Math.max(height - 130, 1) / (south - north));
    this.#pixelsPerM = Math.min(scale, 2);
    this.#centre = [(west + east) / 2, (north + south) / 2 - 25 / this.#pixelsPerM];
    this.#isFitted = true;
  }

  updateSize() {
    this.#size = [this.#canvas.clientWidth, this.#canvas.clientHeight];
    if (this.#isFitted) this.fitRides();
  }

  zoomBy(factor, position = this.#size.map((size) => size / 2)) {
    const scale = Math.min(Math.max(this.#pixelsPerM * factor, 1e-5), MAX_PIXELS_PER_M);
    this.#centre = this.#centre.map((value, i) => value + (position[i] - this.#size[i] / 2) * (1 / this.#pixelsPerM - 1 / scale));
    [this.#pixelsPerM, this.#isFitted] = [scale, false];
  }

  /** Centre the map on `point`, at a scale of at least `minPixelsPerM`. */
  centreOn(point, minPixelsPerM = 0) {
    [this.#centre, this.#pixelsPerM, this.#isFitted] = [point, Math.max(this.#pixelsPerM, minPixelsPerM), false];
  }

  isVisible({ box }) {
    const [halfWidth, halfHeight] = [this.#size[0] / 2 / this.#pixelsPerM, this.#size[1] / 2 / this.#pixelsPerM];
    const [x, y] = this.#centre;
    return box[0] < x + halfWidth && box[2] > x - halfWidth && box[1] < y + halfHeight && box[3] > y - halfHeight;
  }

  convertToScreen([x, y]) {
    return [(x - this.#centre[0]) * this.#pixelsPerM + this.#size[0] / 2, (y - this.#centre[1]) * this.#pixelsPerM + this.#size[1] / 2];
  }

  draw() {
    const context = Object.assign(resetCanvas(this.#canvas), { lineCap: "round", lineJoin: "round" });
    const { colouring, section: selected, bumps, bump: selectedBump, rides } = this.#state;
    const streets = STREETS.filter((street) => this.isVisible(street));
    const streetWidthPx = Math.min(Math.max(3 * this.#pixelsPerM, 0.5), 3);
    for (const [width, lines] of Map.groupBy(streets, (street) => street.width)) {
      this.#strokeLines(context, lines, DATA.streetColour, width * streetWidthPx);
    }

    const sections = this.#state.sections.filter((section) => this.isVisible(section));
    const byClass = Map.groupBy(sections, ({ classes }) => classes[colouring]);
    // A section without data is thin as well as grey, so that it differs by more than its colour.
    this.#strokeLines(context, byClass.get(undefined) ?? [], DATA.unmeasuredColour, 2);
    this.#strokeLines(context, sections.filter(({ classes }) => classes[colouring]), "#fff", 8);
    for (const entry of DATA[`${colouring}Classes`]) {
      const byGuess = Map.groupBy(byClass.get(entry) ?? [], ({ isGuess }) => isGuess && colouring === "surface");
      this.#strokeLines(context, byGuess.get(false) ?? [], entry.colour, 5);
      context.save();
      Object.assign(context, { lineCap: "butt" }).setLineDash([5, 4]);
      this.#strokeLines(context, byGuess.get(true) ?? [], entry.colour, 3);
      context.restore();
    }
    if (selected) {
      this.#strokeLines(context, [selected], FOREGROUND_COLOUR, 15);
      this.#strokeLines(context, [selected], "#fff", 10);
      this.#strokeLines(context, [selected], selected.classes[colouring]?.colour ?? DATA.unmeasuredColour, 6);
    }
    if (this.#pixelsPerM > 0.08) this.#drawStreetNames(context, streets);
    if (rides.length === 1) {
      drawPin(context, this.convertToScreen(rides[0].sections.at(-1).points.at(-1)), "B", 8, "#586473");
      drawPin(context, this.convertToScreen(rides[0].sections[0].points[0]), "A", 8, "#1d7a4c");
    }
    for (const [i, bump] of [...bumps.entries()].reverse()) {
      const [x, y] = this.convertToScreen(bump.point);
      const colour = bump === selectedBump ? "#a10f45" : FOREGROUND_COLOUR;
      context.fillStyle = colour;
      context.fill(new Path2D(`M${x} ${y}l-5 -13h10z`));
      drawPin(context, [x, y - PIN_OFFSET_PX], i + 1, PIN_RADIUS_PX, colour);
    }
    this.#drawScale(context);
  }

  #panBy(offsetPx) {
    this.#centre = this.#centre.map((value, i) => value - offsetPx[i] / this.#pixelsPerM);
    this.#isFitted = false;
  }

  /** Pan with one pointer, or pinch about the other of two. */
  #movePointer(pointerId, position) {
    const previous = this.#pointers.get(pointerId);
    const other = [...this.#pointers].find(([id]) => id !== pointerId)?.[1];
    const computeDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    this.#pointers.set(pointerId, position);
    this.#dragDistancePx += computeDistance(position, previous);
    if (other) this.zoomBy((computeDistance(position, other) + 1) / (computeDistance(previous, other) + 1), other);
    else this.#panBy(position.map((value, i) => value - previous[i]));
  }

  /** Return the section nearest to the screen position `x`, `y`, and the bump whose pin is there. */
  #findTarget([x, y]) {
    const bump = this.#state.bumps.find(({ point }) => {
      const [pinX, pinY] = this.convertToScreen(point);
      return Math.hypot(x - pinX, y - pinY + PIN_OFFSET_PX) <= PIN_RADIUS_PX + 2;
    });
    if (bump) return [bump.section, bump];
    let [nearest, minDistancePx] = [null, HIT_RADIUS_PX];
    for (const section of this.#state.sections.filter((candidate) => this.isVisible(candidate))) {
      const points = section.points.map((point) => this.convertToScreen(point));
      points.slice(1).forEach(([endX, endY], i) => {
        const [dx, dy, offsetX, offsetY] = [endX - points[i][0], endY - points[i][1], x - points[i][0], y - points[i][1]];
        const fraction = Math.min(1, Math.max(0, (offsetX * dx + offsetY * dy) / (dx * dx + dy * dy) || 0));
        const distancePx = Math.hypot(offsetX - fraction * dx, offsetY - fraction * dy);
        if (distancePx < minDistancePx) [nearest, minDistancePx] = [section, distancePx];
      });
    }
    return [nearest];
  }

  #strokeLines(context, lines, strokeStyle, lineWidth) {
    context.beginPath();
    for (const { points } of lines) {
      context.moveTo(...this.convertToScreen(points[0]));
      for (let i = 1; i < points.length; i++) context.lineTo(...this.convertToScreen(points[i]));
    }
    Object.assign(context, { strokeStyle, lineWidth }).stroke();
  }

  /** Label each name once, beside the first straight segment that is long enough and clear of other labels. */
  #drawStreetNames(context, streets) {
    const labels = new Map();
    Object.assign(context, { fillStyle: "#434c57", strokeStyle: BACKGROUND_COLOUR, lineWidth: 3 });
    for (const { name, points } of streets) {
      for (let i = 1; name && i < points.length && !labels.has(name); i++) {
        const [[x0, y0], [x1, y1]] = [points[i - 1], points[i]].map((point) => this.convertToScreen(point));
        const [x, y, lengthPx] = [(x0 + x1) / 2, (y0 + y1) / 2, Math.hypot(x1 - x0, y1 - y0)];
        if (lengthPx < 25 || x < 30 || y < 60 || x > this.#size[0] - 30 || y > this.#size[1] - 30) continue;
        const radiusPx = context.measureText(name).width / 2;
        const isOverlapping = (other) => Math.hypot(other.x - x, other.y - y) < other.radiusPx + radiusPx;
        if (lengthPx < radiusPx || [...labels.values()].some(isOverlapping)) continue;
        labels.set(name, { x, y, radiusPx });
        context.save();
        context.translate(x, y);
        context.rotate(Math.atan((y1 - y0) / (x1 - x0)));
        context.strokeText(name, 0, -11);
        context.fillText(name, 0, -11);
        context.restore();
      }
    }
  }

  #drawScale(context) {
    const pixelsPerGroundM = this.#pixelsPerM * Math.cosh(this.#centre[1] / EARTH_RADIUS_M);
    const lengthM = roundDownToStep(90 / pixelsPerGroundM);
    Object.assign(context, { fillStyle: "#586473", textAlign: "left" });
    context.fillRect(10, this.#size[1] - 24, lengthM * pixelsPerGroundM, 2);
    context.fillText(formatDistance(lengthM), 10, this.#size[1] - 33);
  }
}

// Paints the timeline's canvases from the server's boxes.
(() => {
  "use strict";
  const { xtrace } = window;
  const SIZES = { gutter: 92, ruler: 22, head: 22, lane: 17, tallestLane: 28, gap: 6 };
  const INK = "#17202e";
  const NAMES = ["card", "sunken", "line", "faint-line", "text", "muted", "accent", "communication"];

  function prepare(canvas) {
    const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    const size = [Math.round(width * ratio), Math.round(height * ratio)];
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    pen.setTransform(ratio, 0, 0, ratio, 0, 0);
    pen.clearRect(0, 0, width, height);
    pen.textBaseline = "middle";
    const colours = Object.fromEntries(NAMES.map((name) => [name, style.getPropertyValue(`--${name}`)]));
    const font = (weight) => (pen.font = `${weight} 11px ${style.fontFamily}`);
    const box = (colour, ...where) => ((pen.fillStyle = colour), pen.fillRect(...where));
    return { pen, width, height, colours, font, box };
  }

  function label(pen, text, x, y, room, mayBeNumber = false) {
    const width = pen.measureText(text).width;
    const number = text.match(/\d{1,4}$/)?.[0] || ""; // what tells siblings apart
    const kept = Math.floor((text.length * (room - 10)) / width) - number.length;
    if (width <= room) pen.fillText(text, x, y);
    else if (kept >= 3 - number.length && kept > 0) pen.fillText(`${text.slice(0, kept)}…${number}`, x, y, room);
    else if (mayBeNumber && pen.measureText(number).width <= room) pen.fillText(number, x, y);
  }

  // Round times, written with just the digits that tell neighbours apart.
  function ticks(from, to, pixels) {
    const least = ((to - from) * 125) / pixels;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    const size = Math.max(Math.abs(from), Math.abs(to));
    const [scale, unit] = size >= 1e6 && step >= 100 ? [1e6, "s"] : size >= 1e3 && step >= 0.1 ? [1e3, "ms"] : [1, "us"];
    const digits = Math.max(0, -Math.floor(Math.log10(step / scale) + 1e-9));
    const format = { minimumFractionDigits: digits, maximumFractionDigits: digits };
    const first = Math.ceil(from / step);
    return Array.from({ length: Math.min(Math.floor(to / step) - first + 1, 100) }, (_, index) => {
      const time = (first + index) * step + 0;
      return [time, `${(time / scale).toLocaleString("en", format)} ${unit}`];
    });
  }

  function paintLane({ pen, width, colours }, lane, toX, y, height, hasLabels) {
    const labels = [];
    for (let index = 0; index < lane.start.length; index++) {
      const start = lane.origin + lane.start[index];
      const [left, right] = [Math.max(toX(start), SIZES.gutter), Math.min(toX(start + lane.length[index]), width)];
      if (right < left) continue;
      const [text, , colour, isCollective] = lane.names[lane.name[index]];
      const isFaded = lane.faded.has(index);
      const isSingle = lane.spans[index] === 1;
      const drawn = Math.max(right - left - (isSingle && right - left > 3 ? 0.7 : 0), 0.8);
      pen.globalAlpha = isFaded ? 0.14 : 0.4 + 0.006 * lane.fill[index];
      pen.fillStyle = colour;
      pen.fillRect(left, y, drawn, height);
      if (isCollective && hasLabels) {
        pen.fillStyle = colours.communication;
        pen.fillRect(left, y + height - 3, drawn, 3);
      }
      // Narrow neighbours of one name share a label.
      const last = labels.at(-1);
      const joins = last?.text === text && last.isFaded === isFaded && left - last.right < 1.5;
      if (joins && (right - left < 60 || !isSingle)) last.right = right;
      else labels.push({ text, colour, left, right, isFaded });
    }
    for (const { text, colour, left, right, isFaded } of hasLabels ? labels : []) {
      if (right - left < 14) continue;
      // A plain ground, as stripes under the letters would hide them.
      Object.assign(pen, { globalAlpha: 0.85, fillStyle: colour });
      if (!isFaded) pen.fillRect(left, y, Math.min(pen.measureText(text).width + 8, right - left - 1), height - 3);
      pen.globalAlpha = isFaded ? 0.55 : 1;
      pen.fillStyle = isFaded ? colours.muted : INK;
      label(pen, text, left + 3, y + height / 2 + 0.5, right - left - 5, lane.kind === "scope" || lane.kind === "step");
    }
    pen.globalAlpha = 1;
  }

  function paintGroup(paint, line, group, top) {
    const { pen, width, colours, font, box } = paint;
    const lanes = line.lanesOf(group);
    font(400);
    lanes.forEach((lane, index) => {
      const y = top + SIZES.head + index * line.laneHeight + 2;
      if (y < 0 || y > paint.height) return;
      pen.fillStyle = colours.muted;
      if (lane.level === 0) label(pen, lane.label, 22, y + line.laneHeight / 2, SIZES.gutter - 26);
      paintLane(paint, lane, (time) => line.toX(time), y, line.laneHeight - 1, true);
      const chosen = line.chosen;
      if (chosen?.group === group.id && chosen.lane === lane.lane) {
        const left = Math.max(line.toX(chosen.start), SIZES.gutter);
        const right = Math.min(line.toX(chosen.start + chosen.length), width + 2);
        Object.assign(pen, { strokeStyle: colours.text, lineWidth: 2 });
        if (right >= left) pen.strokeRect(left, y, Math.max(right - left, 1), line.laneHeight - 1);
      }
    });
    // The heading stays in sight while any of its lanes is.
    const y = Math.min(Math.max(top, SIZES.ruler), top + group.height - SIZES.head);
    box(colours.sunken, 0, y, width, SIZES.head);
    box(colours.line, 0, y, width, 1);
    const middle = y + SIZES.head / 2 + 1;
    pen.fillStyle = colours.muted;
    pen.beginPath();
    const corners = group.isFolded ? [[9, -4], [14, 0], [9, 4]] : [[7, -3], [15, -3], [11, 2]];
    corners.forEach(([x, dy]) => pen.lineTo(x, middle + dy));
    pen.fill();
    const notes = [group.about];
    if (group.data?.leftOut) notes.push(`${group.data.leftOut} quieter threads not shown`);
    if (!group.data && !group.isFolded) notes.push("reading the events…");
    if (group.isCore && group.data?.depth === 0) notes.push("no op has a module, so there are no name-scope tracks");
    label(pen, notes.join("  ·  "), SIZES.gutter + 4, middle, width - SIZES.gutter);
    font(600);
    pen.fillStyle = colours.text;
    label(pen, group.title, 22, middle, SIZES.gutter - 22);
  }

  function paintMain(line) {
    const paint = prepare(line.canvas);
    const { pen, width, height, colours, font, box } = paint;
    const marks = ticks(line.from, line.to, width - SIZES.gutter);
    for (const [time] of marks) box(colours["faint-line"], Math.round(line.toX(time)), 0, 1, height);
    for (const group of line.visibleGroups()) paintGroup(paint, line, group, group.top - line.scroller.scrollTop);
    box(colours.card, 0, 0, width, SIZES.ruler);
    font(400);
    for (const [time, text] of marks) {
      box(colours.line, Math.round(line.toX(time)), 4, 1, SIZES.ruler - 4);
      pen.fillStyle = colours.muted;
      pen.fillText(text, line.toX(time) + 5, SIZES.ruler / 2 + 1);
    }
    if (line.measured) {
      const [left, right] = line.measured.map((time) => line.toX(time)).sort((a, b) => a - b);
      pen.globalAlpha = 0.18;
      box(colours.accent, left, 0, right - left, height);
      pen.globalAlpha = 1;
      box(colours.accent, (left + right) / 2 - 32, 2, 64, SIZES.ruler - 4);
      Object.assign(pen, { fillStyle: "#fff", textAlign: "center" });
      pen.fillText(xtrace.duration(Math.abs(line.measured[1] - line.measured[0])), (left + right) / 2, 12);
      pen.textAlign = "left";
    }
  }

  function paintMinimap(line) {
    const paint = prepare(line.minimap);
    const { pen, width, height, colours, font, box } = paint;
    const [from, to] = line.frame.whole;
    const toX = (time) => SIZES.gutter + ((time - from) / (to - from)) * (width - SIZES.gutter);
    (line.overview || []).forEach(({ lanes }, index, all) => {
      const stripe = (height - 8) / all.length;
      for (const lane of lanes.filter(({ kind }) => kind === "op" || kind === "host")) {
        paintLane(paint, lane, toX, 4 + index * stripe, stripe, false);
      }
    });
    const clamp = (time) => Math.min(Math.max(toX(time), SIZES.gutter + 1), width - 2);
    const [left, right] = [clamp(line.from), clamp(line.to)];
    pen.globalAlpha = 0.68;
    box(colours.card, SIZES.gutter, 0, left - SIZES.gutter, height);
    box(colours.card, right, 0, width - right, height);
    pen.globalAlpha = 1;
    Object.assign(pen, { strokeStyle: colours.accent, lineWidth: 2, fillStyle: colours.muted });
    pen.strokeRect(left, 2, Math.max(right - left, 1), height - 4);
    font(400);
    pen.fillText(`All ${xtrace.duration(to - from)}`, 10, height / 2 + 1);
  }

  xtrace.timelineDraw = { SIZES, paint: (line) => (paintMinimap(line), paintMain(line)) };
})();

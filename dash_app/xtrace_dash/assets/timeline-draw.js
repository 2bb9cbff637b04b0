// Paints the timeline's canvases from the server's boxes.
(() => {
  "use strict";
  const { xtrace } = window;
  const SIZES = { gutter: 92, ruler: 22, head: 22, lane: 17, tallestLane: 28, gap: 6 };
  const INK = "#17202e";
  const NAMES = ["card", "sunken", "line", "faint-line", "text", "muted", "accent", "communication"];
  const PHASES = ["forward", "backward", "recompute", "other"];
  const NARROWEST_MARKER = 6;
  const STRIPE = 3; // of a phase above a module, and of a collective under an op

  function prepare(canvas) {
    const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    const size = [Math.round(width * ratio), Math.round(height * ratio)];
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    pen.setTransform(ratio, 0, 0, ratio, 0, 0);
    pen.clearRect(0, 0, width, height);
    pen.textBaseline = "middle";
    const colours = Object.fromEntries([...NAMES, ...PHASES].map((name) => [name, style.getPropertyValue(`--${name}`)]));
    const font = (weight) => (pen.font = `${weight} 11px ${style.fontFamily}`);
    const box = (colour, ...where) => ((pen.fillStyle = colour), pen.fillRect(...where));
    return { pen, width, height, colours, font, box };
  }

  // The end of a name, such as a number or what follows the last dot, is what tells siblings apart.
  function label(pen, text, x, y, room, mayBeNumber = false) {
    const width = pen.measureText(text).width;
    if (width <= room) return pen.fillText(text, x, y);
    const letters = Math.floor((text.length * (room - 10)) / width);
    const number = text.match(/\d{1,4}$/)?.[0] || "";
    const word = text.match(/\.([^.\s]*[^.\s\d][^.\s]*)$/)?.[1];
    if (word && letters >= 3) {
      const head = text.slice(0, Math.max(letters - word.length, 0));
      return word.length > letters ? label(pen, word, x, y, room, mayBeNumber) : pen.fillText(`${head}…${word}`, x, y, room);
    }
    const kept = letters - number.length;
    if (letters >= 3 && kept > 0) pen.fillText(`${text.slice(0, kept)}…${number}`, x, y, room);
    else if (mayBeNumber && pen.measureText(number).width <= room) pen.fillText(number, x, y);
  }

  // Over time whose events have not arrived, which must not look idle.
  function hatch({ pen, colours }, left, top, width, height) {
    if (width < 1) return;
    pen.save();
    pen.beginPath();
    pen.rect(left, top, width, height);
    pen.clip();
    pen.beginPath();
    for (let x = left - height; x < left + width; x += 8) {
      pen.moveTo(x, top + height);
      pen.lineTo(x + height, top);
    }
    Object.assign(pen, { strokeStyle: colours.muted, lineWidth: 1, globalAlpha: 0.4 });
    pen.stroke();
    pen.restore();
  }

  // Round times, written with just the digits that tell neighbours apart.
  function ticks(from, to, pixels) {
    const least = ((to - from) * 125) / pixels;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    const size = Math.max(Math.abs(from), Math.abs(to));
    // A unit that would need more than four decimals gives way to a smaller one.
    const [scale, unit] = xtrace.timeUnit(Math.max(Math.min(size, step * 1e4), 1));
    const digits = Math.max(0, -Math.floor(Math.log10(step / scale) + 1e-9));
    const format = { minimumFractionDigits: digits, maximumFractionDigits: digits };
    const first = Math.ceil(from / step);
    return Array.from({ length: Math.min(Math.floor(to / step) - first + 1, 100) }, (_, index) => {
      const time = (first + index) * step + 0;
      return [time, `${(time / scale).toLocaleString("en", format)} ${unit}`];
    });
  }

  function paintLane(paint, lane, toX, y, height, hasLabels) {
    const { pen, width, colours, box } = paint;
    const labels = [];
    for (let index = 0; index < lane.start.length; index++) {
      const start = lane.origin + lane.start[index];
      const [left, right] = [Math.max(toX(start), SIZES.gutter), Math.min(toX(start + lane.length[index]), width)];
      if (right < left) continue;
      const [text, module, colour, isCollective, phase] = lane.names[lane.name[index]];
      const isSingle = lane.spans[index] === 1;
      const hasSeam = isSingle && right - left > 3 && !lane.pieces.has(index);
      const drawn = Math.max(right - left - (hasSeam ? 0.7 : 0), 0.8);
      // Matches among mostly other spans are a bar as high as their share of the time, so that a rare one stays small.
      const lit = lane.lit.get(index);
      const isFaded = lane.faded.has(index) || lit != null;
      pen.globalAlpha = isFaded ? 0.14 : 0.4 + 0.006 * lane.fill[index];
      box(lit == null ? colour : colours.muted, left, y, drawn, height);
      if (isCollective && hasLabels && lit == null) box(colours.communication, left, y + height - STRIPE, drawn, STRIPE);
      if (lane.kind === "scope" && lit == null) {
        box(colours[phase], left, y, drawn, STRIPE);
        box(colours.card, left, y + STRIPE, drawn, 0.6); // a module may have the phase's colour
      }
      if (lit != null) {
        const high = height * Math.max(lit / 100, 1 / 6);
        pen.globalAlpha = 1;
        box(colours.accent, left, y + height - high, drawn, high);
        continue;
      }
      if (text == null) continue;
      // Narrow neighbours of one name share a label, and so do pieces of a pass that only slivers part.
      const isSame = (other) => other?.text === text && other.module === module && other.isFaded === isFaded;
      if (labels.at(-1)?.right - labels.at(-1)?.left < 3 && isSame(labels.at(-2))) labels.pop();
      const last = labels.at(-1);
      const isPiece = lane.pieces.has(index) && last?.phase === phase;
      if (isSame(last) && left - last.right < 4 && (right - left < 60 || !isSingle || isPiece)) {
        Object.assign(last, { right, phase: last.phase === phase ? phase : "" });
      } else labels.push({ text, module, phase, colour, left, right, isFaded });
    }
    if (hasLabels) paintLabels(paint, lane, labels, y, height);
    pen.globalAlpha = 1;
  }

  function paintLabels({ pen, colours }, lane, labels, y, height) {
    const inset = lane.kind === "scope" ? STRIPE + 0.6 : 0;
    for (const { text, phase, colour, left, right, isFaded } of labels) {
      const room = right - left - 5;
      if (room < 9) continue;
      const full = `${text} · ${phase}`;
      const shown = inset && phase && phase !== "other" && pen.measureText(full).width <= room ? full : text;
      // A plain ground, as stripes under the letters would hide them.
      const ground = Math.min(pen.measureText(shown).width + 8, room + 4);
      Object.assign(pen, { globalAlpha: 0.85, fillStyle: colour });
      if (!isFaded) pen.fillRect(left, y + inset, ground, height - (inset || STRIPE));
      pen.globalAlpha = isFaded ? 0.7 : 1;
      pen.fillStyle = isFaded ? colours.muted : INK;
      label(pen, shown, left + 3, y + (height + inset) / 2 + 0.5, room, lane.kind === "scope" || lane.kind === "step");
    }
  }

  function paintIdle({ pen, width, colours }, line, idle, middle) {
    Object.assign(pen, { fillStyle: colours.muted, textAlign: "center" });
    idle.start.forEach((offset, index) => {
      const start = idle.origin + offset;
      const [left, right] = [Math.max(line.toX(start), SIZES.gutter), Math.min(line.toX(start + idle.length[index]), width)];
      if (right - left > 80) pen.fillText(`idle ${xtrace.duration(idle.length[index])}`, (left + right) / 2, middle);
    });
    pen.textAlign = "left";
  }

  // A pass is outlined from end to end, with what others ran between its pieces veiled.
  function paintChosen({ pen, width, colours, box }, line, { start, length, pieces }, y, height) {
    const toX = (time) => Math.min(Math.max(line.toX(time), SIZES.gutter), width + 2);
    if (start + length < line.from || start > line.to) return;
    pen.globalAlpha = 0.75;
    pieces.slice(1).forEach(([next], before) => {
      const left = toX(pieces[before][1]);
      box(colours.card, left, y, toX(next) - left, height);
    });
    Object.assign(pen, { strokeStyle: colours.text, lineWidth: 2, globalAlpha: 1 });
    pen.strokeRect(toX(start), y, Math.max(toX(start + length) - toX(start), 1), height);
  }

  function paintGroup(paint, line, group, top) {
    const { pen, width, colours, font, box } = paint;
    const { chosen } = line.choice;
    font(400);
    line.lanesOf(group).forEach((lane, index) => {
      const [y, height] = [top + SIZES.head + index * line.laneHeight + 2, line.laneHeight - 1];
      if (y < 0 || y > paint.height) return;
      pen.fillStyle = colours.muted;
      if (lane.level === 0) label(pen, lane.label, 22, y + line.laneHeight / 2, SIZES.gutter - 26);
      paintLane(paint, lane, (time) => line.toX(time), y, height, true);
      if (group.data.idle && line.isOn(group.data.idle, lane)) paintIdle(paint, line, group.data.idle, y + height / 2 + 0.5);
      if (chosen?.group === group.id && line.isOn(chosen, lane)) paintChosen(paint, line, chosen, y, height);
    });
    const unknown = group.isFolded ? [] : line.loader.unknownTimes(group);
    for (const [from, to] of unknown) {
      hatch(paint, line.toX(from), top + SIZES.head, line.toX(to) - line.toX(from), group.height - SIZES.head);
    }
    // The heading stays in sight while any of its lanes is.
    const y = Math.min(Math.max(top, SIZES.ruler), top + group.height - SIZES.head);
    box(colours.sunken, 0, y, width, SIZES.head);
    box(colours.line, 0, y, width, 1);
    if (group === line.anchor.group && line.groups.length > 1) box(colours.accent, 0, y, 3, SIZES.head); // where N and P are
    const middle = y + SIZES.head / 2 + 1;
    pen.fillStyle = colours.muted;
    pen.beginPath();
    const corners = group.isFolded ? [[9, -4], [14, 0], [9, 4]] : [[7, -3], [15, -3], [11, 2]];
    corners.forEach(([x, dy]) => pen.lineTo(x, middle + dy));
    pen.fill();
    const notes = [group.about];
    if (group.data?.leftOut) notes.push(`${group.data.leftOut} quieter threads not shown`);
    if (unknown.length && line.loader.error) notes.push("the hatched time is not loaded");
    else if (unknown.length && !group.data) notes.push("reading the events…");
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
    if (!line.loader.overview) hatch(paint, SIZES.gutter, 0, width - SIZES.gutter, height);
    line.loader.overview?.forEach(({ lanes }, index, all) => {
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
    const wide = Math.max(right - left, NARROWEST_MARKER);
    pen.strokeRect((left + right - wide) / 2, 2, wide, height - 4);
    font(400);
    pen.fillText(`All ${xtrace.duration(to - from)}`, 10, height / 2 + 1);
  }

  xtrace.timelineDraw = { SIZES, PHASES, paint: (line) => (paintMinimap(line), paintMain(line)) };
})();

// Draws the first view's figures, an icicle and stacked bars, from their Plotly descriptions.
// Plotly itself takes longer to load than all the rest of that view.
(() => {
  "use strict";
  const { xtrace } = window;
  const FONT = "11px";
  const LINE = 14;
  const PATH_BAR = 22;
  const LEAST_COLUMN = 72;
  const ESCAPES = { "&lt;": "<", "&gt;": ">", "&amp;": "&", "&#36;": "$" };
  const drawn = new WeakMap(); // for each host, the figure and the size that it shows

  function shape(tag, attributes, ...children) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  }

  const box = (x, y, width, height, fill) => shape("path", { d: `M${x} ${y}h${width}v${height}h${-width}z`, fill });
  const label = (x, y, text, more = {}) => shape("text", { x, y, ...more }, text);
  const plain = (markup) => markup.replace(/<\/?b>/g, "").replace(/&(lt|gt|amp|#36);/g, (code) => ESCAPES[code]);

  function part(kind, hover, changes, ...children) {
    const made = shape("g", { class: kind, "data-go": JSON.stringify(changes) }, ...children);
    return Object.assign(made, { hover });
  }

  function treeOf(trace) {
    const nodes = new Map();
    trace.ids.forEach((id, at) => {
      const parent = nodes.get(trace.parents[at]); // which comes before its children
      nodes.set(id, { at, parent, children: [], size: 0, path: trace.customdata[at] });
      parent?.children.push(nodes.get(id));
      for (let node = nodes.get(id); node; node = node.parent) node.size += trace.values[at];
    });
    return nodes.get(trace.level) || nodes.values().next().value;
  }

  function icicle({ data: [trace] }, width, height) {
    const top = treeOf(trace);
    const levels = Math.max(Math.min(trace.maxdepth, Math.floor(width / LEAST_COLUMN)), 2);
    const column = width / levels;
    const chosen = xtrace.state().node;
    const parts = [];

    function add(kind, { at, path }, x, y, wide, tall) {
      const outline = box(x + 0.5, y + 0.5, wide - 1, Math.max(tall - 1, 0.5), trace.marker.colors[at]);
      if (path && path === chosen && path !== top.path) outline.classList.add("chosen");
      const room = wide - 8;
      const amount = plain(trace.text[at]);
      const fits = (text) => xtrace.textWidth(text, FONT) <= room;
      const name = xtrace.fitName(path.split("/").at(-1) || "All", room, FONT);
      const lines = [name, [amount, amount.split(" · ")[0]].find(fits)].filter(Boolean).slice(0, Math.floor(tall / LINE));
      const first = y + tall / 2 - (LINE * (lines.length - 1)) / 2 + 4;
      const node = path === chosen ? path.split("/").slice(0, -1).join("/") : path;
      const texts = lines.map((line, row) => label(x + 4, first + LINE * row, line, { fill: trace.textfont.color }));
      parts.push(part(kind, trace.hovertext[at], { node }, outline, ...texts));
    }

    function walk(node, level, y, tall) {
      add("slice", node, level * column, y, column, tall);
      for (const child of level + 1 < levels ? [...node.children].sort((a, b) => b.size - a.size) : []) {
        const share = (tall * child.size) / (node.size || 1);
        walk(child, level + 1, y, share);
        y += share;
      }
    }

    const above = [];
    for (let node = top.parent; node; node = node.parent) above.unshift(node);
    above.forEach((node, at) => add("pathbar", node, (at * width) / above.length, 0, width / above.length, PATH_BAR - 2));
    const start = above.length ? PATH_BAR : 0;
    walk(top, 0, start, height - start);
    return parts;
  }

  function bars({ data, layout }, width, height, key) {
    const names = data[0].x;
    const sums = names.map((_, at) => data.reduce((sum, trace) => sum + (trace.y[at] || 0), 0));
    const most = Math.max(...sums) || 1;
    const power = 10 ** Math.floor(Math.log10(most / 2));
    const stride = power * [5, 2, 1].find((digit) => digit * power <= most / 2);
    const ticks = Array.from({ length: Math.floor(most / stride) + 1 }, (_, at) => Number((at * stride).toPrecision(3)));
    const tickText = (value) => `${value}${layout.yaxis.ticksuffix}`;
    const left = Math.max(...ticks.map((value) => xtrace.textWidth(tickText(value), FONT))) + 8;
    const title = layout.xaxis.title.text === key ? "" : layout.xaxis.title.text; // else the card's says it
    const base = height - LINE * (title ? 2 : 1) - 2;
    const toY = (value) => base - ((base - 7) * value) / most;
    const slot = (width - left) / names.length;
    const middle = (at) => left + slot * (at + 0.5);
    const parts = ticks.flatMap((value) => [
      shape("line", { x1: left, x2: width, y1: toY(value), y2: toY(value) }),
      label(left - 4, toY(value) + 4, tickText(value), { class: "tick", "text-anchor": "end" }),
    ]);
    const widest = Math.max(...names.map((name) => xtrace.textWidth(name, FONT)));
    const every = Math.ceil((widest + 6) / slot);
    const tallest = sums.indexOf(Math.max(...sums)); // which always has its label
    names.forEach((name, at) => {
      const wide = slot * (1 - layout.bargap);
      let sum = 0;
      for (const { y, marker, hovertext } of data.filter((trace) => trace.y[at] != null)) {
        const bar = box(middle(at) - wide / 2, toY(sum + y[at]), wide, toY(sum) - toY(sum + y[at]), marker.color);
        bar.setAttribute("opacity", marker.opacity?.[at] ?? 1);
        bar.classList.toggle("outlined", Boolean(marker.pattern));
        parts.push(part("point", hovertext[at], { [key]: name }, bar));
        sum += y[at];
      }
      const x = Math.min(middle(at), width - widest / 2);
      if ((at - tallest) % every === 0) parts.push(label(x, base + LINE, name, { class: "tick", "text-anchor": "middle" }));
    });
    const centred = { class: "tick", "text-anchor": "middle" };
    for (const { x, text } of layout.annotations || []) parts.push(label(middle(x), base - 4, text, centred));
    if (title) parts.push(label(width / 2, height - 3, xtrace.fitName(title, width, "10px"), { ...centred, "font-size": 10 }));
    return parts;
  }

  function showHover(host, { target, clientX, clientY }) {
    const layer = host.querySelector(".hoverlayer");
    const hover = target.closest("g")?.hover;
    if (!hover) return layer.replaceChildren();
    const [first, ...rest] = hover.split("<br>").map(plain);
    const lines = [xtrace.element("b", {}, first), ...rest.map((line) => xtrace.element("div", {}, line))];
    const tip = xtrace.element("div", { className: "hovertext" }, ...lines);
    layer.replaceChildren(tip);
    tip.style.left = `${Math.max(Math.min(clientX + 12, innerWidth - tip.offsetWidth - 4), 0)}px`;
    tip.style.top = `${Math.min(clientY + 12, innerHeight - tip.offsetHeight - 4)}px`;
  }

  function draw(host) {
    if (!host.isConnected) return resizing.unobserve(host);
    const { sketch, click } = host.dataset;
    const { clientWidth: width, clientHeight: height } = host;
    const last = drawn.get(host);
    if (!sketch || !width || (last?.sketch === sketch && last.width === width && last.height === height)) return;
    drawn.set(host, { sketch, width, height });
    const figure = JSON.parse(sketch);
    const parts = (figure.data[0].type === "icicle" ? icicle : bars)(figure, width, height, click);
    const layer = xtrace.element("div", { className: "hoverlayer" });
    host.replaceChildren(shape("svg", { class: "sketch", width, height }, ...parts), layer);
    host.onpointermove = (event) => showHover(host, event);
    host.onpointerleave = () => layer.replaceChildren();
  }

  // Observing anew has the browser call back once it has laid the page out anyway.
  const resizing = new ResizeObserver((entries) => entries.forEach(({ target }) => draw(target)));
  const seen = new WeakMap();
  new MutationObserver(() => {
    for (const host of document.querySelectorAll("[data-sketch]")) {
      if (seen.get(host) === host.dataset.sketch) continue;
      seen.set(host, host.dataset.sketch);
      resizing.unobserve(host);
      resizing.observe(host);
    }
  }).observe(document.body, { childList: true, subtree: true, attributeFilter: ["data-sketch"] });
})();

// What surrounds the timeline's canvas: the toolbar, the legend, the tooltip and the chosen span's details.
(() => {
  "use strict";
  const { xtrace } = window;
  const make = xtrace.element;
  const HELP = "Drag pans, Ctrl+scroll or W and S zoom, a click or Enter chooses, N and P go through the cores.";
  const MORE_HELP =
    "Shift+drag zooms to a range. A double click or F fits a span, and 0 fits all. " +
    "Comma and full stop choose the previous and the next span.";

  const button = (text, title, onclick, name = "") => make("button", { className: `button small ${name}`, title, onclick }, text);
  const swatch = (colour) => make("span", { className: "swatch", style: `background:${colour}` });

  function legend() {
    const entry = (kind, text, colour = kind) =>
      make("span", {}, make("i", { className: kind, style: `--mark:var(--${colour})` }), text);
    return make(
      "div",
      { className: "timeline-legend" },
      make("span", { className: "hint", title: `${HELP} ${MORE_HELP}` }, HELP),
      ...xtrace.timelineDraw.PHASES.map((phase) => entry("over", phase, phase)),
      entry("under", "collective", "communication"),
      entry("share", "share that matches", "accent"),
      entry("hatched", "not loaded", "muted"),
    );
  }

  // The time that comes first is the one that the panel calls its duration.
  function times({ kind, spans, fill, lit, length, duration = length, uncut = length, pieces }, sameLength) {
    const differ = (one, other) => Math.abs(one - other) > sameLength * Math.max(one, other);
    const [drawn, counted] = [length, duration].map((time) => xtrace.duration(time));
    if (spans > 1) {
      const crowd = `and others: ${spans.toLocaleString("en")} spans cover ${fill}% of ${drawn}`;
      return lit == null ? [crowd] : [crowd, `Those that match cover ${lit < 0.01 ? "under 0.01" : lit}%`];
    }
    if (kind === "scope") return pieces ? [`${counted} pass in ${pieces} pieces`, `This piece: ${drawn}`] : [`${counted} pass`];
    if (kind === "step") return [`${counted} until its last op ends`];
    const hasTwoClocks = kind === "op" && differ(uncut, duration);
    return [
      hasTwoClocks ? `${counted} by the device's clock` : counted,
      hasTwoClocks && `Drawn as ${xtrace.duration(uncut)} by the trace's clock`,
      differ(kind === "op" ? uncut : duration, length) && "Drawn shorter, since the next span on this lane overlaps it",
    ].filter(Boolean);
  }

  xtrace.TimelinePanel = class {
    constructor(line) {
      this.line = line;
      this.input = make("input", { placeholder: "Search; * is anything  /", spellcheck: false, ariaLabel: "Search the timeline" });
      this.found = make("span", { className: "hint found", role: "status" });
      this.status = make("span", { className: "hint status-line" });
      this.range = make("span", { className: "number range" });
      this.levels = make("span", { className: "number levels" });
      this.tooltip = make("div", { className: "tooltip", hidden: true });
      this.details = make("div", { className: "span-details" });
      this.failure = make("div", { className: "timeline-failure", role: "alert" });
      this.legend = legend();
      this.toolbar = make(
        "div",
        { className: "card-head" },
        make("div", { className: "search" }, this.input),
        button("‹", "Previous match (Shift+Enter)", () => line.choice.findNext(false)),
        button("›", "Next match (Enter)", () => line.choice.findNext(true)),
        this.found,
        this.status,
        make("span", { className: "label" }, "Module levels"),
        button("−", "Fewer levels", () => line.setLevels(line.shownLevels - 1), "fewer"),
        this.levels,
        button("+", "More levels", () => line.setLevels(line.shownLevels + 1), "more"),
        make("span", { className: "label" }, "Window"),
        button("−", "Zoom out (-)", () => line.zoom(2), "zoom-out"),
        this.range,
        button("+", "Zoom in (+)", () => line.zoom(0.5), "zoom-in"),
        button("Fit all", "Key 0", () => line.jumpHome(), "fit"),
      );
      this.input.oninput = () => line.search(this.input.value.trim());
      this.input.onkeydown = ({ key, shiftKey }) => {
        if (key === "Enter") line.choice.findNext(!shiftKey);
        if (key === "Escape") line.canvas.focus({ preventScroll: true });
      };
      this.showSpan(null);
    }

    update() {
      const { line } = this;
      this.range.textContent = xtrace.duration(line.to - line.from);
      this.levels.textContent = `${line.shownLevels} of ${line.depth}`;
      this.found.textContent = line.choice.found;
      this.failure.textContent = line.loader.error || line.choice.error;
      const resolution = line.isMerged() ? "Spans narrower than a pixel are merged; zoom in for single ops." : "";
      this.status.textContent = this.status.title = resolution;
      this.showTooltip();
    }

    // Only the pointer's place is kept, since keys and replies change what lies under it.
    point(event) {
      this.pointer = event && { x: event.clientX, y: event.clientY };
      this.showTooltip();
    }
    get onCanvas() {
      const { left, top, height } = this.line.canvas.getBoundingClientRect();
      return this.pointer && this.pointer.y - top < height ? [this.pointer.x - left, this.pointer.y - top] : null;
    }
    get pointed() {
      return this.onCanvas && this.line.at(...this.onCanvas);
    }
    get pointedTime() {
      return this.onCanvas?.[0] >= xtrace.timelineDraw.SIZES.gutter ? this.line.toTime(this.onCanvas[0]) : undefined;
    }

    showTooltip() {
      const { line, tooltip, pointer, pointed: hit } = this;
      tooltip.hidden = !hit?.name;
      line.canvas.style.cursor = hit ? "pointer" : "";
      if (tooltip.hidden) return;
      const [text, module] = hit.name[0] == null ? line.loader.nameOf(hit) : hit.name;
      const [, , colour, isCollective, phase] = hit.name;
      const tags = [phase === "other" ? "other phase" : phase, isCollective && "collective"].filter(Boolean);
      tooltip.replaceChildren(
        make("b", {}, swatch(colour), text),
        tags.length ? make("span", { className: "path" }, ` ${tags.join(", ")}`) : "",
        ...times(hit, line.frame.sameLength).map((sentence) => make("div", {}, sentence)),
        module && module !== text ? make("div", { className: "path" }, module) : "",
      );
      const left = Math.max(Math.min(pointer.x + 14, innerWidth - tooltip.offsetWidth - 8), 0);
      const fitsBelow = pointer.y + tooltip.offsetHeight + 24 < innerHeight;
      const top = fitsBelow ? pointer.y + 16 : pointer.y - tooltip.offsetHeight - 10;
      Object.assign(tooltip.style, { left: `${left}px`, top: `${top}px` });
    }

    showSpan(span) {
      this.details.hidden = !span;
      if (!span) return this.details.replaceChildren();
      const sections = span.sections.map(([title, facts]) =>
        make(
          "dl",
          {},
          make("h3", {}, title),
          ...facts.flatMap(([name, value]) => [make("dt", {}, name), make("dd", { title: value }, value)]),
        ),
      );
      const head = make(
        "div",
        { className: "card-head" },
        make("h2", {}, swatch(span.colour), span.title),
        make("span", { className: "hint" }, span.kind),
        span.op ? button("Open op", "Its members, neighbours, HLO and Python stack", () => xtrace.go(span.op)) : null,
        button("Fit", "Key F", () => this.line.choice.fit()),
        span.module ? button("Filter to module", span.module, () => xtrace.go({ module: span.filter })) : null,
        span.module ? button("Open module", span.module, () => xtrace.go({ view: "modules", node: span.module })) : null,
        button("Close", "Esc", () => this.line.choice.chooseBox(null)),
      );
      this.details.replaceChildren(head, make("div", { className: "sections" }, ...sections));
    }
  };
})();

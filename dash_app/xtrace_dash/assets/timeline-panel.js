// What surrounds the timeline's canvas: the toolbar, the tooltip and the chosen span's details.
(() => {
  "use strict";
  const { xtrace } = window;
  const make = xtrace.element;
  const HELP =
    "Drag to pan. Ctrl+scroll, W and S zoom. Shift+drag zooms to a range. Click for details, " +
    "double-click to fit. N and P go through the cores. 0 fits all.";

  const button = (text, title, onclick, name = "") => make("button", { className: `button small ${name}`, title, onclick }, text);
  const swatch = (colour) => make("span", { className: "swatch", style: `background:${colour}` });

  xtrace.TimelinePanel = class {
    constructor(line) {
      this.line = line;
      this.input = make("input", { placeholder: "Search ops and modules  /", value: line.text, spellcheck: false });
      this.found = make("span", { className: "hint found" });
      this.status = make("span", { className: "hint status-line" });
      this.range = make("span", { className: "number range" });
      this.levels = make("span", { className: "number levels" });
      this.tooltip = make("div", { className: "tooltip", hidden: true });
      this.details = make("div", { className: "span-details" });
      this.toolbar = make(
        "div",
        { className: "card-head" },
        make("div", { className: "search" }, this.input),
        button("‹", "Previous match (Shift+Enter)", () => line.findNext(false)),
        button("›", "Next match (Enter)", () => line.findNext(true)),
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
        button("Fit all", "Key 0", () => line.show(...line.frame.home), "fit"),
      );
      this.input.oninput = () => {
        this.found.textContent = "";
        line.search(this.input.value.trim());
      };
      this.input.onkeydown = ({ key, shiftKey }) => {
        if (key === "Enter") line.findNext(!shiftKey);
        if (key === "Escape") this.input.blur();
      };
      this.showSpan(null);
    }

    update() {
      const { line } = this;
      this.range.textContent = xtrace.duration(line.to - line.from);
      this.levels.textContent = `${line.shownLevels} of ${line.depth}`;
      this.status.classList.toggle("error", Boolean(line.error));
      const resolution = line.isMerged() ? "Spans narrower than a pixel are merged; zoom in for single ops." : "";
      this.status.textContent = this.status.title = line.error || resolution;
    }

    hover(hit, event) {
      const { line, tooltip } = this;
      this.pointedTime = hit?.time;
      tooltip.hidden = !hit?.name;
      line.canvas.style.cursor = hit?.name || hit?.isHeading ? "pointer" : "";
      if (tooltip.hidden) return;
      const [text, module, colour] = hit.name;
      const time = xtrace.duration(hit.length);
      const about = hit.spans > 1 ? `and others: ${hit.spans.toLocaleString("en")} spans cover ${hit.fill}% of ${time}` : time;
      tooltip.replaceChildren(
        make("b", {}, swatch(colour), text),
        make("div", {}, about),
        module && module !== text ? make("div", { className: "path" }, module) : "",
      );
      const left = Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 8);
      const fitsBelow = event.clientY + tooltip.offsetHeight + 24 < innerHeight;
      const top = fitsBelow ? event.clientY + 16 : event.clientY - tooltip.offsetHeight - 10;
      Object.assign(tooltip.style, { left: `${left}px`, top: `${top}px` });
    }

    showSpan(span) {
      this.details.classList.toggle("empty", !span);
      if (!span) return this.details.replaceChildren(HELP);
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
        button("Fit", "Key F", () => this.line.fit(span.start, span.length)),
        span.module ? button("Filter to module", span.module, () => xtrace.go({ module: span.pattern })) : null,
        span.module ? button("Open module", span.module, () => xtrace.go({ view: "modules", node: span.module })) : null,
        button("Close", "Esc", () => this.line.choose(null)),
      );
      this.details.replaceChildren(head, make("div", { className: "sections" }, ...sections));
    }
  };
})();

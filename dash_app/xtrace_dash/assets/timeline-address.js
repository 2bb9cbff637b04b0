// Keeps the user's place in the address: the window, the cores in view, the search and the chosen span.
(() => {
  "use strict";
  const { xtrace } = window;
  const PAGE_KEYS = ["view", "run", "core", "step", "phase", "module", "program", "series"];
  const PLACE_KEYS = ["t", "top", "folded", "levels", "q", "span", "away"];
  const FIRST_LEVELS = 6;
  const SAVE_AFTER_MS = 200; // browsers limit how often a page may change its address
  const part = (keys, state = xtrace.state()) => JSON.stringify(keys.map((key) => state[key] || ""));

  xtrace.TimelineAddress = class {
    constructor(line, signal) {
      Object.assign(this, { line, page: part(PAGE_KEYS) });
      const moved = () => line.isLive && part(PLACE_KEYS) !== this.saved && this.restore();
      window.addEventListener("xtrace-address", moved, { signal });
      // A click or a key may leave the page before the timer has run.
      for (const type of ["pointerdown", "keydown"]) {
        window.addEventListener(type, (event) => event.repeat || this.save(), { capture: true, signal });
      }
    }

    // False from a change of view, run or filter until the timeline that was asked for replaces this one.
    get isOfThisPage() {
      return part(PAGE_KEYS) === this.page;
    }

    restore() {
      const { line } = this;
      const { t = "", top = "", folded = "", levels, q = "", span = "", away } = xtrace.state();
      const times = t.split(",").map(Number);
      const hasWindow = times.length === 2 && times.every(Number.isFinite) && times[0] < times[1];
      const [id, offset] = top.split(",");
      this.saved = part(PLACE_KEYS);
      line.anchor = line.group(id)
        ? { group: line.group(id), offset: Math.max(Number(offset) || 0, 0) }
        : { group: line.groups[0], offset: 0 };
      line.scrolled = line.scroller.scrollTop;
      for (const group of line.groups) group.isFolded = folded.split(",").includes(group.id);
      line.levels = /^\d+$/.test(levels) ? Number(levels) : FIRST_LEVELS;
      line.text = line.panel.input.value = q;
      line.choice.found = "";
      line.show(...(hasWindow ? times : line.frame.home));
      line.choice.follow(span, { hasWindow, hasTop: Boolean(line.group(id)), isAway: Boolean(away) });
    }

    saveSoon() {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.save(), SAVE_AFTER_MS);
    }

    // A move that the back button undoes.
    jump(move) {
      this.save();
      const { from, to } = this.line;
      move();
      this.save({ replace: from === this.line.from && to === this.line.to });
    }

    save({ replace = true } = {}) {
      const { line } = this;
      if (!line.isLive) return;
      const times = [line.from, line.to];
      const isHome = times.every((time, end) => Math.abs(time - line.frame.home[end]) <= (line.to - line.from) * 1e-6);
      const [{ group }, offset, span] = [line.anchor, Math.round(line.anchor.offset), line.choice.link];
      const place = {
        t: isHome ? "" : times.map((time) => Number(time.toFixed(6))).join(","),
        top: offset ? `${group.id},${offset}` : group !== line.groups[0] || span ? group.id : "",
        folded: line.groups.filter(({ isFolded }) => isFolded).map(({ id }) => id).join(","),
        levels: line.levels === FIRST_LEVELS ? "" : String(line.levels),
        q: line.text,
        span,
        away: line.choice.isScrolledAway ? "1" : "", // or a link would scroll back to the span
      };
      this.saved = part(PLACE_KEYS, place);
      xtrace.go(place, { replace });
    }
  };
})();

// The timeline's state. It asks the server for the groups in sight, one request at a time, and
// meanwhile stretches the boxes that it has.
(() => {
  "use strict";
  const { xtrace } = window;
  const make = xtrace.element;
  const PIXELS_PER_COLUMN = 1.5;
  const NARROWEST_US = 0.002;
  const MINIMAP_CORES = 8;
  const ROOM_FOR_PANELS = 240;
  const FIRST_LEVELS = 6;
  const sizes = () => xtrace.timelineDraw.SIZES;

  class Timeline {
    constructor(host, frame) {
      const state = xtrace.state();
      const asked = (state.t || "").split(",").map(Number);
      Object.assign(this, { host, frame, groups: frame.groups, depth: 0, text: state.q || "", chosen: null });
      this.levels = /^\d+$/.test(state.levels) ? Number(state.levels) : FIRST_LEVELS;
      this.canvas = make("canvas", { className: "lanes" });
      this.minimap = make("canvas", { className: "minimap" });
      this.spacer = make("div");
      this.scroller = make("div", { className: "scroller", onscroll: () => this.changed() }, this.canvas, this.spacer);
      this.panel = new xtrace.TimelinePanel(this);
      const { toolbar, details, tooltip } = this.panel;
      host.replaceChildren(make("section", { className: "card" }, toolbar, this.minimap, this.scroller, details, tooltip));
      this.stopper = new AbortController();
      this.resizing = new ResizeObserver(() => this.changed());
      this.resizing.observe(this.scroller);
      window.addEventListener("xtrace-theme", () => this.changed(), { signal: this.stopper.signal });
      xtrace.timelineInput(this, this.stopper.signal);
      this.show(...(asked.length === 2 && asked[0] < asked[1] ? asked : frame.home));
    }

    stop() {
      this.stopper.abort();
      this.resizing.disconnect();
    }

    get isLive() {
      return !this.stopper.signal.aborted && xtrace.view() === "timeline";
    }
    get pixels() {
      return Math.max(this.scroller.clientWidth - sizes().gutter, 1);
    }
    get shownLevels() {
      return Math.min(this.levels, this.depth);
    }
    toX(time) {
      return sizes().gutter + ((time - this.from) / (this.to - this.from)) * this.pixels;
    }
    toTime(x) {
      return this.from + ((x - sizes().gutter) / this.pixels) * (this.to - this.from);
    }
    lanesOf(group) {
      return group.isFolded ? [] : group.data?.lanes || [];
    }
    isMerged() {
      return this.visibleGroups().some((group) => this.lanesOf(group).some((lane) => lane.isMerged));
    }

    visibleGroups(margin = 0) {
      const top = this.scroller.scrollTop - margin;
      const bottom = top + this.scroller.clientHeight + 2 * margin;
      return this.groups.filter((group) => group.top < bottom && group.top + group.height > top);
    }

    show(from, to) {
      const [first, last] = this.frame.bounds;
      const width = Math.min(Math.max(to - from, NARROWEST_US, Math.abs(last) * 1e-12), last - first);
      this.from = Math.min(Math.max((from + to - width) / 2, first), last - width);
      this.to = this.from + width;
      this.changed();
    }
    zoom(factor, around = (this.from + this.to) / 2) {
      if (factor < 1 && this.to - this.from <= NARROWEST_US * 1.01) return;
      this.show(around + (this.from - around) * factor, around + (this.to - around) * factor);
    }
    pan(share) {
      this.show(this.from + share * (this.to - this.from), this.to + share * (this.to - this.from));
    }
    fit(start, length, margin = 0.05) {
      this.show(start - margin * length, start + (1 + margin) * length);
    }
    search(text) {
      this.text = text;
      this.changed();
    }
    setLevels(levels) {
      this.levels = Math.min(Math.max(levels, 0), this.depth);
      this.changed();
    }

    changed() {
      const { ruler, head, lane: least, tallestLane, gap } = sizes();
      const usual = this.groups.find((group) => group.isCore && group.data)?.data.lanes.length || 6;
      const count = (group) => group.data?.lanes.length ?? (group.isCore ? usual : 1);
      // Few lanes grow into the room that they would leave empty beside the details.
      const room = this.host.clientHeight - ROOM_FOR_PANELS - this.groups.length * (head + gap);
      const all = this.groups.reduce((sum, group) => sum + count(group), 0);
      const lane = (this.laneHeight = Math.min(Math.max(Math.floor(room / all), least), tallestLane));
      let top = ruler;
      for (const group of this.groups) {
        const lanes = group.isFolded ? 0 : count(group);
        Object.assign(group, { top, height: head + lanes * lane + (lanes ? gap : 0) });
        top += group.height;
      }
      this.canvas.style.height = `${this.scroller.clientHeight}px`;
      this.spacer.style.height = `${Math.max(top - this.scroller.clientHeight, 0)}px`;
      this.painting ||= requestAnimationFrame(() => {
        this.painting = 0;
        xtrace.timelineDraw.paint(this);
        this.panel.update();
      });
      clearTimeout(this.saving);
      this.saving = setTimeout(() => this.save(), 200);
      this.load();
    }

    save() {
      if (!this.isLive || document.getElementById("progress").className) return;
      const slack = (this.to - this.from) * 1e-6;
      const isHome = [this.from, this.to].every((time, end) => Math.abs(time - this.frame.home[end]) <= slack);
      const t = isHome ? "" : [this.from, this.to].map((time) => Number(time.toFixed(6))).join(",");
      xtrace.go({ t, q: this.text, levels: this.levels === FIRST_LEVELS ? "" : String(this.levels) }, { replace: true });
    }

    async window(groups, from, to, levels) {
      const columns = Math.ceil(this.pixels / PIXELS_PER_COLUMN);
      const ids = groups.map((group) => group.id).join(",");
      const { origin, names, groups: found } = await xtrace.fetch("window", { from, to, columns, levels, groups: ids, q: this.text });
      for (const lane of Object.values(found).flatMap((group) => group.lanes)) {
        Object.assign(lane, { origin, names, faded: new Set(lane.faded), isMerged: lane.spans.some((spans) => spans > 1) });
      }
      return found;
    }

    async load() {
      if (this.isLoading || !this.isLive) return;
      const wish = JSON.stringify([this.from, this.to, this.pixels, this.levels, this.text]);
      const stale = this.visibleGroups(100).filter((group) => !group.isFolded && group.wish !== wish);
      const overviewWish = JSON.stringify([this.pixels, this.text]);
      const isSettled = !stale.length && this.overviewWish === overviewWish;
      this.host.dataset.settled = isSettled;
      if (isSettled) return;
      this.isLoading = true;
      try {
        if (stale.length) {
          stale.forEach((group) => (group.wish = wish));
          const found = await this.window(stale, this.from, this.to, this.levels);
          stale.forEach((group) => (group.data = found[group.id]));
          this.depth = Math.max(this.depth, ...stale.map((group) => group.data?.depth || 0));
          this.error = "";
        } else {
          this.overviewWish = overviewWish;
          const cores = this.groups.filter((group) => group.isCore);
          const shown = (cores.length ? cores : this.groups).slice(0, MINIMAP_CORES);
          this.overview = Object.values(await this.window(shown, ...this.frame.whole, 0));
        }
      } catch (error) {
        this.error = error.message;
      }
      this.isLoading = false;
      this.changed();
    }

    // What is under a point of the canvas: a heading, a box, or just a time.
    at(x, y) {
      const { ruler, head, gutter } = sizes();
      const down = y + this.scroller.scrollTop;
      const group = this.groups.find(({ top, height }) => top <= down && down < top + height);
      if (!group || y < ruler) return null;
      if (down < group.top + head || y < ruler + head) return { group, isHeading: true };
      const lane = this.lanesOf(group)[Math.floor((down - group.top - head - 2) / this.laneHeight)];
      const time = this.toTime(x);
      if (!lane || x < gutter) return null;
      let [best, nearest] = [-1, this.toTime(x + 2) - time];
      lane.start.forEach((start, index) => {
        const distance = Math.max(lane.origin + start - time, time - lane.origin - start - lane.length[index], 0);
        if (distance <= nearest) [best, nearest] = [index, distance];
      });
      if (best < 0) return { time };
      const [start, length, row, spans, fill] = ["start", "length", "row", "spans", "fill"].map((key) => lane[key][best]);
      return { time, group, lane: lane.lane, name: lane.names[lane.name[best]], start: lane.origin + start, length, row, spans, fill };
    }

    async ask(route, extra, use) {
      const turn = (this.turn = {});
      try {
        const reply = await xtrace.fetch(route, extra);
        if (turn === this.turn) use(reply);
      } catch (error) {
        this.error = error.message;
        this.changed();
      }
    }

    click(hit) {
      if (hit?.isHeading) {
        hit.group.isFolded = !hit.group.isFolded;
        this.changed();
      } else if (hit?.name) {
        this.ask("span", { group: hit.group.id, lane: hit.lane, row: hit.row }, (span) => this.choose(span));
      } else this.choose(null);
    }

    choose(span) {
      this.chosen = span;
      this.panel.showSpan(span);
      this.changed();
    }

    findNext(forward) {
      if (!this.text) return;
      const { group, lane, row } = this.chosen || {};
      this.ask("match", { q: this.text, group, lane, row, back: forward ? "" : 1 }, ({ span, number, of }) => {
        const found = span && this.groups.find(({ id }) => id === span.group);
        this.panel.found.textContent = found ? `${number} of ${of} on ${found.title.toLowerCase()}` : "No match";
        if (!found) return;
        found.isFolded = false;
        this.levels = Math.max(this.levels, (span.level ?? -1) + 1);
        this.choose(span);
        const [left, right] = [this.toX(span.start), this.toX(span.start + span.length)];
        if (right - left < 24 || right - left > this.pixels) this.fit(span.start, span.length, 3);
        else if (span.start < this.from || span.start + span.length > this.to) {
          this.pan((span.start + span.length / 2 - this.from) / (this.to - this.from) - 0.5);
        }
        const below = found.top - this.scroller.scrollTop;
        if (below < 0 || below + found.height > this.scroller.clientHeight) this.scroller.scrollTop = found.top - sizes().ruler;
      });
    }

    scrollToNext(direction) {
      const tops = this.groups.map((group) => group.top - sizes().ruler);
      const now = this.scroller.scrollTop;
      const next = direction > 0 ? tops.find((top) => top > now + 1) : tops.findLast((top) => top < now - 1);
      this.scroller.scrollTop = next ?? now;
    }
  }

  let source = null;
  new MutationObserver(() => {
    const host = document.querySelector("[data-timeline]");
    if ((host?.dataset.timeline ?? null) === source && (!host || host === xtrace.timeline.host)) return;
    xtrace.timeline?.stop();
    // React may hand our element to another view, without knowing what we put in it.
    xtrace.timeline?.canvas.closest("section").remove();
    source = host?.dataset.timeline ?? null;
    xtrace.timeline = host && new Timeline(host, JSON.parse(source));
  }).observe(document.body, { childList: true, subtree: true, attributeFilter: ["data-timeline"] });
})();

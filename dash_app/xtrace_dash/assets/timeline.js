// The timeline's window and layout. The other timeline-*.js load, draw, choose and keep the address.
(() => {
  "use strict";
  const { xtrace } = window;
  const make = xtrace.element;
  const NARROWEST_US = 0.002;
  const ROOM_FOR_PANELS = 260;
  const REACH_PIXELS = 2; // how far beside a box the pointer still hits it
  const LABEL = "Timeline. Arrows pan, W and S zoom, N and P go through the cores, and Enter chooses a span.";
  const sizes = () => xtrace.timelineDraw.SIZES;

  class Timeline {
    constructor(host, frame) {
      Object.assign(this, { host, frame, groups: frame.groups, depth: 0, scrolled: 0 });
      this.canvas = make("canvas", { className: "lanes", tabIndex: 0, role: "application", ariaLabel: LABEL });
      this.minimap = make("canvas", { className: "minimap", role: "img", ariaLabel: "The whole run, with the window marked" });
      this.spacer = make("div");
      this.scroller = make("div", { className: "scroller", onscroll: () => this.changed() }, this.canvas, this.spacer);
      this.stopper = new AbortController();
      this.loader = new xtrace.TimelineLoader(this);
      this.choice = new xtrace.TimelineChoice(this);
      this.panel = new xtrace.TimelinePanel(this);
      this.address = new xtrace.TimelineAddress(this, this.stopper.signal);
      const { toolbar, failure, details, legend, tooltip } = this.panel;
      const parts = [toolbar, failure, this.minimap, this.scroller, details, legend, tooltip];
      host.replaceChildren(make("section", { className: "card" }, ...parts));
      this.resizing = new ResizeObserver(() => this.changed());
      this.resizing.observe(this.scroller);
      window.addEventListener("xtrace-theme", () => this.changed(), { signal: this.stopper.signal });
      xtrace.timelineInput(this, this.stopper.signal);
      this.address.restore();
    }

    stop() {
      this.stopper.abort();
      this.resizing.disconnect();
    }

    get isLive() {
      return !this.stopper.signal.aborted && this.address.isOfThisPage;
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
    group(id) {
      return this.groups.find((group) => group.id === id);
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

    // Those with a lane in sight. The last cores cannot scroll to the top, so the anchor says which is first.
    groupsInSight() {
      const { ruler, head, lane } = sizes();
      const [top, { clientHeight }] = [this.scroller.scrollTop + ruler + head + lane, this.scroller];
      return this.groups
        .slice(this.groups.indexOf(this.anchor.group))
        .filter((group) => !group.isFolded && group.top + group.height > top)
        .filter((group) => group.top + head < this.scroller.scrollTop + clientHeight);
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
    jumpTo({ start, length }) {
      this.address.jump(() => this.fit(start, length));
    }
    jumpHome() {
      this.address.jump(() => this.show(...this.frame.home));
    }
    search(text) {
      this.text = text;
      this.choice.searchAnew();
      this.changed();
    }
    setLevels(levels) {
      this.levels = Math.min(Math.max(levels, 0), this.depth);
      this.changed();
    }

    changed() {
      this.layOut();
      this.painting ||= requestAnimationFrame(() => {
        this.painting = 0;
        xtrace.timelineDraw.paint(this);
        this.panel.update();
      });
      this.address.saveSoon();
      this.loader.load();
    }

    // Groups change in height as they load, so the scroll position is kept as a group and an offset in it.
    layOut() {
      const { ruler, head, lane: least, tallestLane, gap } = sizes();
      const { scroller } = this;
      if (scroller.scrollTop !== this.scrolled) {
        this.anchorAt(scroller.scrollTop);
        this.wantedLane = null;
      }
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
      this.canvas.style.height = `${scroller.clientHeight}px`;
      this.spacer.style.height = `${Math.max(top - scroller.clientHeight, 0)}px`;
      const anchored = () => this.anchor.group.top - ruler + this.anchor.offset;
      if (this.wantedLane) this.anchorAtWantedLane(Math.min(anchored(), Math.max(top - scroller.clientHeight, 0)));
      if (Math.abs(scroller.scrollTop - anchored()) >= 1) scroller.scrollTop = anchored();
      this.scrolled = scroller.scrollTop;
    }

    anchorAt(scrolled) {
      const down = scrolled + sizes().ruler;
      const group = this.groups.findLast(({ top }) => top <= down + 1) || this.groups[0];
      this.anchor = { group, offset: Math.max(down - group.top, 0) };
    }

    // Where a span's lane is, or would be if its group had loaded, and the scroll positions that show it.
    laneOf(span) {
      const { ruler, head, gap } = sizes();
      const group = this.group(span.group);
      const index = this.lanesOf(group).findIndex((lane) => this.isOn(span, lane));
      const y = group.top + head + Math.max(index, 0) * this.laneHeight;
      return { group, isKnown: index >= 0, least: y + this.laneHeight + gap - this.scroller.clientHeight, most: y - ruler - head };
    }

    showsLaneOf(span) {
      const { isKnown, least, most } = this.laneOf(span);
      const { scrollTop } = this.scroller;
      return isKnown && least - this.laneHeight <= scrollTop && scrollTop <= most + this.laneHeight;
    }

    anchorAtWantedLane(scrolled) {
      const { span, isNear } = this.wantedLane;
      const { group, isKnown, least, most } = this.laneOf(span);
      if (most < scrolled || least > scrolled) {
        this.anchorAt(isNear && least > scrolled ? least : Math.max(group.top - sizes().ruler, least));
      }
      if (isKnown) this.wantedLane = null;
    }

    // Idle gaps have no lane of their own, and lie on the first of the ops.
    isOn(span, lane) {
      return span.lane < 0 ? lane.kind === "op" && lane.level === 0 : span.lane === lane.lane;
    }

    // What is under a point of the canvas: a heading, a box, or an idle gap.
    at(x, y) {
      const { ruler, head, gutter } = sizes();
      const down = y + this.scroller.scrollTop;
      const group = this.groups.find(({ top, height }) => top <= down && down < top + height);
      if (!group || y < ruler) return null;
      if (down < group.top + head || y < ruler + head) return { group, isHeading: true };
      const lane = this.lanesOf(group)[Math.floor((down - group.top - head - 2) / this.laneHeight)];
      if (!lane || x < gutter) return null;
      const time = this.toTime(x);
      const reach = this.toTime(x + REACH_PIXELS) - time;
      return this.nearest(group, lane, time, reach) || (group.data.idle && this.nearest(group, group.data.idle, time, 0));
    }

    // The box of a lane that is nearest to a time, if any is within reach.
    nearest(group, lane, time, reach, skipsFaded = false) {
      let best = -1;
      lane.start.forEach((start, index) => {
        const distance = Math.max(lane.origin + start - time, time - lane.origin - start - lane.length[index], 0);
        if (distance <= reach && !(skipsFaded && lane.faded.has(index))) [best, reach] = [index, distance];
      });
      if (best < 0) return null;
      const box = { group, lane: lane.lane, kind: lane.kind, name: lane.names[lane.name[best]], distance: reach };
      for (const key of ["length", "row", "spans", "fill"]) box[key] = lane[key][best];
      for (const key of ["duration", "uncut", "pieces", "lit"]) box[key] = lane[key].get(best);
      return { ...box, start: lane.origin + lane.start[best] };
    }

    click(hit) {
      if (!hit?.isHeading) return this.choice.chooseBox(hit);
      hit.group.isFolded = !hit.group.isFolded;
      this.changed();
    }

    scrollToNext(direction) {
      const { group, offset } = this.anchor;
      const next = this.groups[this.groups.indexOf(group) + (direction < 0 && offset >= 1 ? 0 : direction)];
      this.anchor = { group: next || group, offset: 0 };
      this.wantedLane = null;
      this.changed();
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

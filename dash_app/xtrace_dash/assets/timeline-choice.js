// The chosen span, and what moves the choice: clicks, keys, search and links. Each press waits for the one before.
(() => {
  "use strict";
  const { xtrace } = window;
  const LEAST_PIXELS = 24; // a match that is narrower is zoomed into
  const placeOf = ({ group, lane, row } = {}) => ({ group, lane, row });

  xtrace.TimelineChoice = class {
    constructor(line) {
      Object.assign(this, { line, chosen: null, found: "", error: "", waiting: 0, queue: Promise.resolve(), turn: {} });
    }

    get isBusy() {
      return this.waiting > 0;
    }
    get isInView() {
      const { chosen, line } = this;
      return Boolean(chosen) && this.overlaps(chosen) && line.visibleGroups().includes(line.group(chosen.group));
    }
    get isScrolledAway() {
      const { chosen, line } = this;
      if (this.linked) return this.isLinkedAway;
      return Boolean(chosen) && !line.wantedLane && !line.showsLaneOf(chosen);
    }
    overlaps({ start, length }) {
      return start <= this.line.to && start + length >= this.line.from;
    }

    // Runs `task` after those before it, and again until the server answers or `forget` is called.
    enqueue(task) {
      const { line, turn } = this;
      const isWanted = () => turn === this.turn && line.isLive;
      const ask = async (route, extra) => {
        const reply = await xtrace.fetch(route, extra);
        if (!isWanted()) throw new Error("The reply is no longer wanted.");
        return reply;
      };
      const run = async () => {
        for (let failures = 0; isWanted(); failures++) {
          const error = await task(ask).then(() => "", ({ message }) => `${message} Trying again…`);
          if (!isWanted()) return;
          this.error = error;
          if (!error) this.waiting--;
          line.changed();
          if (!error) return;
          await xtrace.TimelineLoader.wait(failures);
        }
      };
      this.waiting++;
      line.host.dataset.settled = false;
      this.queue = this.queue.then(run);
    }

    forget() {
      Object.assign(this, { turn: {}, waiting: 0, queue: Promise.resolve(), error: "", found: "", linked: "" });
    }

    searchAnew() {
      const { linked } = this;
      if (!linked) this.forget();
      Object.assign(this, { found: "", continues: false });
    }

    choose(span, reveal = null) {
      const { line } = this;
      Object.assign(this, { chosen: span, continues: true, linked: "" });
      line.panel.showSpan(span);
      if (span && reveal) {
        line.group(span.group).isFolded = false;
        line.levels = Math.max(line.levels, (span.level ?? -1) + 1);
      }
      line.wantedLane = span && reveal && { span, ...reveal };
      line.changed();
    }

    chooseBox(box) {
      this.forget();
      if (!box) return this.choose(null);
      this.enqueue(async (ask) => this.choose(await ask("span", placeOf({ ...box, group: box.group.id })), { isNear: true }));
    }

    // What the pointer is on, or else the op in the middle of the first core in sight.
    chooseInView() {
      this.found = "";
      this.enqueue((ask) => this.takeInView(ask));
    }

    async takeInView(ask) {
      const { line } = this;
      await line.loader.loading;
      const box = line.panel.pointed?.name ? line.panel.pointed : this.middleOp();
      if (box) this.choose(await ask("span", placeOf({ ...box, group: box.group.id })), { isNear: true });
    }

    middleOp() {
      const { line } = this;
      const [middle, reach] = [(line.from + line.to) / 2, (line.to - line.from) / 2];
      for (const [kind, skipsFaded] of [["op", true], ["op", false], ["host", false]]) {
        for (const group of line.groupsInSight()) {
          const innermostFirst = line.lanesOf(group).filter((lane) => lane.kind === kind).reverse();
          const boxes = innermostFirst.map((lane) => line.nearest(group, lane, middle, reach, skipsFaded)).filter(Boolean);
          if (boxes.length) return boxes.sort((a, b) => a.distance - b.distance)[0];
        }
      }
      return null;
    }

    step(by) {
      this.found = "";
      this.enqueue(async (ask) => {
        if (!this.isInView) return this.takeInView(ask);
        const span = await ask("span", { ...placeOf(this.chosen), by });
        this.choose(span, { isNear: true });
        this.panTo(span);
      });
    }

    fit() {
      this.enqueue(async () => this.chosen && this.line.jumpTo(this.chosen));
    }

    panTo({ start, length }) {
      const { line } = this;
      if (start >= line.from && start + length <= line.to) return;
      line.pan((start + length / 2 - line.from) / (line.to - line.from) - 0.5);
    }

    zoomTo(span) {
      const { line } = this;
      const pixels = line.toX(span.start + span.length) - line.toX(span.start);
      if (pixels < LEAST_PIXELS || pixels > line.pixels) line.fit(span.start, span.length, span.pieces.length ? 0.5 : 3);
      else this.panTo(span);
    }

    // Goes on from the chosen span while that is in view, and otherwise starts with what is.
    findNext(forward, link = null) {
      const { line } = this;
      if (!line.text) return;
      this.enqueue(async (ask) => {
        const sight = { from: line.from, to: line.to, groups: line.groupsInSight().map(({ id }) => id).join(",") };
        const start = this.continues && this.isInView ? placeOf(this.chosen) : sight;
        const { span, number, of, isFilteredOut } = await ask("match", { q: line.text, ...start, back: forward ? "" : 1 });
        const [at, all] = [number, of].map((count) => count?.toLocaleString("en"));
        const none = isFilteredOut ? "No match under these filters, though the run has some" : "No match";
        this.found = span ? `${at} of ${all} on ${line.group(span.group).title.toLowerCase()}` : none;
        this.linked = "";
        if (!span) return;
        const move = () => {
          this.choose(span, {});
          if (!(link?.hasWindow && this.overlaps(span))) this.zoomTo(span);
        };
        link ? move() : line.address.jump(move);
      });
    }

    // As the address has it. The start is there to notice a link that was made for another capture.
    get link() {
      const { chosen } = this;
      return this.linked || (chosen ? [chosen.group, chosen.lane, chosen.row, chosen.start.toFixed(3)].join(",") : "");
    }

    follow(link, { hasWindow, hasTop, isAway }) {
      const { line } = this;
      if (link === this.link) return;
      this.chooseBox(null);
      this.isLinkedAway = isAway;
      if (link === "match" && line.text) {
        this.linked = link;
        return this.findNext(true, { hasWindow });
      }
      const [, idleGroup] = link.match(/^gap,([\w-]+)$/) || [];
      if (line.group(idleGroup)) {
        this.linked = link;
        const sight = { groups: idleGroup, from: line.from, to: line.to };
        return this.enqueue(async (ask) => this.choose((await ask("gap", sight)).span, { isNear: true }));
      }
      const [, group, lane, row, start] = link.match(/^([\w-]+),(-?\d+),(\d+),(-?[\d.]+)$/) || [];
      if (!line.group(group)) return; // as under a filter on other cores
      this.linked = link;
      this.enqueue(async (ask) => {
        const { span } = await ask("linked", { group, lane, row });
        const isSame = span?.start.toFixed(3) === start;
        if (!isSame) this.found = "The linked span is not in this run";
        this.choose(isSame ? span : null, isAway ? null : { isNear: hasTop });
        if (isSame && !isAway) line.host.scrollIntoView({ block: "nearest" }); // as a phone's page scrolls too
        if (isSame && !hasWindow && !hasTop) this.zoomTo(span);
      });
    }
  };
})();

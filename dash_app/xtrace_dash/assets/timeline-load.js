// Asks the server for the groups in sight, one request at a time, and again after a failure.
(() => {
  "use strict";
  const { xtrace } = window;
  const PIXELS_PER_COLUMN = 1.5;
  const MINIMAP_CORES = 8;
  const [FIRST_WAIT_MS, LONGEST_WAIT_MS] = [500, 4000];

  function unpack(lane, origin, names) {
    for (const key of ["duration", "uncut", "pieces", "lit"]) {
      const [boxes, values] = lane[key] || [[], []];
      lane[key] = new Map(boxes.map((box, index) => [box, values[index]]));
    }
    Object.assign(lane, { origin, names, faded: new Set(lane.faded), isMerged: lane.spans.some((spans) => spans > 1) });
  }

  xtrace.TimelineLoader = class {
    static wait = (failures) => new Promise((done) => setTimeout(done, Math.min(FIRST_WAIT_MS * 2 ** failures, LONGEST_WAIT_MS)));

    constructor(line) {
      Object.assign(this, { line, error: "", failures: 0, loading: null, overview: null });
    }

    // The parts of the window about which the group's last reply says nothing.
    unknownTimes({ data }) {
      const { from, to } = this.line;
      const parts = data ? [[from, Math.min(data.from, to)], [Math.max(data.to, from), to]] : [[from, to]];
      return parts.filter(([start, end]) => start < end);
    }

    // A crowded window comes without the names of its narrowest boxes.
    nameOf({ group, lane, row }) {
      const key = [group.id, lane, row].join();
      if (this.named?.key === key) return this.named.name;
      this.naming ||= xtrace
        .fetch("span", { group: group.id, lane, row })
        .then(({ title, module }) => (this.named = { key, name: [title, module] }))
        .catch(() => xtrace.TimelineLoader.wait(Infinity))
        .finally(() => {
          this.naming = null;
          if (this.line.isLive) this.line.panel.showTooltip();
        });
      return ["…", ""];
    }

    load() {
      const { line } = this;
      const wish = JSON.stringify([line.from, line.to, line.pixels, line.levels, line.text]);
      const stale = line.visibleGroups(100).filter((group) => !group.isFolded && group.wish !== wish);
      const overviewWish = JSON.stringify([line.pixels, line.text]);
      const isLoaded = !stale.length && this.overviewWish === overviewWish;
      line.host.dataset.settled = isLoaded && !line.choice.isBusy;
      if (this.loading || !line.isLive) return;
      if (isLoaded) this.error = "";
      else this.loading = this.attempt(stale.length ? this.loadGroups(stale, wish) : this.loadOverview(overviewWish));
    }

    async attempt(request) {
      try {
        await request;
        Object.assign(this, { error: "", failures: 0 });
      } catch (error) {
        this.error = `${error.message} Trying again…`;
        this.line.changed();
        await xtrace.TimelineLoader.wait(this.failures++);
      }
      this.loading = null;
      this.line.changed();
    }

    async loadGroups(groups, wish) {
      const { line } = this;
      const { from, to } = line;
      const found = await this.window(groups, from, to, line.levels);
      for (const group of groups.filter(({ id }) => found[id])) {
        Object.assign(group, { wish, data: { ...found[group.id], from, to } });
        line.depth = Math.max(line.depth, group.data.depth);
      }
    }

    async loadOverview(wish) {
      const { groups, frame } = this.line;
      const cores = groups.filter((group) => group.isCore);
      const shown = (cores.length ? cores : groups).slice(0, MINIMAP_CORES);
      this.overview = Object.values(await this.window(shown, ...frame.whole, 0));
      this.overviewWish = wish;
    }

    async window(groups, from, to, levels) {
      const columns = Math.ceil(this.line.pixels / PIXELS_PER_COLUMN);
      const ids = groups.map((group) => group.id).join(",");
      const reply = await xtrace.fetch("window", { from, to, columns, levels, groups: ids, q: this.line.text });
      for (const { lanes, idle } of Object.values(reply.groups)) {
        for (const lane of idle ? [...lanes, idle] : lanes) unpack(lane, reply.origin, reply.names);
      }
      return reply.groups;
    }
  };
})();

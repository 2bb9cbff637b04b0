// Makes a tree of the flat table of modules: folding, search, and sorting among siblings.
(() => {
  "use strict";
  const { xtrace } = window;
  const FIRST_ROWS = 16; // open the heaviest modules until about this many rows show
  const parentOf = (path) => path.slice(0, Math.max(path.lastIndexOf("/"), 0));
  const ancestors = (path) => (parentOf(path) ? [...ancestors(parentOf(path)), parentOf(path)] : []);
  let api = null;
  let rows = [];
  let known = new Set();
  let children = new Map();
  let open = new Set();
  let text = "";
  let onTheWay = new Set(); // the ancestors of what the search found
  let leadsToMatch = new Set(); // those of them that have not been folded since

  const matches = (path) => text !== "" && path.toLowerCase().includes(text) && !parentOf(path).toLowerCase().includes(text);
  const isOpen = (path) => open.has(path) || leadsToMatch.has(path);

  function refresh() {
    if (!api || api.isDestroyed()) return;
    api.onFilterChanged();
    api.refreshCells({ columns: ["module"], force: true });
    const button = document.getElementById("tree-expand");
    if (button) button.firstChild.nodeValue = isAllOpen() ? "Collapse all" : "Expand all";
  }

  const isAllOpen = () => [...children.keys()].every((path) => !path || open.has(path));

  function openHeaviest() {
    let shown = children.get("")?.length || 0;
    for (const { module } of [...rows].sort((a, b) => b.time_share - a.time_share || a.depth - b.depth)) {
      if (shown >= FIRST_ROWS) break;
      if (children.has(module) && ancestors(module).every((path) => open.has(path))) {
        open.add(module);
        shown += children.get(module).length;
      }
    }
  }

  function search(typed) {
    text = typed.trim().toLowerCase();
    onTheWay = new Set([...children.values()].flat().filter(matches).flatMap(ancestors));
    leadsToMatch = new Set(onTheWay);
  }

  // Filtering is the first that we hear of new rows, and it comes before they are drawn.
  function adoptRows() {
    rows = api.getGridOption("rowData");
    [known, children] = [new Set(rows), new Map()];
    for (const { module } of rows) {
      if (!children.has(parentOf(module))) children.set(parentOf(module), []);
      children.get(parentOf(module)).push(module);
    }
    open = new Set([...open].filter((path) => children.has(path))); // stays under a new filter
    openHeaviest();
    search(text); // which stays too, as does its field
    setTimeout(xtrace.tree.reveal);
  }

  function toggle(path, wanted = !isOpen(path)) {
    if (wanted) open.add(path);
    else [open, leadsToMatch].forEach((set) => set.delete(path));
    refresh();
  }

  xtrace.tree = {
    matches,
    isOpen,
    hasChildren: (path) => children.has(path),
    isChosen: (path) => path === xtrace.state().node,

    reveal() {
      const path = xtrace.state().node || "";
      ancestors(path).forEach((above) => open.add(above));
      refresh();
      const node = api && !api.isDestroyed() && api.getRowNode(path);
      if (node?.displayed) api.ensureNodeVisible(node);
    },

    attach(params) {
      api = params.api;
      return true;
    },

    shows({ data }) {
      const { module } = data;
      if (!known.has(data)) adoptRows();
      const isFound = !text || module.toLowerCase().includes(text) || onTheWay.has(module);
      return isFound && ancestors(module).every(isOpen);
    },

    // The grid has sorted all rows as one list. Keep that order among siblings only.
    order({ nodes }) {
      const below = new Map();
      for (const node of nodes) {
        const parent = parentOf(node.data.module);
        if (!below.has(parent)) below.set(parent, []);
        below.get(parent).push(node);
      }
      const walk = (path) => (below.get(path) || []).flatMap((node) => [node, ...walk(node.data.module)]);
      walk("").forEach((node, index) => (nodes[index] = node));
    },

    clicked({ data: { module }, event }) {
      if (event.target.closest(".twist.open, .twist.closed")) toggle(module);
      // A double click leaves its row chosen, whether or not it was before.
      else xtrace.go({ node: xtrace.tree.isChosen(module) && event.detail < 2 ? "" : module });
    },

    keyDown({ data: { module }, event }) {
      if (event.key === "Enter") xtrace.go({ node: module });
      else if (event.key === " ") toggle(module);
    },
  };
  (window.dashAgGridFunctions ||= {}).xtraceTree = xtrace.tree;

  document.addEventListener("input", ({ target }) => {
    if (!target.closest(".page-modules .search")) return;
    search(target.value);
    refresh();
  });
  document.addEventListener("click", ({ target }) => {
    if (target.id !== "tree-expand") return;
    open = new Set(isAllOpen() ? [] : children.keys());
    refresh();
  });
})();

// Makes a tree of the flat table of modules: folding, search, and sorting among siblings.
(() => {
  "use strict";
  const { xtrace } = window;
  const FIRST_ROWS = 16; // open the heaviest modules until about this many rows show
  const parentOf = (path) => path.slice(0, Math.max(path.lastIndexOf("/"), 0));
  const ancestors = (path) => (parentOf(path) ? [...ancestors(parentOf(path)), parentOf(path)] : []);
  let api = null;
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

  function openHeaviest(rows) {
    let shown = children.get("")?.length || 0;
    for (const { module } of [...rows].sort((a, b) => b.share - a.share || a.depth - b.depth)) {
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
    refresh();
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
      const rows = [];
      api.forEachNode((node) => rows.push(node.data));
      children = new Map();
      for (const { module } of rows) {
        if (!children.has(parentOf(module))) children.set(parentOf(module), []);
        children.get(parentOf(module)).push(module);
      }
      // What was open stays so under a new filter.
      open = new Set([...open].filter((path) => children.has(path)));
      if (!open.size) openHeaviest(rows);
      search(document.querySelector("#page .search input")?.value || "");
      xtrace.tree.reveal();
    },

    shows({ data: { module } }) {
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
      else xtrace.go({ node: xtrace.tree.isChosen(module) ? "" : module });
    },

    keyDown({ data: { module }, event }) {
      if (event.key === "Enter") xtrace.go({ node: module });
      else if (event.key === " ") toggle(module);
    },
  };
  (window.dashAgGridFunctions ||= {}).xtraceTree = xtrace.tree;

  document.addEventListener("input", ({ target }) => {
    if (target.closest(".page-modules .search")) search(target.value);
  });
  document.addEventListener("click", ({ target }) => {
    if (target.id !== "tree-expand") return;
    open = new Set(isAllOpen() ? [] : children.keys());
    refresh();
  });
})();

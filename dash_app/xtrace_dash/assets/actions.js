// What clicks and keys do outside the timeline and the tree.
(() => {
  "use strict";
  const { xtrace } = window;

  function togglePhase(phase) {
    const chosen = new Set((xtrace.state().phase || "").split(",").filter(Boolean));
    if (!chosen.delete(phase)) chosen.add(phase);
    xtrace.go({ phase: [...chosen].join(",") });
  }

  document.addEventListener("click", ({ target, detail }) => {
    const menu = document.querySelector(".menu[open]");
    if (menu && !target.closest(".menu > summary")) menu.open = false;
    const source = target.closest("[data-go], [data-view], [data-phase], [data-csv], #theme");
    // The first click of a double click has changed what lies under the second.
    if (!source || (detail > 1 && source.closest(".sketch"))) return;
    const { go, view, phase, csv, series } = source.dataset;
    if (go) xtrace.go(JSON.parse(go));
    else if (view) xtrace.go({ view });
    else if (phase) togglePhase(phase);
    else if (csv) xtrace.download(csv, series ? { series } : {});
    else xtrace.toggleTheme();
  });

  // What was typed counts before the click or the tap that leaves the field does.
  function takeField(input) {
    const field = input?.closest?.("[data-field]");
    if (field) xtrace.controlChanged(field.dataset.field, input.value);
  }
  document.addEventListener("focusout", ({ target }) => takeField(target));
  window.addEventListener("pointerdown", ({ target }) => target === document.activeElement || takeField(document.activeElement), {
    capture: true,
  });

  // Follows the link in the focused cell, or else the first of its row.
  function openCell(cell) {
    (cell.querySelector("[data-go]") || cell.closest(".ag-row").querySelector("[data-go]"))?.click();
  }

  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter") event.target.matches(".ag-cell") ? openCell(event.target) : takeField(event.target);
    if (event.key === "Escape" && event.target.matches(".field input")) event.target.blur();
    if (event.target.closest("input, [role=listbox]") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (xtrace.VIEWS[event.key - 1]) xtrace.go({ view: xtrace.VIEWS[event.key - 1] });
    else if (event.key === "Escape" && xtrace.view() === "modules") xtrace.go({ node: "" });
    else if (event.key === "/") {
      document.querySelector("#page .search input")?.select();
      event.preventDefault();
    }
  });

  // An open op takes Escape before the view under it does.
  window.addEventListener(
    "keydown",
    (event) => {
      if (event.key !== "Escape" || !xtrace.state().op) return;
      event.stopPropagation();
      xtrace.go(xtrace.NO_OP);
    },
    { capture: true },
  );

  function pointClicked(plot, point) {
    const kind = plot.closest("[data-click]").dataset.click;
    const value = Array.isArray(point.pointIndex) ? point.data.customdata?.[point.pointIndex[0]][0] : point.customdata;
    if (kind === "node") xtrace.go({ view: "modules", node: value });
    else if (kind === "op") xtrace.go({ view: "modules", node: value[0], op: value[1], op_program: value[2] });
    else if (["core", "step", "at"].includes(kind)) xtrace.go({ [kind]: value });
  }

  document.addEventListener("pointerover", ({ target }) => {
    const plot = target.closest?.("[data-click] .js-plotly-plot");
    if (!plot?.on || plot.xtraceEvents === plot._ev) return;
    plot.xtraceEvents = plot._ev;
    plot.on("plotly_click", ({ points }) => pointClicked(plot, points[0]));
  });

  // Reading the events competes with drawing, so the server starts on it only once a view is up.
  const prepared = new Set();
  let asked = null;
  new MutationObserver(() => {
    if (!document.querySelector("#page :is(.main-svg, .sketch)") || !document.querySelector("#page .ag-row")) return;
    const state = xtrace.state();
    const turn = document.getElementById("by-step")?.dataset.turn;
    if (turn !== asked && xtrace.isLastTurn(turn)) {
      asked = turn;
      window.dash_clientside.set_props("by-step-query", { data: { ...state, turn } });
    }
    if (prepared.has(state.run)) return;
    prepared.add(state.run);
    const prepare = () => xtrace.fetch("prepare", { run: state.run }, { method: "POST" });
    setTimeout(() => prepare().catch(() => prepared.delete(state.run)), 500);
  }).observe(document.body, { childList: true, subtree: true });
})();

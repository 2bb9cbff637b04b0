// The timeline's mouse and keys.
(() => {
  "use strict";
  const { xtrace } = window;
  const { SIZES } = xtrace.timelineDraw;
  const CLICK_PIXELS = 4;
  const GRIP_PIXELS = 8; // how far beside the minimap's marker a drag still takes hold of it
  const TAKES_ENTER = "a, summary, button:not([aria-current=true]), #op-panel";

  function position(event, canvas) {
    const { left, top } = canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  // `begin` returns what to do as the pointer moves, and when it is let go.
  function onDrag(canvas, begin) {
    canvas.addEventListener("pointerdown", (down) => {
      if (down.button !== 0) return;
      const { move, end } = begin(down);
      const done = new AbortController();
      let hasMoved = false;
      const listen = (type, handler) => canvas.addEventListener(type, handler, { signal: done.signal });
      canvas.setPointerCapture(down.pointerId);
      listen("pointermove", (event) => {
        hasMoved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > CLICK_PIXELS;
        if (hasMoved) move(event);
      });
      listen("pointerup", (event) => (done.abort(), end(hasMoved, event)));
      listen("pointercancel", () => done.abort());
    });
  }

  function bindCanvas(line, signal) {
    const { canvas, scroller } = line;
    const timeAt = (event) => line.toTime(position(event, canvas)[0]);
    let [wasDragged, clicked] = [false, null];
    onDrag(canvas, (down) => {
      const [, y] = position(down, canvas);
      const [from, to, scrolled, start] = [line.from, line.to, scroller.scrollTop, timeAt(down)];
      const selects = down.shiftKey || y < SIZES.ruler;
      return {
        move(event) {
          const shift = ((down.clientX - event.clientX) * (to - from)) / line.pixels;
          if (selects) line.measured = [start, timeAt(event)];
          else scroller.scrollTop = scrolled + down.clientY - event.clientY;
          line.show(from + (selects ? 0 : shift), to + (selects ? 0 : shift));
        },
        end(hasMoved) {
          const range = line.measured?.sort((a, b) => a - b);
          line.measured = null;
          wasDragged = hasMoved;
          if (range) line.show(...range);
        },
      };
    });
    // The first click opens the panel and may scroll the lanes, so the second can land on anything.
    const onClick = (event) => {
      if (event.detail > 1 && clicked?.name) {
        event.stopPropagation();
        getSelection().removeAllRanges();
        return clicked.pieces ? line.choice.fit() : line.jumpTo(clicked);
      }
      clicked = null;
      if (event.target === canvas && !wasDragged) line.click((clicked = line.at(...position(event, canvas))));
    };
    window.addEventListener("click", onClick, { capture: true, signal });
    canvas.addEventListener("pointermove", (event) => line.panel.point(event.buttons ? null : event));
    canvas.addEventListener("pointerleave", () => line.panel.point(null));
    canvas.addEventListener(
      "wheel",
      (event) => {
        const [dx, dy] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 16 : 1));
        if (event.ctrlKey || event.metaKey) line.zoom(Math.exp(Math.max(Math.min(dy, 50), -50) / 100), timeAt(event));
        else if (event.shiftKey || Math.abs(dx) > Math.abs(dy)) line.pan((dx || dy) / line.pixels);
        else return; // the browser scrolls the lanes
        event.preventDefault();
      },
      { passive: false },
    );
  }

  function bindMinimap(line) {
    const [first, last] = line.frame.whole;
    const timeAt = (event) =>
      first + ((position(event, line.minimap)[0] - SIZES.gutter) / (line.minimap.clientWidth - SIZES.gutter)) * (last - first);
    onDrag(line.minimap, (down) => {
      const [from, to, start] = [line.from, line.to, timeAt(down)];
      const grip = timeAt({ clientX: down.clientX + GRIP_PIXELS }) - start;
      const slides = from - grip < start && start < to + grip && to - from < 0.9 * (last - first);
      return {
        move(event) {
          const now = timeAt(event);
          if (slides) line.show(from + now - start, to + now - start);
          else line.show(Math.min(start, now), Math.max(start, now));
        },
        end: (hasMoved) => hasMoved || line.show(start - (to - from) / 2, start + (to - from) / 2),
      };
    });
  }

  function bindKeys(line, signal) {
    const scroll = (pixels) => () => (line.scroller.scrollTop += pixels);
    const byKey = {
      "+": () => line.zoom(0.5),
      "=": () => line.zoom(0.5),
      "-": () => line.zoom(2),
      0: () => line.jumpHome(),
      f: () => line.choice.fit(),
      n: () => line.scrollToNext(1),
      p: () => line.scrollToNext(-1),
      Escape: () => line.choice.chooseBox(null),
      Enter: () => line.choice.chooseInView(),
      ",": () => line.choice.step(-1),
      ".": () => line.choice.step(1),
      ArrowLeft: () => line.pan(-0.15),
      ArrowRight: () => line.pan(0.15),
      ArrowUp: scroll(-60),
      ArrowDown: scroll(60),
    };
    // By position, so that they sit together on any keyboard layout.
    const byPlace = {
      KeyW: () => line.zoom(0.7, line.panel.pointedTime),
      KeyS: () => line.zoom(1 / 0.7, line.panel.pointedTime),
      KeyA: byKey.ArrowLeft,
      KeyD: byKey.ArrowRight,
    };
    const pressed = (event) => {
      const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
      const hasModifier = event.ctrlKey || event.metaKey;
      let act = hasModifier || event.altKey ? null : byKey[key] || byPlace[event.code];
      if (event.target.closest("input, [role=listbox]")) act = null;
      if (event.key === "Enter" && event.target.closest(TAKES_ENTER)) act = null;
      if (hasModifier && key === "f") act = () => line.panel.input.select();
      if (!act) return;
      event.preventDefault();
      act();
    };
    document.addEventListener("keydown", pressed, { signal });
  }

  xtrace.timelineInput = (line, signal) => (bindCanvas(line, signal), bindMinimap(line), bindKeys(line, signal));
})();

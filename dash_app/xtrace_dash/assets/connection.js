// What the page does when the server is gone, or was restarted: it never keeps figures on show
// that no longer belong to its address.
(() => {
  "use strict";
  const { xtrace } = window;
  const root = document.documentElement;
  const RETRY_MS = 1500;
  const plainFetch = window.fetch.bind(window);

  // A line above the view. Without a message it goes away.
  xtrace.complain = (message) => {
    const line = document.getElementById("trouble");
    if (root.dataset.lost || !line) return;
    const close = xtrace.element("button", { className: "link", onclick: () => xtrace.complain() }, "Close");
    line.replaceChildren(...(message ? [xtrace.element("span", {}, message), close] : []));
  };

  async function reloadOnceItAnswers() {
    const reply = await plainFetch(location.pathname, { method: "HEAD", cache: "no-store" }).catch(() => null);
    if (reply?.ok) location.reload();
    else setTimeout(reloadOnceItAnswers, RETRY_MS);
  }

  function lose(message, comesBack) {
    if (root.dataset.lost) return;
    root.dataset.lost = true;
    document.getElementById("trouble").replaceChildren(message);
    if (comesBack) setTimeout(reloadOnceItAnswers, RETRY_MS);
  }

  // Dash tells only the console of a request that failed, so we look at its requests ourselves.
  window.fetch = async (address, options) => {
    if (!String(address).includes("_dash-update-component")) return plainFetch(address, options);
    const reply = await plainFetch(address, options).catch(() => null);
    const serial = reply?.headers.get("X-Xtrace-Serial"); // a proxy's own error page has none
    if (!reply || (!reply.ok && !serial)) {
      lose("The server does not answer, so nothing can be shown. Start xtrace view again, and this page comes back.", true);
    } else if (serial && serial !== document.getElementById("app").dataset.serial) {
      location.reload();
    } else if (!reply.ok) {
      lose(`The server failed (${reply.status}). Its terminal has the details. Reload the page to try again.`, false);
    } else return reply;
    return new Promise(() => {}); // Dash would draw it, or send it again
  };

  // A plain link would save an error as if it were the table.
  xtrace.download = async (table, filters) => {
    try {
      const reply = await plainFetch(xtrace.url(`table/${table}.csv`, filters));
      if (!reply.ok) {
        const { error } = await reply.json().catch(() => ({}));
        return xtrace.complain(`Nothing was downloaded. ${error || `The server failed (${reply.status}).`}`);
      }
      const href = URL.createObjectURL(await reply.blob());
      xtrace.element("a", { href, download: `${table}.csv` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch {
      xtrace.complain("Nothing was downloaded. The server does not answer; start xtrace view again.");
    }
  };
})();
